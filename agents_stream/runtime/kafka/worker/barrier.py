"""Holds escalations' timeouts back until the decisions that came before them are on their way."""

import asyncio
import time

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


class DecisionBarrier:
    """Waits for one flow's `decisions` topic to be routed. A worker's tasks share it."""

    def __init__(self, cluster: Cluster, flow: str) -> None:
        self.held_up: str | None = None
        """Why timeouts have been waiting for a while."""
        self._cluster = cluster
        self._topics = Topics(flow)
        self._routed: dict[TopicPartition, int] = {}
        self._ends = Coalesced(self._read_ends)
        self._catch_up = Coalesced(self._read_checkpoints)

    async def wait(self) -> None:
        """Return once every decision written so far is committed to its node's topic."""
        began, ends = time.monotonic(), None
        while True:
            try:
                ends = await self._ends() if ends is None else ends
                if not self._has_passed(ends):
                    await self._catch_up()
                if self._has_passed(ends):
                    self.held_up = None
                    return
                why = (
                    f"no worker has yet applied all of {self._topics.decisions}. If none serves "
                    f"`{DECISIONS}`, start one."
                )
            except SetupError as error:
                why = f"{self._topics.decisions} can't be checked for decisions. {error}"
            if (waited := time.monotonic() - began) > QUIET_SECONDS:
                if not self.held_up:
                    log.warning("timeouts wait", reason=why)
                self.held_up = f"Timeouts wait, since {why}"
            await asyncio.sleep(min(max(waited, 0.05), 1))

    def _has_passed(self, ends: dict[TopicPartition, int]) -> bool:
        return all(self._routed.get(partition, 0) >= end for partition, end in ends.items())

    async def _read_ends(self) -> dict[TopicPartition, int]:
        if not (partitions := await self._cluster.partitions(self._topics.decisions)):
            raise SetupError("It is missing, or this user lacks Describe on it.")
        ranges = await self._cluster.offset_ranges(partitions)
        return {partition: offsets.stop for partition, offsets in ranges.items() if offsets}

    async def _read_checkpoints(self) -> None:
        # Not the group's offsets, which anyone can reset.
        reader = await StateReader.of(self._cluster, self._topics.flow)
        if DECISIONS not in reader.nodes:
            raise SetupError(f"This user lacks Read on {self._topics.state(DECISIONS)}.")
        checkpoints = await reader.checkpoints(DECISIONS)
        self._routed = {partition: checkpoint.low for partition, checkpoint in checkpoints.items()}
