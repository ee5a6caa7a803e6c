"""Looks up the context of one waiting run, without reading all of its node's state."""

from contextlib import aclosing
from datetime import datetime

from agents_stream.engine.packing import load
from agents_stream.engine.wait_state import PARKED, Parked, key_of
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Address, RunContext


async def parked_context(cluster: Cluster, wait: Address, opened_at: datetime) -> RunContext | None:
    """Return None if it is gone, or its topic is hidden from this user. Raises BrokerError."""
    topic = Topics(wait.flow).state(wait.node)
    ending = f"/{key_of(PARKED, wait.run_id, wait.wait_id)}".encode()
    partitions = await cluster.partitions_of(topic, [wait.run_id.encode()])
    since = int(opened_at.timestamp() * 1000) - 1000
    starts = {each: (await cluster.offsets_since(each, since)).start for each in partitions}
    whole = await cluster.offset_ranges(partitions, settled=True)
    ranges = {each: range(starts[each], offsets.stop) for each, offsets in whole.items()}
    async with aclosing(read(cluster, ranges)) as batches:
        async for records in batches:
            for record in records:
                if record.value and (record.key or b"").endswith(ending):
                    return load(record.value, Parked).context
    return None
