"""Reads and writes the compacted topic of the examples that a flow's agents have learnt."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing
from datetime import datetime

from aiokafka import ConsumerRecord, TopicPartition

from agents_stream.core.jsonio import encode
from agents_stream.core.log import log
from agents_stream.engine.packing import load
from agents_stream.nodes.agent_memory import Memories
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka import reading
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.transactions.producer import PlainProducer
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.topics import Topics
from agents_stream.steps.examples import Example


class MemoryFollower:
    """Follows the topic, and adds what any worker has learnt to this worker's memories."""

    def __init__(self, cluster: Cluster, flow: str, memories: Memories) -> None:
        self._cluster = cluster
        self._topic = Topics(flow).memory
        self._memories = memories
        self._positions: dict[TopicPartition, int] = {}

    async def catch_up(self, before: datetime | None = None) -> None:
        """Take in all that is there, or only what was written `before` a time."""
        ranges = await self._cluster.offset_ranges(await self._cluster.partitions(self._topic))
        records = await reading.read_all(self._cluster, ranges)
        until = before.timestamp() * 1000 if before else math.inf
        # A deleted example stays deleted.
        await self._apply(
            [each for each in records if each.timestamp < until or each.value is None]
        )
        for memory in self._memories.values():
            await memory.refit()
        self._positions = {partition: offsets.stop for partition, offsets in ranges.items()}

    async def follow(self) -> None:
        """Go on from where `catch_up` ended, until cancelled."""
        async with aclosing(reading.follow(self._cluster, self._positions)) as batches:
            async for records in batches:
                await self._apply(records)

    async def _apply(self, records: Sequence[ConsumerRecord]) -> None:
        for node, changes in _by_node(records).items():
            if node in self._memories:
                await self._memories[node].learn(changes)


async def read_examples(cluster: Cluster, flow: str) -> list[Example]:
    ranges = await cluster.offset_ranges(await cluster.partitions(Topics(flow).memory))
    nodes = _by_node(await reading.read_all(cluster, ranges)).values()
    return [example for changes in nodes for example in changes.values() if example]


async def write_examples(
    cluster: Cluster, flow: str, changes: Mapping[str, Example | None]
) -> None:
    """Publish examples by key. None deletes one."""
    topic, producer = Topics(flow).memory, PlainProducer(cluster, SizeLimits())
    records = [
        Outgoing(topic, key.encode(), encode(e) if e else None) for key, e in changes.items()
    ]
    try:
        for start in range(0, len(records), 1000):
            async with cluster.deadline():
                await producer.send(records[start : start + 1000])
    finally:
        await producer.aclose()


def _by_node(records: Iterable[ConsumerRecord]) -> dict[str, dict[str, Example | None]]:
    changes: dict[str, dict[str, Example | None]] = defaultdict(dict)
    for record in records:
        node, _, name = (record.key or b"").decode(errors="replace").partition("/")
        try:
            example = None if record.value is None else load(record.value, Example)
            if example and example.key != f"{node}/{name}":
                raise ValueError(f"its key must be {example.key}")
            changes[node][name] = example
        except ValueError as error:
            where = {"topic": record.topic, "offset": record.offset}
            log.warning("example is unreadable", reason=str(error).splitlines()[0], **where)
    return changes
