"""One node's membership of its consumer group. It keeps polling, however slow the work is."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NoReturn

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.handlers import Handler
from agents_stream.runtime.kafka.cluster import close, raise_if_lasting
from agents_stream.runtime.kafka.connection import SESSION_TIMEOUT_MS
from agents_stream.runtime.kafka.reading import is_empty_marker, read_past_empty_marker
from agents_stream.runtime.kafka.worker.assignment import Assignment, WorkerContext
from agents_stream.runtime.kafka.worker.processor import PartitionProcessor
from agents_stream.runtime.kafka.worker.scheduling import InFlightLimit
from agents_stream.runtime.kafka.worker.task import Task, own_offsets

# Short, since no work happens between polls: only a stuck event loop can miss it.
MAX_POLL_INTERVAL_MS = 30_000
TRIM_SECONDS = 60
# A group has settled once an assignment has lasted this long.
SETTLE_SECONDS = 10


class NodeConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """Polls one node's topics, and runs a task for each partition that it is assigned."""

    def __init__(
        self,
        handler: Handler,
        sources: Collection[str],
        state_partitions: int,
        shared: WorkerContext,
        on_fatal: Callable[[BaseException], None],
        client_id: str = "agents-stream",
    ) -> None:
        self.handler = handler
        self.tasks: dict[TopicPartition, Task] = {}
        self.joined = False
        self.lag = 0
        self.unassigned_since: float | None = None
        """When the rebalance that is under way began."""
        self.unsettled_since: float | None = None
        """When the first of a string of rebalances began."""
        self._assigned_at = 0.0
        self._in_flight_limit = InFlightLimit(handler.capacity)
        self._sources = sources
        self._state_partitions = state_partitions
        self._shared = shared
        self._runners: dict[TopicPartition, asyncio.Task[NoReturn]] = {}
        self._background = Background(on_fatal)
        self._stopping = False
        self._group_offsets: dict[TopicPartition, int] = {}
        self._trimmed: dict[TopicPartition, int] = {}
        self.group = handler.topics.group(handler.node)
        self._consumer = shared.cluster.consumer(
            client_id,
            group_id=self.group,
            # The assignor keeps its last assignment on its class, so each group needs its own.
            partition_assignment_strategy=[type("Sticky", (StickyPartitionAssignor,), {})],
            auto_offset_reset="none",
            session_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=20_000,
            max_poll_interval_ms=MAX_POLL_INTERVAL_MS,
            metadata_max_age_ms=60_000,
        )

    def start(self) -> None:
        self.unassigned_since = time.monotonic()
        self._background.spawn(self._poll())
        self._background.spawn(self._maintain())

    async def stop(self, grace: float) -> None:
        """Let running records finish for up to `grace` seconds, commit, and leave the group."""
        self._stopping = True
        await asyncio.gather(
            *(processor.finish_running(grace) for _, processor in self.processors())
        )
        await asyncio.gather(*(task.revoke() for task in self.tasks.values()))
        await self._commit_group_offsets()
        self._background.cancel()
        await self._background.wait()
        await close(self._consumer)

    def processors(self) -> Iterator[tuple[TopicPartition, PartitionProcessor]]:
        return ((p, task.processor) for p, task in list(self.tasks.items()) if task.processor)

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.unassigned_since = self.unassigned_since or time.monotonic()
        self.unsettled_since = self.unsettled_since or time.monotonic()
        await asyncio.gather(*(task.revoke() for task in self.tasks.values()))

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        """Only start and stop tasks: aiokafka swallows errors here, and can't fetch meanwhile."""
        self.joined, self.unassigned_since, self._assigned_at = True, None, time.monotonic()
        self._shared.meters.rebalances[self.handler.topics.flow, self.handler.node] += 1
        for partition in self.tasks.keys() - set(assigned):
            del self.tasks[partition]
            self._runners.pop(partition).cancel()
        if self._stopping:
            self._consumer.pause(*assigned)
            return
        for partition in assigned:
            if partition not in self.tasks:
                work = Assignment(
                    partition,
                    self.handler,
                    self._in_flight_limit,
                    self._state_partitions,
                    self._shared,
                )
                self.tasks[partition] = Task(work, self._consumer)
                self._runners[partition] = self._background.spawn(self.tasks[partition].run())
            self.tasks[partition].assign()
        log.debug("partitions assigned", group=self.group, count=len(assigned))

    async def _poll(self) -> NoReturn:
        await self._join()
        while True:
            try:
                fetched = await self._consumer.getmany(timeout_ms=1000)
                # No await really suspends here, so each position matches its records.
                for partition, processor in self.processors():
                    if processor.listening:
                        position = await self._consumer.position(partition)
                        processor.receive(fetched.get(partition, ()), position)
            except KafkaError as error:
                raise_if_lasting(error)
                await self._recover(error)

    async def _join(self) -> None:
        self._consumer.subscribe(list(self._sources), listener=self)
        failures = 0
        while True:
            try:
                return await self._consumer.start()  # type: ignore[no-any-return]
            except KafkaError as error:
                raise_if_lasting(error)
                failures += 1
                if self.joined or failures > 20:
                    raise BrokerError(f"Can't join {self.group}: {describe(error)}.") from error
                await asyncio.sleep(1)

    async def _recover(self, error: KafkaError) -> None:
        log.debug("poll failed", group=self.group, reason=describe(error))
        for partition, processor in self.processors():
            if isinstance(error, OffsetOutOfRangeError) and partition in error.args[0]:
                processor.listening = False
                processor.fail(error)  # its restore says what is gone
            elif is_empty_marker(error) and processor.listening:
                with suppress(BrokerError, KafkaError):
                    processor.receive(
                        *await read_past_empty_marker(
                            self._shared.cluster, partition, processor.position
                        )
                    )
        # The failed poll may have moved positions past records that it never returned.
        for partition, processor in self.processors():
            if processor.listening:
                self._consumer.seek(partition, processor.position)
        await asyncio.sleep(0.1)

    async def _maintain(self) -> NoReturn:
        """Every second: tick the processors, measure lag, commit the group's offsets, and trim."""
        trimmed_at = time.monotonic()
        while True:
            await asyncio.sleep(1)
            if not self.unassigned_since and time.monotonic() - self._assigned_at > SETTLE_SECONDS:
                self.unsettled_since = None
            for _, processor in self.processors():
                processor.tick()
            self.lag = sum(
                max((self._consumer.highwater(p) or 0) - processor.committer.committed_low, 0)
                for p, processor in self.processors()
                if processor.listening
            )
            await self._commit_group_offsets()
            if time.monotonic() - trimmed_at > TRIM_SECONDS:
                trimmed_at = time.monotonic()
                await self.trim()

    async def _commit_group_offsets(self) -> None:
        # It would queue behind the join, be refused as stale, and set off the next rebalance.
        if self.unassigned_since:
            return
        lows = {
            partition: processor.committer.committed_low
            for partition, processor in self.processors()
        }
        if lows and lows != self._group_offsets:
            with suppress(KafkaError, TimeoutError):  # the checkpoint is what counts
                async with asyncio.timeout(1):
                    await self._consumer.commit(own_offsets(lows))
                self._group_offsets = lows

    async def trim(self) -> None:
        """Delete the finished records of the node's topic, which never expires."""
        own = self.handler.topics.node(self.handler.node)
        lows = {
            p: processor.committer.committed_low
            for p, processor in self.processors()
            if p.topic == own
        }
        moved = {
            p: RecordsToDelete(low) for p, low in lows.items() if low > self._trimmed.get(p, 0)
        }
        if not moved:
            return
        try:
            async with asyncio.timeout(10):
                await self._shared.cluster.admin.delete_records(moved)
        except (KafkaError, TimeoutError) as error:
            if not self._trimmed:
                log.warning("can't trim; the topic will grow", topic=own, reason=describe(error))
        self._trimmed |= lows
