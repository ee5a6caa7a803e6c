"""Reads how far a flow has been grown, and keeps workers away from one that is half-grown."""

import asyncio

from aiokafka import TopicPartition

from agents_stream.core.errors import SetupError
from agents_stream.engine.packing import load
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import Tables, read_latest
from agents_stream.runtime.kafka.records import GROWTH, Growth
from agents_stream.runtime.topics import Topics


async def read_growth(cluster: Cluster, flow: str, *, settled: bool = True) -> Growth | None:
    """Return the record of the flow's last `grow`, if it has had one."""
    meta = await cluster.partitions(Topics(flow).meta)
    found = await read_latest(cluster, await cluster.offset_ranges(meta, settled=settled), GROWTH)
    return load(found[""], Growth) if "" in found else None


class GrowthGuard:
    """Checks that a worker and its flow's state agree on the partition count."""

    def __init__(self, cluster: Cluster, flow: str) -> None:
        self.has_grown = False
        """As of the last check. Others may then still write by an earlier count."""
        self._cluster = cluster
        self._flow = flow
        self._meta = TopicPartition(Topics(flow).meta, 0)
        self._tables = Tables(cluster, GROWTH)
        self._reading = asyncio.Lock()

    async def check(self, partitions: int) -> None:
        """Raises SetupError."""
        async with self._reading:
            # No open transaction holds this up: `grow` waits until its record is below them all.
            ranges = await self._cluster.offset_ranges([self._meta], settled=True)
            await self._tables.catch_up(ranges)
        if not (stored := self._tables.values[self._meta].get(GROWTH)):
            return
        growth, self.has_grown = load(stored, Growth), True
        if not growth.is_finished:
            raise SetupError(
                f"'{self._flow}' is being grown to {growth.partitions} partitions, so no worker "
                "may serve it. Nothing is lost. Start workers once that has ended. If it was cut "
                f"off, run `agents-stream grow FLOW --partitions {growth.partitions}` again."
            )
        if growth.partitions != partitions:
            raise SetupError(
                f"'{self._flow}' has been grown to {growth.partitions} partitions, but this worker "
                f"found {partitions}. Nothing is lost. Start it again. If the topics were changed "
                "by hand, run `agents-stream grow` first."
            )
