"""One task's part of a shared transaction: its writes, its state changes and its checkpoint."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from agents_stream.core.jsonio import encode
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka.records import CHECKPOINT, Checkpoint
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.kafka.worker.handover import UNKNOWN_OFFSET, Handover
from agents_stream.runtime.kafka.worker.offsets import OffsetTracker
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.state_store import StateStore
from agents_stream.runtime.tenant_usage import counted


@dataclass(slots=True)
class Entry:
    """Writes that wait for a commit."""

    task: "Checkpointer"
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
        writes = self.writes
        return bool(writes.records or writes.state) and not (self.ran_ahead or writes.can_wait)


class Queue(Protocol):
    """What a task needs of the committer."""

    def add(self, entry: Entry) -> None: ...

    def hurry(self) -> None: ...


class Checkpointer:
    """Queues one task's writes, and works out the checkpoint that goes with each commit."""

    def __init__(
        self, task: Assignment, committer: Queue, checkpoint: Checkpoint, store: StateStore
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
        if writes.usage:
            writes.state |= counted(writes.usage, self._store)
        self._store.apply(writes.state)
        traces = [self.assignment.handler.serializer.trace(trace) for trace in writes.traces]
        for trace in writes.traces:
            trace.spans.clear()  # thousands may wait for a commit, and the meters need none
        self._uncommitted += 1
        self._committer.add(Entry(self, writes, traces, finishes, handovers or {}, then))

    async def commit(self, writes: Writes | None = None) -> None:
        """Return once this, and all that was added before it, is committed."""
        await self._add_and_hurry(writes or Writes()).wait()

    async def release(self) -> None:
        """Commit a last checkpoint, which names no writer. The next owner then fences none."""
        committed = self._add_and_hurry(Writes())
        self._is_released = True
        await committed.wait()

    def state_records(self, entries: list[Entry]) -> list[Outgoing]:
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
        checkpoint.waits, checkpoint.queued = self._store.waits, self._store.queues.length
        checkpoint.interruptions = [i for i in checkpoint.interruptions if i.until > checkpoint.low]
        # Not before the last entry: the next owner must fence a writer that may still write.
        if self._is_released and len(entries) == self._uncommitted:
            checkpoint.writer = checkpoint.owner = None
        state[CHECKPOINT] = encode(checkpoint)
        self._written_at = time.monotonic()
        return [self.assignment.state_record(key, value) for key, value in state.items()]

    def committed(self, entries: list[Entry]) -> None:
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
