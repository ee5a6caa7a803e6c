"""Caches a slow read from Kafka, so that all the pages that poll for it share one."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")

FRESH_SECONDS = 1


class CachedRead(Generic[Value]):
    """Calls `read` once for all concurrent callers, and reuses its result for a while.

    A slower read is reused for longer (up to 10 s), so that polling can't keep the broker busy.
    """

    def __init__(self, read: Callable[[], Awaitable[Value]]) -> None:
        self._read = read
        self._latest: asyncio.Task[Value] | None = None
        self._before: asyncio.Task[Value] | None = None
        self._stale_at = 0.0

    async def get(self) -> Value:
        return await asyncio.shield(self._reading())

    async def latest(self) -> Value:
        """Like `get`, but while a read is slow it gives the result of the one before."""
        reading = self._reading()
        await asyncio.wait([reading], timeout=FRESH_SECONDS)
        return await asyncio.shield(reading if reading.done() else self._before or reading)

    def forget(self) -> None:
        """Drop the cached result, so that the next `get` reads again."""
        self._latest = self._before = None

    def _reading(self) -> asyncio.Task[Value]:
        if self._latest is None or (self._latest.done() and time.monotonic() > self._stale_at):
            self._before, self._latest = self._latest, asyncio.create_task(self._timed())
        return self._latest

    async def _timed(self) -> Value:
        began = time.monotonic()
        try:
            return await self._read()
        finally:
            ended = time.monotonic()
            self._stale_at = ended + max(FRESH_SECONDS, min(2 * (ended - began), 10))
