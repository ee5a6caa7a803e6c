"""Fires a task's timers: waits' deadlines, the end of bursts, and the expiry of keys and IDs."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import NoReturn

from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.kafka.worker.checkpointer import Checkpointer
from agents_stream.runtime.state_store import StateStore

_AT_ONCE = 500


class Timers:
    def __init__(
        self,
        task: Assignment,
        store: StateStore,
        checkpointer: Checkpointer,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.changed = asyncio.Event()
        """Set this when the store has changed."""
        self._task = task
        self._store = store
        self._checkpointer = checkpointer
        self._background = Background(on_error)
        self._is_started = False
        self._overdue: dict[tuple[str, str], list[str]] = {}
        """The keys of timers that have yet to pass a barrier, by that barrier's flow and node."""

    @property
    def held_up(self) -> str | None:
        if not self._overdue:
            return None
        reasons = (self._task.shared.barrier(*each).held_up for each in list(self._overdue))
        return next(filter(None, reasons), None)

    def start(self) -> None:
        if not self._is_started:
            self._is_started = True
            self._background.spawn(self.run())

    def find_cancelled(self) -> None:
        """Make the waits and the queued events of cancelled runs fall due."""
        self._background.spawn(self._reschedule())

    async def _reschedule(self) -> None:
        await self._task.handler.find_cancelled(self._store)
        self.changed.set()

    def stop(self) -> None:
        self._background.cancel()

    async def run(self) -> NoReturn:
        while True:
            self.changed.clear()
            if (due := self._store.next_due) is not None and due <= (now := time.time()):
                await self._take_due(now)
                continue
            # Capped, since the wall clock can jump.
            seconds = None if due is None else min(due - time.time(), 60)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.changed.wait()

    async def _take_due(self, now: float) -> None:
        handler, ready = self._task.handler, []
        for key in islice(self._store.take_due(now), _AT_ONCE):
            if (barrier := handler.barrier_of(key, self._store, now)) is None:
                ready.append(key)
                continue
            if barrier not in self._overdue:
                self._background.spawn(self._time_out(barrier))
            self._overdue.setdefault(barrier, []).append(key)
        await self._fire(ready, now)

    async def _time_out(self, barrier: tuple[str, str]) -> None:
        while keys := self._overdue[barrier]:
            # Only what was due before the barrier has passed it.
            self._overdue[barrier], now = [], time.time()
            await self._task.shared.barrier(*barrier).wait()
            for start in range(0, len(keys), _AT_ONCE):
                await self._fire(keys[start : start + _AT_ONCE], now)
        del self._overdue[barrier]

    async def _fire(self, keys: Iterable[str], now: float) -> None:
        if not (present := [key for key in keys if key in self._store]):
            return await asyncio.sleep(0)
        for key in dict.fromkeys(present):
            self._checkpointer.add(self._task.handler.on_due(key, self._store, now))
        self.changed.set()
        return await self._checkpointer.commit()
