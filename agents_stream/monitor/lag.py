"""Tracks how far the store is behind the trace topic."""

import asyncio
import time

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.monitor.writer import StoreWriter
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read_all

POLL_SECONDS = 1


class LagTracker:
    """Polls the trace topic's offsets, and compares them with those in the store."""

    def __init__(self, cluster: Cluster, topic: str, writer: StoreWriter) -> None:
        self._cluster, self._topic, self._writer = cluster, topic, writer
        self._spans: dict[int, range] = {}
        self._fetched_at = 0.0
        self._is_reachable = True

    @property
    def lag(self) -> int | None:
        """The number of unread records, or None while Kafka can't be reached."""
        return self._unread(self._spans) if self._is_reachable else None

    async def open(self) -> None:
        """Check the stored offsets against the topic, and drop those that don't belong to it.

        The store may have been filled from another broker, or from a topic that was since
        recreated.
        """
        cluster, last_read = self._cluster, self._writer.last_read
        await self._fetch_offsets()
        kept = {
            each: range(last[0], last[0] + 1)
            for each in await cluster.partitions(self._topic)
            if (last := last_read.get(each.partition))
            and last[0] in self._spans.get(each.partition, ())
        }
        found = {record.partition: record.timestamp for record in await read_all(cluster, kept)}
        for partition, (offset, timestamp) in list(last_read.items()):
            where = {"topic": self._topic, "partition": partition}
            if offset < (first := self._spans.get(partition, range(0)).start):
                if missed := first - offset - 1:
                    log.warning("traces expired before they were read", count=missed, **where)
            elif found.get(partition) != timestamp:
                log.warning("the topic was replaced, so it is read from its start", **where)
                del last_read[partition]

    async def watch(self) -> str:
        """Poll the offsets.

        Returns a reason to restart if the topic is shorter than what was read.
        """
        while True:
            await asyncio.sleep(POLL_SECONDS)
            read = {partition: offset for partition, (offset, _) in self._writer.last_read.items()}
            try:
                await self._fetch_offsets()
            except BrokerError as error:
                if self._is_reachable:
                    log.warning("kafka is out of reach", reason=str(error))
                self._is_reachable = False
                continue
            if not self._is_reachable:
                log.info("kafka is back")
            self._is_reachable = True
            if any(
                read.get(partition, -1) >= offsets.stop
                for partition, offsets in self._spans.items()
            ):
                return "the trace topic was replaced"

    async def catch_up(self) -> float:
        """Wait until the offsets of the latest poll have been read, and return that poll's time."""
        moment, goal = self._fetched_at, self._spans
        while not self._is_reachable or self._unread(goal):
            await asyncio.sleep(POLL_SECONDS / 10)
        return moment

    async def _fetch_offsets(self) -> None:
        began = time.time()
        ranges = await self._cluster.offset_ranges(await self._cluster.partitions(self._topic))
        self._spans, self._fetched_at = (
            {each.partition: offsets for each, offsets in ranges.items()},
            began,
        )

    def _unread(self, goal: dict[int, range]) -> int:
        """Count the unread records up to `goal`, leaving out any that have expired since."""
        return sum(
            len(
                range(max(self._writer.next_offset(partition), offsets.start), goal[partition].stop)
            )
            for partition, offsets in self._spans.items()
            if partition in goal
        )
