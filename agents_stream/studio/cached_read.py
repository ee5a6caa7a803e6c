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
        self._stale_at = 0.0

    async def get(self) -> Value:
        if self._latest is None or (self._latest.done() and time.monotonic() > self._stale_at):
            self._latest = asyncio.create_task(self._timed())
        return await asyncio.shield(self._latest)

    def forget(self) -> None:
        """Drop the cached result, so that the next `get` reads again."""
        self._latest = None

    async def _timed(self) -> Value:
        began = time.monotonic()
        try:
            return await self._read()
        finally:
            ended = time.monotonic()
            self._stale_at = ended + max(FRESH_SECONDS, min(2 * (ended - began), 10))
