"""Finds a run's pending steps in its partition of each node's topic."""

import asyncio
from contextlib import suppress
from datetime import datetime

from aiokafka import TopicPartition

from agents_stream.engine.packing import load
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.runtime.base import waiting_since
from agents_stream.runtime.kafka.cluster import Cluster, partition_of
from agents_stream.runtime.kafka.state_reader import Checkpoints, StateReader
from agents_stream.runtime.pending import PendingStep
from agents_stream.steps.context import RunContext

# A page asks again and again, so a long backlog is searched only this far at each node.
MAX_SEARCHED = 20_000
_CLOCK_SKEW_SECONDS = 5


async def read_pending(
    cluster: Cluster, flow: str, run_id: str, since: datetime | None
) -> list[PendingStep]:
    reader = await StateReader.of(cluster, flow)
    nodes = sorted(set(reader.nodes) - {START, CONVERSATIONS, DECISIONS})
    found = await asyncio.gather(*(_at_node(reader, node, run_id, since) for node in nodes))
    return [step for steps in found for step in steps]


async def _at_node(
    reader: StateReader, node: str, run_id: str, since: datetime | None
) -> list[PendingStep]:
    topic, key = reader.topics.node(node), run_id.encode()
    partition = TopicPartition(topic, partition_of(key, len(reader.partitions(topic))))
    checkpoints = await reader.checkpoints(node)
    checkpoint = checkpoints.get(partition)
    failing = checkpoint.failing if checkpoint else ()
    ranges = {partition: await _offsets_to_search(reader, partition, checkpoints, since)}
    steps = []
    async for record in reader.unfinished(ranges, checkpoints):
        if record.key == key:
            with suppress(ValueError):  # a reply or a decision
                context = load(record.value or b"", RunContext)
                steps.append(PendingStep.of(node, context, waiting_since(record), failing))
    if (
        checkpoint
        and checkpoint.queued
        and sum(c.queued for c in checkpoints.values()) <= MAX_SEARCHED
    ):
        queued = reader.queued_steps(node)
        steps += [PendingStep.of(node, each) async for each in queued if each.run_id == run_id]
    outage = checkpoint.paused if checkpoint and checkpoint.owner else None
    return [step.replace(outage=outage) for step in steps]


async def _offsets_to_search(
    reader: StateReader, partition: TopicPartition, checkpoints: Checkpoints, since: datetime | None
) -> range:
    offsets = (await reader.unread_ranges([partition.topic], checkpoints))[partition]
    if len(offsets) > MAX_SEARCHED and since:
        seconds = since.timestamp() - _CLOCK_SKEW_SECONDS
        first = (await reader.cluster.offsets_at([partition], seconds)).get(partition, offsets.stop)
        offsets = range(max(first, offsets.start), offsets.stop)
    return offsets[:MAX_SEARCHED]
