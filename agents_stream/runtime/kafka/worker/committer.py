"""Commits the finished work of many tasks in one transaction, each with its checkpoint."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from agents_stream.core.jsonio import encode
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka.records import CHECKPOINT, FINISHED, Checkpoint
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer
from agents_stream.runtime.kafka.worker.assignment import Assignment, WorkerContext
from agents_stream.runtime.kafka.worker.handover import UNKNOWN_OFFSET, Handover
from agents_stream.runtime.kafka.worker.offsets import OffsetTracker
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.state_store import StateStore

# How long a commit waits for steps that run ahead of it, so that it can take their output too.
LINGER_SECONDS = 0.015
# A transaction costs far more CPU than a record. So after each, the committer rests this long for
# every entry that it held but the first, up to GROUP_SECONDS.
REST_SECONDS = 0.01
GROUP_SECONDS = 0.05
# Slow commits mean a busy broker or worker. They are then spaced out, unless work waits for one.
YIELD_FACTOR = 4
LONGEST_YIELD_SECONDS = 2
# Live runs cut a rest short, unless the last commit held more of them than this.
FEW_LIVE = 3


@dataclass(slots=True)
class _Entry:
    task: "TaskWriter"
    writes: Writes
    traces: list[Outgoing]
    finishes: int | Handover | None
    handovers: Mapping[int, Handover]
    """By the index of their records in `writes`."""
    then: Callable[[], None] | None

    @property
    def ran_ahead(self) -> bool:
        return isinstance(self.finishes, Handover)

    @property
    def offset(self) -> int:
        """The offset that it finishes. It is unknown if that record is in the same commit."""
        finishes = self.finishes
        if isinstance(finishes, Handover):
            return finishes.offset
        return UNKNOWN_OFFSET if finishes is None else finishes

    @property
    def needs_no_checkpoint(self) -> bool:
        """Whether the header FINISHED, on the record that it finishes, says all there is to say."""
        is_stateless = not (self.writes.state or self.writes.counts)
        return self.ran_ahead and self.offset == UNKNOWN_OFFSET and is_stateless

    @property
    def is_separate_step(self) -> bool:
        """Whether it would have needed a commit of its own. A bare checkpoint can wait."""
        return bool(self.writes.records or self.writes.state) and not self.ran_ahead


class Committer:
    """Commits entries in the order in which they were added. After an error, drop all its tasks."""

    def __init__(self, producer: TransactionalProducer, shared: WorkerContext) -> None:
        self._producer = producer
        self._shared = shared
        self._entries: list[_Entry] = []
        self._has_entries = asyncio.Event()
        self._hurried = asyncio.Event()
        self._urgent = asyncio.Event()
        self._last_live = 0
        self._ahead: set[Handover] = set()
        self._none_ahead = asyncio.Event()

    def add(self, entry: _Entry) -> None:
        self._entries.append(entry)
        self._has_entries.set()
        if entry.writes.is_live and self._last_live <= FEW_LIVE:
            self._urgent.set()
            self._hurried.set()

    def hurry(self) -> None:
        """Commit soon, since something is waiting for it."""
        self._hurried.set()

    def expect(self, handover: Handover) -> None:
        """Have the next commit linger for a step that runs ahead of it."""
        self._ahead.add(handover)
        self._none_ahead.clear()

    def stop_expecting(self, handover: Handover) -> None:
        self._ahead.discard(handover)
        if not self._ahead:
            self._none_ahead.set()

    async def run(self) -> NoReturn:
        while True:
            await self._has_entries.wait()
            if self._ahead:
                await _wait(self._none_ahead, LINGER_SECONDS)
                self._ahead.clear()  # a slow step holds up no later commit
            began = time.monotonic()
            self._has_entries.clear()
            self._hurried.clear()
            self._urgent.clear()
            entries, self._entries = self._entries, []
            steps = [entry for entry in entries if entry.is_separate_step]
            self._last_live = sum(entry.writes.is_live for entry in steps)
            await self._commit(entries)
            await self._rest(REST_SECONDS * (len(steps) - 1), took=time.monotonic() - began)
            await self._producer.confirm_markers()

    async def _rest(self, most: float, took: float) -> None:
        await _wait(self._urgent, min(most, GROUP_SECONDS) - took)
        yielded = min(most, took * YIELD_FACTOR, LONGEST_YIELD_SECONDS)
        await _wait(self._hurried, yielded - GROUP_SECONDS)

    async def _commit(self, entries: list[_Entry]) -> None:
        by_task: dict[TaskWriter, list[_Entry]] = defaultdict(list)
        for entry in entries:
            by_task[entry.task].append(entry)
        # 1. Traces go outside the transaction, so that an attempt that crashes stays visible.
        serializer = entries[0].task.assignment.handler.serializer
        traces = [trace for entry in entries for trace in entry.traces]
        delivery = self._shared.traces.write(serializer, traces) if traces else None
        records, handovers = _outputs_of(entries)
        for task, own in by_task.items():
            records += task.state_records(own)

        async def before_end(offsets: list[int]) -> None:
            for index, handover in handovers.items():
                handover.written(offsets[index])
            if delivery:
                await self._shared.traces.wait_for(delivery)

        # 2. Outputs, state changes and checkpoints commit together, once the traces are in.
        await self._producer.commit(records, before_end)
        # 3. Only now may steps with effects begin, and the group's offsets move.
        for handover in handovers.values():
            handover.committed()
        for task, own in by_task.items():
            task.committed(own)


def _outputs_of(entries: list[_Entry]) -> tuple[list[Outgoing], dict[int, Handover]]:
    """Return the entries' records and, by index, the handovers whose steps are not among them."""
    finished = {entry.finishes for entry in entries if entry.ran_ahead}
    records: list[Outgoing] = []
    unfinished = {}
    for entry in entries:
        first = len(records)
        records += entry.writes.records
        for index, handover in entry.handovers.items():
            if handover in finished:
                records[first + index] = records[first + index]._replace(headers=[FINISHED])
            else:
                unfinished[first + index] = handover
    return records, unfinished


class TaskWriter:
    """One task's checkpoint, and its way to the committer."""

    def __init__(
        self, task: Assignment, committer: Committer, checkpoint: Checkpoint, store: StateStore
    ) -> None:
        self.assignment = task
        self.checkpoint = checkpoint
        """The next to write. The processor sets `owner`, `paused`, `degraded` and `suspect`."""
        self.progress = OffsetTracker(checkpoint.next, checkpoint.unfinished)
        self.committed_low = checkpoint.low
        """The low offset of the checkpoint that is stored."""
        self.committed_at = self._written_at = time.monotonic()
        self._committer = committer
        self._store = store
        self._uncommitted = 0
        self._is_released = False

    @property
    def finished_below(self) -> int:
        """All below this offset is committed. It passes markers sooner than checkpoints do."""
        return self.committed_low if self._uncommitted else self.progress.low

    def add(
        self,
        writes: Writes,
        finishes: int | Handover | None = None,
        handovers: Mapping[int, Handover] | None = None,
        then: Callable[[], None] | None = None,
    ) -> None:
        """Queue writes for the next commit, which marks the record `finishes` and calls `then`.

        State changes show at once: they commit in this order, or the task is dropped.
        """
        if self._is_released:  # a step has outlived its cancellation, and another owner may write
            raise asyncio.CancelledError
        self._store.apply(writes.state)
        traces = [self.assignment.handler.serializer.trace(trace) for trace in writes.traces]
        for trace in writes.traces:
            trace.spans.clear()  # thousands may wait for a commit, and the meters need none
        self._uncommitted += 1
        self._committer.add(_Entry(self, writes, traces, finishes, handovers or {}, then))

    async def commit(self, writes: Writes | None = None) -> None:
        """Return once this, and all that was added before it, is committed."""
        await self._add_and_hurry(writes or Writes()).wait()

    async def release(self) -> None:
        """Commit a last checkpoint, which names no writer. The next owner then fences none."""
        committed = self._add_and_hurry(Writes())
        self._is_released = True
        await committed.wait()

    def state_records(self, entries: list[_Entry]) -> list[Outgoing]:
        """Return the state changes of the task's entries in one commit, and then its checkpoint."""
        if all(entry.needs_no_checkpoint for entry in entries):
            return []
        checkpoint, progress = self.checkpoint, self.progress
        state: dict[str, bytes | None] = {}
        for entry in entries:
            state |= entry.writes.state
            for name, count in entry.writes.counts.items():
                checkpoint.counts[name] = checkpoint.counts.get(name, 0) + count
            if (offset := entry.offset) != UNKNOWN_OFFSET:
                progress.finish(offset)
        checkpoint.next, checkpoint.unfinished = progress.next, progress.unfinished()
        checkpoint.waits = self._store.waits
        checkpoint.interruptions = [i for i in checkpoint.interruptions if i.until > checkpoint.low]
        # Not before the last entry: the next owner must fence a writer that may still write.
        if self._is_released and len(entries) == self._uncommitted:
            checkpoint.writer = checkpoint.owner = None
        state[CHECKPOINT] = encode(checkpoint)
        self._written_at = time.monotonic()
        return [self.assignment.state_record(key, value) for key, value in state.items()]

    def committed(self, entries: list[_Entry]) -> None:
        self.committed_low, self.committed_at = self.checkpoint.low, self._written_at
        self._uncommitted -= len(entries)
        meters, flow = self.assignment.shared.meters, self.assignment.handler.topics.flow
        for entry in entries:
            meters.committed(flow, entry.writes.counts, entry.writes.traces)
            if entry.then:
                entry.then()

    def _add_and_hurry(self, writes: Writes) -> asyncio.Event:
        committed = asyncio.Event()
        self.add(writes, then=committed.set)
        self._committer.hurry()
        return committed


async def _wait(event: asyncio.Event, seconds: float) -> None:
    if seconds > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
