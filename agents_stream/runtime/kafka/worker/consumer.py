"""A worker's membership of one flow's consumer group."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import count
from typing import NoReturn

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.flow.flow import Flow
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.kafka.cluster import close, raise_if_lasting
from agents_stream.runtime.kafka.connection import SESSION_TIMEOUT_MS
from agents_stream.runtime.kafka.worker.assignment import Assignment, ServedNode, WorkerContext
from agents_stream.runtime.kafka.worker.assignor import FlowAssignor
from agents_stream.runtime.kafka.worker.fetcher import REST_SECONDS
from agents_stream.runtime.kafka.worker.processor import PartitionProcessor
from agents_stream.runtime.kafka.worker.takeover import own_offsets
from agents_stream.runtime.kafka.worker.tasks import TaskManager
from agents_stream.runtime.topics import Topics

# Short, since no work happens between polls: only a stuck event loop can miss it.
MAX_POLL_INTERVAL_MS = 30_000
GROUP_OFFSETS_SECONDS = 3
TRIM_SECONDS = 60
# Stale checkpoints are refreshed together, in one transaction, when no task is resting.
REFRESH_SECONDS = 2 * REST_SECONDS
# Released partitions wait at most this long for those that are still finishing calls.
REJOIN_SECONDS = 3
# A group has settled once an assignment has lasted this long.
SETTLE_SECONDS = 10


class FlowConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """Subscribes to the topics of the nodes that the worker serves, and has their tasks run."""

    def __init__(
        self,
        flow: Flow,
        nodes: Iterable[ServedNode],
        shared: WorkerContext,
        on_fatal: Callable[[BaseException], None],
        client_id: str,
    ) -> None:
        self.nodes = list(nodes)
        self.flow, self._topics = flow, Topics(flow.name)
        self.group = self._topics.group
        self.has_started = False
        """It has had an assignment, and has taken all its tasks."""
        self.lag: Counter[ServedNode] = Counter()
        self.unassigned_since: float | None = None
        """When the rebalance that is under way began."""
        self.unsettled_since: float | None = None
        """When the first of a string of rebalances began."""
        self._assigned_at: float | None = None
        self._shared = shared
        self._background = Background(on_fatal)
        self._stopping = False
        self._group_offsets: dict[TopicPartition, int] = {}
        self._trimmed: dict[TopicPartition, int] = {}
        self._assignor = FlowAssignor(lambda: self.tasks.held)
        self._consumer = shared.cluster.consumer(
            client_id,
            group_id=self.group,
            partition_assignment_strategy=[self._assignor],
            auto_offset_reset="none",
            session_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=20_000,
            max_poll_interval_ms=MAX_POLL_INTERVAL_MS,
            metadata_max_age_ms=60_000,
            consumer_timeout_ms=1000,  # how often an idle fetcher goes through all partitions
        )
        self.tasks: TaskManager = TaskManager(
            flow.name, shared, self._consumer, self._on_tasks_changed
        )

    def start(self) -> None:
        self._subscribe()
        self._background.spawn(self._poll())
        self._background.spawn(self.tasks.run())
        self._background.spawn(self._maintain())

    async def stop(self) -> None:
        """Let running records finish within the worker's grace, commit, and leave the group."""
        self._stopping = True
        processors = self.processors()
        await self.tasks.release_all()
        await self._commit_group_offsets(processors)
        self._background.cancel()
        await self._background.wait()
        await close(self._consumer)

    def processors(self, node: ServedNode | None = None) -> list[PartitionProcessor]:
        """Return the processors of one node, or of all. Any thread may call this."""
        return [p for p in list(self.tasks.processors.values()) if node in (None, p.task.node)]

    def add(self, nodes: Collection[ServedNode]) -> None:
        """Begin to serve more nodes. The tasks of the others work on."""
        if nodes:
            self.nodes = [*self.nodes, *nodes]
            self._subscribe()

    def set_swept(self, node: ServedNode, *, swept: bool) -> None:
        """Begin or cease to read the topic of a node that the flow no longer has."""
        if swept != (node in self.nodes) and not self._stopping:
            self.nodes = [each for each in self.nodes if each is not node] + [node] * swept
            self._assignor.sweeps ^= set(node.sources)
            self._subscribe()

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._note_rebalance()
        self.unsettled_since = self.unsettled_since or time.monotonic()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        """Only starts and stops work: aiokafka swallows errors here, and can't fetch meanwhile."""
        self.unassigned_since, self._assigned_at = None, time.monotonic()
        self._group_offsets = {}
        self._shared.meters.rebalances.update(node.key for node in self.nodes)
        self.tasks.fetcher.assign(assigned, self._whole_among(assigned))
        nodes = {topic: node for node in self.nodes for topic in node.sources}
        wanted = [p for p in assigned if p.topic in nodes and not self._stopping]
        self.tasks.assign({p: Assignment(p, nodes[p.topic], self._shared) for p in wanted})
        log.debug("partitions assigned", group=self.group, count=len(assigned))

    def _whole_among(self, assigned: Collection[TopicPartition]) -> set[int]:
        """Return the partition numbers for which every node after `start` is assigned."""
        topics = {self._topics.node(name) for name in self.flow.nodes}
        counts = Counter(each.partition for each in assigned if each.topic in topics)
        return {number for number, count in counts.items() if count == len(topics)}

    def _subscribe(self) -> None:
        self._note_rebalance()
        topics = [topic for node in self.nodes for topic in node.sources]
        self._consumer.subscribe(topics, listener=self)

    def _note_rebalance(self) -> None:
        self.unassigned_since = self.unassigned_since or time.monotonic()
        self.tasks.revoke()

    def _on_tasks_changed(self) -> None:
        """Rejoin if partitions have been released, so that the group gives them out."""
        if self.unassigned_since or self._stopping or self._assigned_at is None:
            return
        tasks = self.tasks
        self.has_started |= not tasks.down_since
        leaving = tasks.held - tasks.assigned.keys()
        released = self._assignor.reported_held - tasks.assigned.keys() - leaving
        if released and (not leaving or time.monotonic() - self._assigned_at > REJOIN_SECONDS):
            self._consumer._coordinator.request_rejoin()

    async def _poll(self) -> NoReturn:
        await self._join()
        self.tasks.fetcher.start()
        while True:
            try:
                await self.tasks.fetcher.poll()
            except OffsetOutOfRangeError as error:
                self.tasks.fail(error)

    async def _join(self) -> None:
        failures = 0
        while True:
            try:
                return await self._consumer.start()  # type: ignore[no-any-return]
            except KafkaError as error:
                raise_if_lasting(error)
                failures += 1
                if self._assigned_at or failures > 20:
                    raise BrokerError(f"Can't join {self.group}: {describe(error)}.") from error
                await asyncio.sleep(1)

    async def _maintain(self) -> None:
        """Tick the processors every second. Less often, commit the group's offsets, and trim."""
        for second in count(1):
            await asyncio.sleep(1)
            now = time.monotonic()
            if not self.unassigned_since and now - (self._assigned_at or now) > SETTLE_SECONDS:
                self.unsettled_since = None
            self._tick(second)
            self._on_tasks_changed()
            if second % GROUP_OFFSETS_SECONDS == 0:
                await self._commit_group_offsets(self.processors())
            if second % TRIM_SECONDS == 0:
                await self._trim()

    def _tick(self, second: int) -> None:
        fetcher, lag = self.tasks.fetcher, Counter[ServedNode]()
        fetcher.wake(second)
        states: dict[ServedNode, tuple[str | None, str | None]] = {}
        for processor in self.processors():
            if processor.is_idle and fetcher.is_resting(processor.task.source):
                continue  # until it is woken
            if (node := processor.task.node) not in states:
                states[node] = node.handler.pause or node.handler.outage, node.handler.degraded
            processor.tick(*states[node], refresh=second % REFRESH_SECONDS == 0)
            lag[node] += fetcher.lag_of(processor)
        self.lag = lag

    async def _commit_group_offsets(self, processors: Iterable[PartitionProcessor]) -> None:
        # It would queue behind the join, be refused as stale, and set off the next rebalance.
        if self.unassigned_since or self._assigned_at is None:
            return
        assigned = self._consumer.assignment()
        lows = {each.task.source: each.checkpointer.finished_below for each in processors}
        moved = {p: n for p, n in lows.items() if p in assigned and n != self._group_offsets.get(p)}
        if moved:
            with suppress(KafkaError, TimeoutError):  # the checkpoint is what counts
                async with asyncio.timeout(1):
                    await self._consumer.commit(own_offsets(moved))
                self._group_offsets |= moved

    async def _trim(self) -> None:
        """Delete the finished records of the nodes' topics, which never expire."""
        # Records that were handed over can be finished before the consumer has come to them.
        lows = {
            each.task.source: min(each.checkpointer.committed_low, each.position)
            for each in self.processors()
            if each.task.source.topic == self._topics.node(each.task.handler.node)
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
                log.warning(
                    "can't trim; the topics will grow", group=self.group, reason=describe(error)
                )
        self._trimmed |= lows
