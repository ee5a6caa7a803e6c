"""Commits a task's finished work in groups, each with the checkpoint that covers it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from agents_stream.core.jsonio import encode
from agents_stream.runtime.kafka.transactions import Transactions
from agents_stream.runtime.records import Checkpoint
from agents_stream.runtime.tasks.assignment import Assignment
from agents_stream.runtime.tasks.progress import Progress
from agents_stream.runtime.tasks.store import Store
from agents_stream.runtime.wire import Bundle, Outgoing

CHECKPOINT = "checkpoint"
# A transaction costs far more CPU than a record. An idle task still commits at once.
GROUP_SECONDS = 0.05
# Slow commits mean a busy broker or worker. Tasks that hold nobody up then leave room for the rest.
YIELD_FACTOR = 4
LONGEST_YIELD_SECONDS = 2


@dataclass(slots=True)
class _Entry:
    bundle: Bundle
    traces: list[Outgoing]
    finishes: int | None
    then: Callable[[], None] | None


class Journal:
    def __init__(
        self, task: Assignment, transactions: Transactions, checkpoint: Checkpoint, store: Store
    ) -> None:
        self.checkpoint = checkpoint
        """The next to be written. The tenure sets `owner`, `paused`, `degraded` and `suspect`."""
        self.progress = Progress(checkpoint.next, checkpoint.unfinished)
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
        self, bundle: Bundle, finishes: int | None = None, then: Callable[[], None] | None = None
    ) -> None:
        """State changes show at once: they commit in this order, or the tenure is dropped."""
        self._store.apply(bundle.state)
        traces = [self._task.handler.wire.trace(trace) for trace in bundle.traces]
        for trace in bundle.traces:
            trace.spans.clear()  # thousands may wait for a commit, and the meters need none
        self._entries.append(_Entry(bundle, traces, finishes, then))
        self._has_entries.set()
        if bundle.is_live and not self._last_was_live:  # it must not wait for a batch's sake
            self._urgent.set()
            self._hurried.set()

    def hurry(self) -> None:
        """Something is waiting for the next commit."""
        self._hurried.set()

    async def commit(self, bundle: Bundle | None = None) -> None:
        """Return once this, and all that was added before it, is committed."""
        committed = asyncio.Event()
        self.add(bundle or Bundle(), then=committed.set)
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
            self._last_was_live = any(entry.bundle.is_live for entry in entries)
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
            records += entry.bundle.records
            state |= entry.bundle.state
            counts.update(entry.bundle.counts)
            if entry.finishes is not None:
                self.progress.finish(entry.finishes)
        state[CHECKPOINT] = encode(self._advance(counts))
        low = self.checkpoint.low
        records += [task.state_record(key, value) for key, value in state.items()]
        traces = [trace for entry in entries for trace in entry.bundle.traces]
        # 1. Traces go outside the transaction, so that an attempt that crashes stays visible.
        written = [trace for entry in entries for trace in entry.traces]
        writer = task.shared.traces
        traced = (
            partial(writer.wait_for, writer.write(task.handler.wire, written)) if written else None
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
