"""Decides when a record may start: by limits on load, and alone if it may crash the worker."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from enum import IntEnum

# Each partition may have this many whatever the others do, since they take little memory.
ASSURED = 500


class InFlightLimit:
    """Limits a node's records under way on one worker, across its partitions.

    One busy partition may use the whole limit, and yet another gets its share at once.
    """

    def __init__(self, capacity: int) -> None:
        self.taken = self.tasks = 0
        self.capacity = capacity

    def has_room(self, own: int) -> bool:
        """Whether a task that has `own` records under way may start another."""
        share = max(self.capacity // max(self.tasks, 1), ASSURED)
        return own < self.capacity and (own < share or self.taken < self.capacity)


# Long turns cost less CPU per record, since the same code runs many times in a row.
TURN_SECONDS = 0.15
FEWEST, MOST = 4, 128


class StartThrottle:
    """Starts records a few at a time, so that a busy worker's event loop keeps turning.

    A commit takes dozens of turns of the loop. With thousands of records started at once, each turn
    takes a second, commits miss their deadline, and the same work is begun again and again.
    A worker's tasks share one throttle and take turns, so none starves another.
    """

    def __init__(self) -> None:
        self._waiting: dict[Callable[[int], None], None] = {}  # a set that keeps its order
        self._records = 16

    @property
    def is_slow(self) -> bool:
        """Whether records are waiting, and the event loop takes long to turn."""
        return bool(self._waiting) and self._records <= FEWEST

    def queue(self, start: Callable[[int], None]) -> None:
        """`start` will be called with the number of records that it may start."""
        if not self._waiting:
            self._schedule()
        self._waiting[start] = None

    def _schedule(self) -> None:
        asyncio.get_running_loop().call_soon(self._turn, time.monotonic())

    def _turn(self, scheduled_at: float) -> None:
        is_slow = time.monotonic() - scheduled_at > TURN_SECONDS
        self._records = max(self._records // 2, FEWEST) if is_slow else min(self._records + 2, MOST)
        del self._waiting[start := next(iter(self._waiting))]
        if self._waiting:
            self._schedule()
        start(self._records)


class Suspicion(IntEnum):
    """How far a record is isolated, by the number of crashes that it may have been caught in."""

    NONE = 0
    USER_CODE_ALONE = 2
    """Its scripts and Python tools run alone. Its model calls still overlap with others'."""
    ALL_ALONE = 4
    """That did not find it, so the whole step runs alone."""

    @classmethod
    def after(cls, crashes: int) -> "Suspicion":
        return max(level for level in cls if level <= crashes)


class IsolationLock:
    """A process-wide readers-writer lock: users' code runs together, but a suspect's runs alone.

    `async with` the lock itself runs a block together with others.
    """

    def __init__(self) -> None:
        self._passing = self._suspects = 0
        self._empty = asyncio.Event()
        self._empty.set()
        self._closed = asyncio.Lock()

    async def __aenter__(self) -> None:
        if self._suspects:
            async with self._closed:
                pass
        self._passing += 1
        self._empty.clear()

    async def __aexit__(self, *_: object) -> None:
        self._passing -= 1
        if not self._passing:
            self._empty.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        self._suspects += 1
        try:
            async with self._closed:
                await self._empty.wait()
                yield
        finally:
            self._suspects -= 1
