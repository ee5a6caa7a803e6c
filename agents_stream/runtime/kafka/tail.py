"""Reads the new records of a topic, for a reader that keeps its own table of them."""

from collections.abc import AsyncIterator, Callable

from aiokafka import TopicPartition

from agents_stream.runtime.base import Record
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read, read_all


class Tail:
    """`start_over` must empty the reader's table. It is called if the topic was deleted."""

    def __init__(self, cluster: Cluster, topic: str, start_over: Callable[[], None]) -> None:
        self._cluster, self._topic, self._start_over = cluster, topic, start_over
        self.read: dict[int, range] = {}
        """By partition, the offsets that have been read and that the topic still has."""

    async def new_records(self) -> AsyncIterator[Record]:
        """Yield what was committed since the last call that ran to its end. Raises BrokerError."""
        partitions = await self._cluster.partitions(self._topic)
        ranges = await self._cluster.offset_ranges(partitions, settled=True)
        held = {each.partition: offsets for each, offsets in ranges.items()}
        if any(offsets.stop > held.get(p, range(0)).stop for p, offsets in self.read.items()):
            self.read = {}
            self._start_over()
        unread = {
            p: range(max(offsets.start, self.read.get(p.partition, range(0)).stop), offsets.stop)
            for p, offsets in ranges.items()
        }
        async for records in read(self._cluster, unread):
            for record in records:
                yield record
        self.read = held

    async def value_at(self, partition: int, offset: int) -> bytes | None:
        """Read one record's value again. Returns None if it is gone. Raises BrokerError."""
        wanted = {TopicPartition(self._topic, partition): range(offset, offset + 1)}
        return next((record.value for record in await read_all(self._cluster, wanted)), None)
