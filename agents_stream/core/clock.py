"""The time as runs see it: the system's, unless the local runtime was given another clock."""

import asyncio
import time as system_time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime


class Clock:
    """The system's clock."""

    def time(self) -> float:
        """Seconds since the epoch."""
        return system_time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class JumpingClock(Clock):
    """Ticks like the system's clock, but can be set forward, and jumps in place of sleeping."""

    def __init__(self) -> None:
        self._ahead = 0.0

    def time(self) -> float:
        return system_time.time() + self._ahead

    def jump_to(self, moment: float) -> None:
        """Does nothing if that time has passed."""
        self._ahead += max(moment - self.time(), 0)

    async def sleep(self, seconds: float) -> None:
        until = self.time() + seconds
        await asyncio.sleep(0)  # so that sleeps which overlap don't add up
        self.jump_to(until)


class StoppedClock(JumpingClock):
    """Moves only by jumps, so that no slow model or breakpoint changes the gaps between events."""

    def __init__(self, now: float) -> None:
        self._now = float(now)

    def time(self) -> float:
        return self._now

    def jump_to(self, moment: float) -> None:
        self._now = max(self._now, moment)


SYSTEM = Clock()
_current = ContextVar("clock", default=SYSTEM)


@contextmanager
def using(clock: Clock) -> Iterator[None]:
    """Make it the clock of this block, and of the tasks that the block starts."""
    previous = _current.set(clock)
    try:
        yield
    finally:
        _current.reset(previous)


def time() -> float:
    """Seconds since the epoch."""
    return _current.get().time()


def now() -> datetime:
    return datetime.fromtimestamp(_current.get().time(), UTC)


async def sleep(seconds: float) -> None:
    await _current.get().sleep(seconds)
