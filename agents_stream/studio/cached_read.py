"""Shares one costly reading among all the pages that poll for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")

FRESH_SECONDS = 1


class CachedRead(Generic[Value]):
    """The longer a reading took the longer it serves, so polling can't keep the broker busy."""

    def __init__(self, read: Callable[[], Awaitable[Value]]) -> None:
        self._read = read
        self._latest: asyncio.Task[Value] | None = None
        self._stale_at = 0.0

    async def get(self) -> Value:
        if self._latest is None or (self._latest.done() and time.monotonic() > self._stale_at):
            self._latest = asyncio.create_task(self._timed())
        return await asyncio.shield(self._latest)

    def forget(self) -> None:
        self._latest = None

    async def _timed(self) -> Value:
        began = time.monotonic()
        try:
            return await self._read()
        finally:
            ended = time.monotonic()
            self._stale_at = ended + max(FRESH_SECONDS, min(2 * (ended - began), 10))
