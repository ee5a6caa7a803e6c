"""Commits a task's finished work in groups, each with the checkpoint that covers it."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from agents_stream.core.jsonio import encode
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka.records import CHECKPOINT, Checkpoint
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.state_store import StateStore


class OffsetTracker:
    """Tracks which offsets are finished, in any order. They must be admitted in order."""

    def __init__(self, next_offset: int, unfinished: Iterable[tuple[int, int]] = ()) -> None:
        self.next = next_offset
        self._running: dict[int, None] = {}  # a set that keeps its order
        self._to_replay = deque(n for first, last in unfinished for n in range(first, last + 1))

    @property
    def low(self) -> int:
        return next(iter(self._running or self._to_replay), self.next)

    def admit(self, offset: int) -> bool:
        """Return whether the record is still to be handled. If so, it now counts as running."""
        self.pass_to(offset)
        if self._to_replay and self._to_replay[0] == offset:
            self._to_replay.popleft()
        elif offset < self.next:
            return False
        else:
            self.next = offset + 1
        self._running[offset] = None
        return True

    def pass_to(self, position: int) -> int:
        """Count all unseen offsets below `position` as finished: markers and aborted records.

        Returns how many offsets that skips.
        """
        skipped = max(position - self.next, 0)
        self.next += skipped
        while self._to_replay and self._to_replay[0] < position:
            self._to_replay.popleft()
            skipped += 1
        return skipped

    def finish(self, offset: int) -> None:
        del self._running[offset]

    def unfinished(self) -> list[tuple[int, int]]:
        ranges: list[tuple[int, int]] = []
        for offset in (*self._running, *self._to_replay):
            if ranges and ranges[-1][1] == offset - 1:
                ranges[-1] = (ranges[-1][0], offset)
            else:
                ranges.append((offset, offset))
        return ranges


# A transaction costs far more CPU than a record. An idle task still commits at once.
GROUP_SECONDS = 0.05
# Slow commits mean a busy broker or worker. Tasks that hold nobody up then leave room for the rest.
YIELD_FACTOR = 4
LONGEST_YIELD_SECONDS = 2


@dataclass(slots=True)
class _Entry:
    writes: Writes
    traces: list[Outgoing]
    finishes: int | None
    then: Callable[[], None] | None


class Committer:
    """Commits one task's writes, many to a transaction."""

    def __init__(
        self,
        task: Assignment,
        transactions: TransactionalProducer,
        checkpoint: Checkpoint,
        store: StateStore,
    ) -> None:
        self.checkpoint = checkpoint
        """The next to write. The processor sets `owner`, `paused`, `degraded` and `suspect`."""
        self.progress = OffsetTracker(checkpoint.next, checkpoint.unfinished)
        self.committed_low = checkpoint.low
        self.committed_at = time.monotonic()
        self._task = task
        self._transactions = transactions
        self._store = store
        self._entries: list[_Entry] = []
        self._has_entries = asyncio.Event()
        self._hurried = asyncio.Event()
        self._urgent = asyncio.Event()
        self._last_was_live = False

    def add(
        self, writes: Writes, finishes: int | None = None, then: Callable[[], None] | None = None
    ) -> None:
        """Queue writes for the next commit, which marks the offset `finishes` and calls `then`.

        State changes show at once: they commit in this order, or the processor is dropped.
        """
        self._store.apply(writes.state)
        traces = [self._task.handler.serializer.trace(trace) for trace in writes.traces]
        for trace in writes.traces:
            trace.spans.clear()  # thousands may wait for a commit, and the meters need none
        self._entries.append(_Entry(writes, traces, finishes, then))
        self._has_entries.set()
        if writes.is_live and not self._last_was_live:  # live runs skip the grouping delay
            self._urgent.set()
            self._hurried.set()

    def hurry(self) -> None:
        """Commit soon, since something is waiting for it."""
        self._hurried.set()

    async def commit(self, writes: Writes | None = None) -> None:
        """Return once this, and all that was added before it, is committed."""
        committed = asyncio.Event()
        self.add(writes or Writes(), then=committed.set)
        self.hurry()
        await committed.wait()

    async def run(self) -> NoReturn:
        while True:
            await self._has_entries.wait()
            began = time.monotonic()
            self._has_entries.clear()
            self._hurried.clear()
            self._urgent.clear()
            entries, self._entries = self._entries, []
            self._last_was_live = any(entry.writes.is_live for entry in entries)
            await self._write(entries)
            for entry in entries:
                if entry.then:
                    entry.then()
            await self._rest(took=time.monotonic() - began)
            await self._transactions.confirm_markers()

    async def _rest(self, took: float) -> None:
        await _wait(self._urgent, GROUP_SECONDS - took)
        await _wait(self._hurried, min(took * YIELD_FACTOR, LONGEST_YIELD_SECONDS) - GROUP_SECONDS)

    async def _write(self, entries: list[_Entry]) -> None:
        task = self._task
        records: list[Outgoing] = []
        state: dict[str, bytes | None] = {}
        counts: Counter[str] = Counter()
        for entry in entries:
            records += entry.writes.records
            state |= entry.writes.state
            counts.update(entry.writes.counts)
            if entry.finishes is not None:
                self.progress.finish(entry.finishes)
        state[CHECKPOINT] = encode(self._advance(counts))
        low = self.checkpoint.low
        records += [task.state_record(key, value) for key, value in state.items()]
        traces = [trace for entry in entries for trace in entry.writes.traces]
        # 1. Traces go outside the transaction, so that an attempt that crashes stays visible.
        written = [trace for entry in entries for trace in entry.traces]
        writer = task.shared.traces
        traced = (
            partial(writer.wait_for, writer.write(task.handler.serializer, written))
            if written
            else None
        )
        # 2. Outputs, state changes and the checkpoint commit together, once the traces are in.
        await self._transactions.commit(records, traced)
        # 3. Only now may the group's offset move. It serves lag tools and trimming.
        self.committed_low, self.committed_at = low, time.monotonic()
        task.shared.meters.committed(task.handler.topics.flow, counts, traces)

    def _advance(self, counts: Counter[str]) -> Checkpoint:
        checkpoint, progress = self.checkpoint, self.progress
        checkpoint.next, checkpoint.unfinished = progress.next, progress.unfinished()
        checkpoint.counts = dict(Counter(checkpoint.counts) + counts)
        checkpoint.waits = self._store.waits
        checkpoint.interruptions = [i for i in checkpoint.interruptions if i.until > progress.low]
        return checkpoint


async def _wait(event: asyncio.Event, seconds: float) -> None:
    if seconds > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
