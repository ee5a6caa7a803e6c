"""Reads conversations' committed state from outside their owner."""

import asyncio
import time
from collections.abc import Collection
from contextlib import aclosing

from aiokafka import TopicPartition

from agents_stream.engine.conversations.state import HEADER, ConversationHeader, part_of, prefix_of
from agents_stream.engine.packing import is_packed, load
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.runtime.kafka import groups
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.growth.guard import read_growth
from agents_stream.runtime.kafka.reading import Tables
from agents_stream.runtime.kafka.state_reader import StateReader, without_task
from agents_stream.runtime.topics import Topics

PATIENCE_SECONDS = 5


async def read_conversations(
    cluster: Cluster, flow: str, keys: Collection[str], parts: tuple[str, ...]
) -> dict[str, bytes]:
    """Scan the partitions that hold these keys. See `Runtime.conversations`."""
    reader, encoded = await StateReader.of(cluster, flow), {key.encode() for key in keys}
    if CONVERSATIONS not in reader.nodes:
        return {}
    await _wait_for_owner(reader, encoded)
    prefixes = {prefix_of(key) for key in keys}

    def is_wanted(stored_key: str, _: bytes) -> bool:
        part = part_of(key := without_task(stored_key))
        return key.removesuffix(part) in prefixes and part.startswith(parts)

    partitions = await cluster.partitions_of(reader.topics.state(CONVERSATIONS), encoded)
    if (growth := await read_growth(cluster, flow)) and not growth.is_finished:
        partitions = set(reader.partitions(reader.topics.state(CONVERSATIONS)))
    tables = Tables(cluster, keeps=is_wanted)
    await tables.catch_up(await cluster.offset_ranges(partitions, settled=True))
    return {without_task(k): value for each in tables.values.values() for k, value in each.items()}


async def _wait_for_owner(reader: StateReader, keys: set[bytes]) -> None:
    """A run's result can be read before the owner has heard what the run remembered."""
    cluster, deadline = reader.cluster, time.monotonic() + PATIENCE_SECONDS
    partitions = await cluster.partitions_of(reader.topics.node(CONVERSATIONS), keys)
    ends = await cluster.offset_ranges(partitions)
    while time.monotonic() < deadline and await _has_unapplied(reader, ends, keys):
        if await groups.is_served(cluster, reader.topics.flow, START) is False:
            return
        await asyncio.sleep(0.05)


async def _has_unapplied(
    reader: StateReader, ends: dict[TopicPartition, range], keys: set[bytes]
) -> bool:
    checkpoints = await reader.checkpoints(CONVERSATIONS)
    lows = {partition: checkpoint.low for partition, checkpoint in checkpoints.items()}
    ranges = {p: range(max(s.start, lows.get(p, 0)), s.stop) for p, s in ends.items()}
    async with aclosing(reader.unfinished(ranges, checkpoints)) as records:
        async for record in records:
            if record.key in keys:
                return True
    return False


class BusyKeys:
    """Keeps track of the keys that have a run under way or a queue."""

    def __init__(self, cluster: Cluster, flow: str) -> None:
        self._cluster = cluster
        self._topic = Topics(flow).state(CONVERSATIONS)
        self._tables = Tables(cluster, keeps=_may_be_busy)

    async def refresh(self) -> list[ConversationHeader]:
        partitions = await self._cluster.partitions(self._topic)
        await self._tables.catch_up(await self._cluster.offset_ranges(partitions, settled=True))
        values = (value for table in self._tables.values.values() for value in table.values())
        headers = (load(value, ConversationHeader) for value in values)
        return [header for header in headers if header.idle_since is None]


def _may_be_busy(stored_key: str, value: bytes) -> bool:
    """It spares parsing idle keys' headers, which have `idle_since` near their start."""
    is_header = part_of(without_task(stored_key)) == HEADER
    return is_header and (is_packed(value) or b'"idle_since"' not in value[:50])
