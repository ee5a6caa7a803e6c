"""Lets many callers share one slow read, without giving any of them a stale answer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Coalesced(Generic[Value]):
    """Each caller gets the result of a read that began after it asked. Reads need a deadline."""

    def __init__(self, read: Callable[[], Awaitable[Value]]) -> None:
        self._read = read
        self._reading = asyncio.Lock()
        self._next: asyncio.Task[Value] | None = None

    async def __call__(self) -> Value:
        if self._next is None:
            self._next = asyncio.create_task(self._read_in_turn())
            # Its callers may all have been cancelled by the time that it fails.
            self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._next)

    async def _read_in_turn(self) -> Value:
        async with self._reading:
            self._next = None
            return await self._read()
