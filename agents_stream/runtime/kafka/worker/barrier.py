"""Holds timers back until the decisions or events that came before them are on their way."""

import asyncio
import time
from collections.abc import Callable, Sequence

from aiokafka import TopicPartition

from agents_stream.core.errors import SetupError
from agents_stream.core.log import log
from agents_stream.flow.graph import DECISIONS
from agents_stream.runtime.concurrency import Coalesced
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.state_reader import StateReader
from agents_stream.runtime.topics import Topics

# A wait that is shorter than a rebalance is not logged.
QUIET_SECONDS = 3
# Reading other workers' checkpoints takes new consumers, so a busy flow must not do it without end.
READ_EVERY_SECONDS = 0.25


class Barrier:
    """Waits for a flow's `decisions` or `start` to route its input. A worker's tasks share it."""

    def __init__(
        self,
        cluster: Cluster,
        flow: str,
        node: str,
        sources: Sequence[str],
        routed_here: Callable[[TopicPartition], int | None],
    ) -> None:
        """`sources` are the flow's own topic for the node, and then upstream's, if it has one.

        `routed_here` gives how far this worker has committed a partition, if it has that task.
        """
        self.held_up: str | None = None
        """Why timeouts have been waiting for a while."""
        self._cluster = cluster
        self._topics = Topics(flow)
        self._node = node
        self._sources = sources
        self._routed_here = routed_here
        self._routed: dict[TopicPartition, int] = {}
        self._read_at = 0.0
        self._ends = Coalesced(self._read_ends)
        self._catch_up = Coalesced(self._read_checkpoints)

    async def wait(self) -> None:
        """Return once every record written so far is committed to the topic that it is for."""
        began, ends = time.monotonic(), None
        while True:
            try:
                ends = await self._ends() if ends is None else ends
                if not (behind := await self._behind(ends)):
                    self.held_up = None
                    return
                why = (
                    f"no worker has yet applied all of {behind[0].topic}. If none serves "
                    f"`{self._node}`, start one."
                )
            except SetupError as error:
                what = "decisions" if self._node == DECISIONS else "events"
                why = f"{' and '.join(self._sources)} can't be checked for {what}. {error}"
            if (waited := time.monotonic() - began) > QUIET_SECONDS:
                if not self.held_up:
                    log.warning("timeouts wait", reason=why)
                self.held_up = f"Timeouts wait, since {why}"
            await asyncio.sleep(min(max(waited / 2, 0.02), 1))

    async def _behind(self, ends: dict[TopicPartition, int]) -> list[TopicPartition]:
        behind = self._not_passed(ends)
        if all(self._routed_here(partition) is not None for partition in behind):
            return behind
        await self._catch_up()
        # `run` leaves upstream's topic alone, and must not wait for workers that there never were.
        read = {self._sources[0], *(partition.topic for partition in self._routed)}
        return [partition for partition in self._not_passed(ends) if partition.topic in read]

    def _not_passed(self, ends: dict[TopicPartition, int]) -> list[TopicPartition]:
        return [
            partition
            for partition, end in ends.items()
            if max(self._routed.get(partition, 0), self._routed_here(partition) or 0) < end
        ]

    async def _read_ends(self) -> dict[TopicPartition, int]:
        if not (partitions := await self._cluster.partitions(*self._sources)):
            raise SetupError("It is missing, or this user lacks Describe on it.")
        ranges = await self._cluster.offset_ranges(partitions)
        return {partition: offsets.stop for partition, offsets in ranges.items() if offsets}

    async def _read_checkpoints(self) -> None:
        await asyncio.sleep(self._read_at + READ_EVERY_SECONDS - time.monotonic())
        self._read_at = time.monotonic()
        # Not the group's offsets, which anyone can reset.
        reader = await StateReader.of(self._cluster, self._topics.flow)
        if self._node not in reader.nodes:
            raise SetupError(f"This user lacks Read on {self._topics.state(self._node)}.")
        checkpoints = await reader.checkpoints(self._node)
        self._routed = {partition: checkpoint.low for partition, checkpoint in checkpoints.items()}
