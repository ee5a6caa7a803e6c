"""Works on many records of one partition at once, outside any transaction.

A processor holds all of a task's memory. After any commit error it is dropped whole, and a new one
is restored.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import nullcontext
from itertools import islice, takewhile
from typing import Any, Protocol

from aiokafka import TopicPartition

from agents_stream.core.errors import BrokerError
from agents_stream.engine.controls import AnyControl, Cancel
from agents_stream.models.limiter import is_backfill
from agents_stream.runtime.base import Outgoing, Record
from agents_stream.runtime.concurrency import FinishOrder
from agents_stream.runtime.kafka.cluster import partition_of
from agents_stream.runtime.kafka.growth.placement import fits, placed
from agents_stream.runtime.kafka.records import Checkpoint, is_finished_copy
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.kafka.worker.backlog import MAX_BYTES, Backlog, is_row, size_of
from agents_stream.runtime.kafka.worker.checkpointer import Checkpointer
from agents_stream.runtime.kafka.worker.committer import Committer
from agents_stream.runtime.kafka.worker.handover import Handover
from agents_stream.runtime.kafka.worker.job import KafkaJob
from agents_stream.runtime.kafka.worker.scheduling import Suspicion
from agents_stream.runtime.kafka.worker.timers import Timers
from agents_stream.runtime.kafka.worker.urgent import UrgentReader
from agents_stream.runtime.pending import FailingStep
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.state_store import StateStore

HEARTBEAT_SECONDS = 60
# A checkpoint that would only pass markers and finished copies waits until there are this many.
SKIPPED_OFFSETS = 500
# A checkpoint lists this many failing steps, once they have been under way so long.
LISTED_FAILING = 25
LISTED_AFTER_SECONDS = 1


class Owner(Protocol):
    """What a processor needs of the manager of its flow's tasks."""

    processors: dict[TopicPartition, "PartitionProcessor"]

    def steer(self, processor: "PartitionProcessor") -> None:
        """Pause or resume the fetching of its partition, as it now needs."""

    def fail(self, error: BaseException) -> None:
        """Drop all tasks, and restore them."""


class PartitionProcessor:
    """Starts a partition's records as limits allow, and gives their writes to commit."""

    def __init__(
        self,
        task: Assignment,
        checkpoint: Checkpoint,
        store: StateStore,
        committer: Committer,
        owner: Owner,
    ) -> None:
        self.task = task
        self.store = store
        self.checkpointer = Checkpointer(task, committer, checkpoint, store)
        self.listening = False
        self.position = checkpoint.low
        """The consumer has delivered every offset below this."""
        self.running: set[asyncio.Task[None]] = set()
        self.moved_at = time.monotonic()
        """When work last finished, or began after a lull."""
        self._crashed_on, checkpoint.suspect = checkpoint.suspect, None
        """The offset of a record that was running alone when the last worker crashed."""
        self._committer = committer
        self._owner = owner
        self._node = task.node
        self._is_grown = task.shared.growth_guard(task.handler.topics.flow).has_grown
        self._order = FinishOrder() if task.handler.keeps_order(task.source.topic) else None
        self._backlog = Backlog(task.node.partitions, in_order=self._order is not None)
        self._copies: set[int] = set()
        """The offsets of records that were handed over, and have not been fetched yet."""
        self._jobs: dict[KafkaJob, float] = {}
        """Those under way, with when they began, oldest first."""
        self._load = self._load_bytes = 0
        self._timers = Timers(task, store, self.checkpointer, owner.fail)
        self._urgent = UrgentReader(task, self.checkpointer, self._start_urgent, owner.fail)
        self._controls = task.handler.engine.controls
        self._controls.listeners.add(self._on_control)
        # One may have come during the restore, which also looks at no queued step.
        if self._controls.has_cancels and (self._controls.are_active or store.queues.length):
            self._timers.find_cancelled()
        self._is_closed = False
        self._node.in_flight_limit.tasks += 1

    def listen(self) -> None:
        """Begin to start records, or go back to that after `drain`."""
        self.checkpointer.checkpoint.owner = self.task.shared.worker_id
        self.listening = True
        self._timers.start()
        self._start_more()

    async def drain(self, is_wanted_again: Callable[[], bool]) -> None:
        """Start no more records, and give the running ones the worker's grace to finish."""
        self.listening = False
        self._urgent.run_if(False)
        self._owner.steer(self)
        self.checkpointer.checkpoint.owner = None  # a kill from here on is no record's doing
        deadline = time.monotonic() + self.task.shared.grace
        while self.running and time.monotonic() < deadline:
            is_held = self._controls.holds_all(*self._node.key)
            if self.task.handler.outage or is_held or is_wanted_again():
                return
            await asyncio.wait(self.running, timeout=0.1)

    def close(self) -> None:
        """Cancel all that is under way."""
        if not self._is_closed:
            self._is_closed, self.listening = True, False
            self._node.in_flight_limit.tasks -= 1
            self._node.in_flight_limit.taken -= self._load
            self._timers.stop()
            self._urgent.run_if(False)
            self._controls.listeners.discard(self._on_control)
            for work in self.running:
                work.cancel()

    @property
    def wants_records(self) -> bool:
        return self.listening and not self._backlog.is_full

    @property
    def is_idle(self) -> bool:
        return not (self._load or self._backlog)

    @property
    def is_full(self) -> bool:
        """Whether records wait for room to start."""
        return bool(self._backlog) and not self._has_room

    @property
    def held_up(self) -> str | None:
        """Why work or timeouts wait, if for something other than a model or a tool."""
        return self.task.shared.traces.outage or self._timers.held_up

    def receive(self, records: Sequence[Record], position: int) -> None:
        """Queue fetched records. `position` is the consumer's, after them."""
        if position <= self.position:
            return
        for record in records:
            if record.offset in self._copies or is_finished_copy(record, self.task.handler.topics):
                self._copies.discard(record.offset)
                self._node.copies_in_a_row += 1
            elif record.offset >= self.position:
                self._backlog.add(record)
                self._node.copies_in_a_row = 0
        self.position = position
        self._start_more()

    def offer(self, output: Outgoing) -> Handover | None:
        """Take a run context in memory, unless other records would be passed over for it."""
        handover = Handover(output, self.task.source.partition, self)
        record = handover.record
        if self._controls.are_active:  # it must be in the log, where the urgent reader finds it
            return None
        if not (self.wants_records and self._backlog.has_none_before(row=is_row(record))):
            return None
        if self.task.handler.has_no_effects and self._has_room:
            handover.runs_ahead = True
            self._committer.expect(handover)
            self._spawn(record, self._work_ahead(handover))
        return handover

    def reserve(self, offset: int) -> None:
        if offset < self.checkpointer.progress.next:
            raise BrokerError(f"{self.task.source.topic} has been recreated or cut.")
        self.checkpointer.progress.admit(offset)
        self._copies.add(offset)

    def queue_handed(self, record: Record) -> None:
        self._backlog.add(record, handed=True)
        self._start_more()

    def tick(self, outage: str | None, degraded: str | None, *, refresh: bool) -> None:
        """Called every second, with the node's state. Commits a checkpoint if that has changed.

        With `refresh`, it also commits one that is stale.
        """
        if self._is_closed:
            return
        checkpointer, checkpoint = self.checkpointer, self.checkpointer.checkpoint
        outage = (outage if self.running else None) or self.task.shared.traces.outage
        paused = outage or self.held_up
        if self._backlog:
            self._start_more()  # late traces may have come in
        self._urgent.run_if(self._needs_urgent_reader)
        self._give_turns()  # after a restore or a cancel, no step may end to do that
        if outage or not self.running:
            self.moved_at = time.monotonic()
        now = paused, degraded, self._failing()
        changed = now != (checkpoint.paused, checkpoint.degraded, checkpoint.failing)
        if changed or self._is_stale(refresh):
            checkpoint.paused, checkpoint.degraded, checkpoint.failing = now
            checkpointer.add(Writes())

    def _failing(self) -> tuple[FailingStep, ...]:
        before = time.monotonic() - LISTED_AFTER_SECONDS
        slow = list(takewhile(lambda job: self._jobs[job] < before, self._jobs))
        return tuple(islice(self.task.handler.failing(slow), LISTED_FAILING)) if slow else ()

    def _on_control(self, control: AnyControl) -> None:
        if isinstance(control, Cancel):
            self._timers.find_cancelled()
            self._urgent.rewind()
        self._urgent.run_if(self._needs_urgent_reader)

    @property
    def _needs_urgent_reader(self) -> bool:
        is_behind = self.is_full or self._backlog.is_full
        return self.listening and self._controls.are_active and is_behind

    def _start_urgent(self, record: Record) -> asyncio.Task[None] | None:
        offset = record.offset
        if self.checkpointer.progress.admit(offset) or self._backlog.take_handed(offset):
            return self._spawn(record, self._work(record))
        return None

    def _is_stale(self, refresh: bool) -> bool:
        checkpointer = self.checkpointer
        skipped = checkpointer.finished_below - checkpointer.committed_low
        # A barrier waits until these tasks' checkpoints have passed their topic's end.
        if skipped >= (1 if self._order else SKIPPED_OFFSETS):
            return True
        # Heartbeats keep each checkpoint near its topic's end, where `status` looks first.
        return refresh and time.monotonic() - checkpointer.committed_at > HEARTBEAT_SECONDS

    @property
    def _has_room(self) -> bool:
        # One caller's pause must not take the places of the others.
        held = self._controls.held_for_callers[self._node.key] if self._controls.has_pauses else 0
        has_place = self._node.in_flight_limit.has_room(self._load - held)
        has_place = has_place or self._load < self.store.queues.places
        return has_place and self._load_bytes < MAX_BYTES and not self.task.shared.traces.outage

    def _start_more(self) -> None:
        if not self.listening:
            return
        self.checkpointer.progress.pass_to(self._backlog.lowest_offset(self.position))
        if self._backlog:
            if self._has_room:
                self.task.shared.start_throttle.queue(self._start)
            elif len(self.running) < self._load:
                self._committer.hurry()  # finished records keep their places until they commit
        self._owner.steer(self)

    def _start(self, count: int) -> None:
        while count and self.listening and self._backlog and self._has_room:
            record, is_reserved = self._backlog.pop()
            if is_reserved or self.checkpointer.progress.admit(record.offset):
                count -= 1
                self._spawn(record, self._work(record))
        self._start_more()
        if self._backlog and self._controls.has_pauses:  # those may be held, and so leave room
            asyncio.get_running_loop().call_later(0.01, self._start_more)

    def _spawn(self, record: Record, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._load += 1
        self._node.in_flight_limit.taken += 1
        self._load_bytes += size_of(record)
        self.running.add(running := asyncio.create_task(work))
        running.add_done_callback(self._ended)
        return running

    def _ended(self, work: asyncio.Task[None]) -> None:
        self.running.discard(work)
        if not work.cancelled() and (error := work.exception()) and not self._is_closed:
            self._owner.fail(error)

    async def _work(self, record: Record) -> None:
        job = self._job(record)
        self._jobs[job] = time.monotonic()
        is_backfill.set(is_row(record))
        with self._order.place() if self._order else nullcontext() as turn:
            async with job.alone() if job.suspicion is Suspicion.ALL_ALONE else nullcontext():
                writes = self._forward(record) or await self.task.handler.handle(record, job)
                if turn and writes.needs_order:
                    await turn()
                # Added with no await since the handler read the store.
                self._finish(record, record.offset, job, writes)

    def _forward(self, record: Record) -> Writes | None:
        """Send on a record whose writer still went by the partition count from before a `grow`."""
        handler, count = self.task.handler, self._node.partitions
        if (
            not (self._is_grown and record.key)
            or partition_of(record.key, count) == record.partition
        ):
            return None
        if record.topic != handler.topics.node(handler.node):
            return None
        copy = placed(record, count)
        return Writes([copy]) if fits(copy, self.task.shared.limits) else None

    async def _work_ahead(self, handover: Handover) -> None:
        record = handover.record
        try:
            writes = await self.task.handler.handle(record, job := self._job(record))
            if "failed" not in writes.counts:
                return self._finish(record, handover, job, writes)
        finally:
            self._committer.stop_expecting(handover)
        # A dead letter gives its record's offset. The step has no effects, so it can run again.
        return await self._work(await handover.committed_record())

    def _job(self, record: Record) -> KafkaJob:
        return KafkaJob(
            record, self.store, self.checkpointer, self._crashed_on, self._note_progress
        )

    def _note_progress(self) -> None:
        self.moved_at = time.monotonic()

    def _finish(
        self, record: Record, finishes: int | Handover, job: KafkaJob, writes: Writes
    ) -> None:
        if self._is_closed:  # the step has outlived its cancellation
            return
        self._jobs.pop(job, None)
        size = size_of(record)

        def make_room() -> None:
            self._load -= 1
            self._load_bytes -= size
            if not self._is_closed:
                self._node.in_flight_limit.taken -= 1
            if self._backlog:
                self._start_more()

        for trace in writes.traces:
            trace.attempt = job.attempt
        # Apart from its neighbours, a step that crashes the worker can be told from them.
        handovers = self._hand_over(writes, may_offer=not job.was_in_a_crash)
        self.checkpointer.add(writes, finishes, handovers, make_room)
        self._note_progress()
        if self._backlog and not self._has_room:
            self._committer.hurry()
        if writes.state:
            self._timers.changed.set()
            if self.store.waits:
                self._expect_from_topic()
        self._give_turns()

    def _give_turns(self) -> None:
        for writes in self.task.handler.next_turns(self.store) if self.listening else ():
            self.checkpointer.add(writes, None, self._hand_over(writes, may_offer=True))
            self._committer.hurry()

    def _hand_over(self, writes: Writes, *, may_offer: bool) -> dict[int, Handover]:
        """Offer each run context to its task, if that is on this worker."""
        handovers = {}
        for index, output in enumerate(writes.records):
            partition = partition_of(output.key or b"", self._node.partitions)
            receiver = self._owner.processors.get(TopicPartition(output.topic, partition))
            if not receiver:
                continue
            if may_offer and index in writes.contexts and (handover := receiver.offer(output)):
                writes.records[index] = output._replace(partition=partition)
                handovers[index] = handover
            else:
                receiver._expect_from_topic()
        return handovers

    def _expect_from_topic(self) -> None:
        """Have the partition fetched without delay."""
        self._node.copies_in_a_row = 0
        self._owner.steer(self)
