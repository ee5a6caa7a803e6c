"""Works on many records of one partition at once, outside any transaction.

A processor holds all of a task's memory. After any commit error the task drops it whole, and
restores a new one.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import NoReturn, Protocol

from aiokafka import ConsumerRecord

from agents_stream.core.errors import RunError
from agents_stream.runtime.handlers import Job
from agents_stream.runtime.kafka.records import Checkpoint
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.kafka.worker.committer import Committer
from agents_stream.runtime.kafka.worker.scheduling import Suspicion
from agents_stream.runtime.kafka.worker.timers import Timers
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.state_store import StateStore

MAX_BYTES = 32 * 1024 * 1024
READ_AHEAD = 1500
HEARTBEAT_SECONDS = 60
_KILLED_A_WORKER = (
    "Workers crashed again and again on this run, at last while it ran alone. Look for a tool "
    "that exits, faults or runs out of memory on its data."
)


class Fetcher(Protocol):
    """Controls the consumer's fetching of one partition."""

    def fetch_from(self, position: int) -> None: ...

    def throttle(self, full: bool) -> None: ...


class PartitionProcessor:
    """Starts a partition's fetched records as limits allow, and gives their writes to commit."""

    def __init__(
        self,
        task: Assignment,
        transactions: TransactionalProducer,
        checkpoint: Checkpoint,
        store: StateStore,
        fetcher: Fetcher,
    ) -> None:
        self.task = task
        self.store = store
        self.crashed_on, checkpoint.suspect = checkpoint.suspect, None
        """The offset of a record that was running alone when the last worker crashed."""
        self.committer = Committer(task, transactions, checkpoint, store)
        self.listening = False
        self.position = checkpoint.low
        """The consumer has delivered every offset below this."""
        self.running: set[asyncio.Task[None]] = set()
        self.moved_at = time.monotonic()
        """When work last finished, or began after a lull."""
        self._fetcher = fetcher
        self._in_flight_limit = task.in_flight_limit
        self._fetched: deque[ConsumerRecord] = deque()
        self._fetched_bytes = self._load = self._load_bytes = 0
        self._timers = Timers(task, store, self.committer, self.fail)
        self._failure: asyncio.Future[NoReturn] = asyncio.get_running_loop().create_future()

    async def run(self) -> NoReturn:
        """Commit and fire timers until an error ends the processor, and raise that error."""
        parts = [asyncio.create_task(self.committer.run()), asyncio.create_task(self._timers.run())]
        self._in_flight_limit.tasks += 1
        try:
            ended, _ = await asyncio.wait([*parts, self._failure], return_when="FIRST_COMPLETED")
            ended.pop().result()
        finally:
            self.listening = False
            self._in_flight_limit.tasks -= 1
            self._in_flight_limit.taken -= self._load
            for work in (*parts, *self.running):
                work.cancel()

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)

    def claim(self) -> None:
        """Commit a checkpoint that names this worker. Records start once that has succeeded."""
        self.committer.checkpoint.owner = self.task.shared.worker_id
        self.committer.add(Writes(), then=self._listen)
        self.committer.hurry()

    async def release(self) -> None:
        """Commit what is finished, and let go. Slow calls go on, in case the partition returns."""
        self.listening = False
        self.committer.checkpoint.owner = None
        await self.committer.commit()

    async def finish_running(self, seconds: float) -> None:
        """Start no more records, and give the running ones this long to finish."""
        self.listening = False
        self.committer.checkpoint.owner = None  # a kill from here on is no record's doing
        deadline = time.monotonic() + seconds
        while self.running and time.monotonic() < deadline and not self.task.handler.outage:
            await asyncio.wait(self.running, timeout=0.1)

    def receive(self, records: Sequence[ConsumerRecord], position: int) -> None:
        """Queue fetched records. `position` is the consumer's, after them."""
        if not self.listening or position <= self.position:
            return
        for record in records:
            if record.offset >= self.position:
                self._fetched.append(record)
                self._fetched_bytes += record.serialized_value_size
        self.position = position
        self._start_more()

    @property
    def held_up(self) -> str | None:
        """Why work or timeouts wait, if for something other than a model or a tool."""
        return self.task.shared.traces.outage or self._timers.held_up

    def tick(self) -> None:
        """Called every second: commits a checkpoint if it is stale, or a pause began or ended."""
        committer = self.committer
        outage = (
            self.task.handler.outage if self.running else None
        ) or self.task.shared.traces.outage
        paused = outage or self.held_up
        # Heartbeats keep each checkpoint near its topic's end, where `status` looks first.
        stale = time.monotonic() - committer.committed_at > HEARTBEAT_SECONDS
        passed_markers = not self._load and committer.progress.low != committer.committed_low
        if self._fetched:
            self._start_more()  # late traces may have come in
        if outage or not self.running:
            self.moved_at = time.monotonic()
        checkpoint, degraded = committer.checkpoint, self.task.handler.degraded
        changed = (paused, degraded) != (checkpoint.paused, checkpoint.degraded)
        if changed or stale or passed_markers:
            checkpoint.paused, checkpoint.degraded = paused, degraded
            committer.add(Writes())

    def _listen(self) -> None:
        if self.committer.checkpoint.owner:
            self.listening = True
            self._fetcher.fetch_from(self.position)
            self._start_more()

    @property
    def _has_room(self) -> bool:
        is_under_limit = self._in_flight_limit.has_room(self._load) and self._load_bytes < MAX_BYTES
        return is_under_limit and not self.task.shared.traces.outage

    def _start_more(self) -> None:
        if not self.listening:
            return
        if not self._fetched:
            self.committer.progress.pass_to(self.position)
        elif self._has_room:
            self.task.shared.start_throttle.queue(self._start)
        elif len(self.running) < self._load:
            self.committer.hurry()  # finished records keep their places until they commit
        self._fetcher.throttle(len(self._fetched) >= READ_AHEAD or self._fetched_bytes >= MAX_BYTES)

    def _start(self, count: int) -> None:
        while count and self.listening and self._fetched and self._has_room:
            record = self._fetched.popleft()
            self._fetched_bytes -= record.serialized_value_size
            if self.committer.progress.admit(record.offset):
                count -= 1
                self._load += 1
                self._in_flight_limit.taken += 1
                self._load_bytes += record.serialized_value_size
                self.running.add(work := asyncio.create_task(self._work(record)))
                work.add_done_callback(self.running.discard)
        self._start_more()

    async def _work(self, record: ConsumerRecord) -> None:
        job = _Job(self, record.offset)
        # While a suspected decision waited for its turn, a later timeout could overtake it.
        if (record.value or b"").startswith(b'{"v":1,"kind":"decided"'):
            job.suspicion = Suspicion.NONE
        try:
            async with job.alone() if job.suspicion is Suspicion.ALL_ALONE else nullcontext():
                # Added with no await since the handler read the store.
                self._finish(record, job, await self.task.handler.handle(record, job))
        except Exception as error:
            self.fail(error)

    def _finish(self, record: ConsumerRecord, job: "_Job", writes: Writes) -> None:
        size = record.serialized_value_size

        def make_room() -> None:
            self._load -= 1
            self._in_flight_limit.taken -= 1
            self._load_bytes -= size
            if self._fetched:
                self._start_more()

        for trace in writes.traces:
            trace.attempt = job.attempt
        self.committer.add(writes, record.offset, make_room)
        self.moved_at = time.monotonic()
        if self._fetched and not self._has_room:
            self.committer.hurry()
        if writes.state:
            self._timers.changed.set()


class _Job(Job):
    """Commits through the task's transaction, and isolates a record that may crash the worker."""

    def __init__(self, processor: PartitionProcessor, offset: int) -> None:
        super().__init__(offset, processor.store, processor.task.handler.serializer)
        if offset == processor.crashed_on:
            self.forced_error = RunError("crashed_worker", _KILLED_A_WORKER)
        self._processor = processor
        self._committer = processor.committer
        self._isolation = processor.task.shared.isolation
        self._offset = offset
        interruptions = self._committer.checkpoint.interruptions
        self.attempt = 1 + sum(offset < each.until for each in interruptions)
        self.suspicion = Suspicion.of(offset, interruptions) if self.attempt > 1 else Suspicion.NONE

    async def commit(self, writes: Writes) -> None:
        await self._committer.commit(writes)

    async def check_may_handle(self, *, live: bool) -> None:
        task = self._processor.task
        if trial := task.shared.trials.get(task.handler.topics.flow):
            await trial.admit(task.handler.node, live=live)

    def note_progress(self) -> None:
        self._processor.moved_at = time.monotonic()

    def crash_guard(self) -> AbstractAsyncContextManager[None]:
        if self.suspicion is Suspicion.ALL_ALONE:
            return nullcontext()
        return self.alone() if self.suspicion else self._isolation.together()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Name the record in the checkpoint while it runs. If the worker crashes, it fails."""
        async with self._isolation.alone():
            try:
                self._committer.checkpoint.suspect = self._offset
                await self._committer.commit()
                yield
            finally:
                self._committer.checkpoint.suspect = None
                current = asyncio.current_task()
                if not (current and current.cancelling()):
                    await self._committer.commit()
