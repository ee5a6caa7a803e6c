"""Finds the record that kills the process, by running suspects one at a time."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from enum import IntEnum

from agents_stream.runtime.kafka.records import Interruption


class Suspicion(IntEnum):
    """How far a record is isolated, by the number of crashes that it may have been caught in."""

    NONE = 0
    USER_CODE_ALONE = 2
    """Its scripts and Python tools run alone. Its model calls still overlap with others'."""
    ALL_ALONE = 4
    """That did not find it, so the whole step runs alone."""

    @classmethod
    def of(cls, offset: int, interruptions: Sequence[Interruption]) -> "Suspicion":
        crashes = sum(1 for each in interruptions if each.crash and offset < each.until)
        return max(level for level in cls if level <= crashes)


class IsolationLock:
    """A process-wide readers-writer lock: users' code runs together, but a suspect's runs alone."""

    def __init__(self) -> None:
        self._passing = 0
        self._empty = asyncio.Event()
        self._empty.set()
        self._closed = asyncio.Lock()

    @asynccontextmanager
    async def together(self) -> AsyncIterator[None]:
        async with self._closed:
            self._passing += 1
            self._empty.clear()
        try:
            yield
        finally:
            self._passing -= 1
            if not self._passing:
                self._empty.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self._closed:
            await self._empty.wait()
            yield
