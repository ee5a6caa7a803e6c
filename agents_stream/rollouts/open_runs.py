"""Counts a flow's unfinished runs by version."""

from collections import Counter
from contextlib import suppress

from agents_stream.engine.messages import START_MESSAGE, ChildStart
from agents_stream.engine.packing import unpack
from agents_stream.flow.graph import START
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.state_reader import StateReader
from agents_stream.steps.context import RunContext


async def open_runs(cluster: Cluster, flow: str) -> Counter[str]:
    """A run that moves on during the count may be missed."""
    reader = await StateReader.of(cluster, flow)
    versions = {}
    if START in reader.nodes:
        async for record in reader.all_unfinished(START):
            with suppress(ValueError):
                message = START_MESSAGE.validate_json(unpack(record.value or b""))
                if isinstance(message, ChildStart | RunContext):
                    versions[message.run_id] = message.flow_version
        async for context in reader.queued_steps(START):
            versions[context.run_id] = context.flow_version
    async for _, context in reader.open_contexts():
        versions[context.run_id] = context.flow_version
    return Counter(filter(None, versions.values()))
