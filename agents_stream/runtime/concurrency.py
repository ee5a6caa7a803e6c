"""Two asyncio helpers: background tasks that report failure, and reads shared by callers."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

from agents_stream.core.log import log

Returned = TypeVar("Returned")

# Longer than any task takes to clean up after itself.
CANCEL_AGAIN_SECONDS = 10.0


class Background:
    """Runs tasks beside their owner, and calls `on_error` when one fails."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Returned]) -> asyncio.Task[Returned]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def wait(self) -> None:
        """Wait for the cancelled tasks to end, and cancel again any that go on.

        A library can swallow a cancellation, as aiokafka does while it closes a client.
        """
        while self._tasks:
            for task in (await asyncio.wait(self._tasks, timeout=CANCEL_AGAIN_SECONDS))[1]:
                log.warning("a task outlived its cancellation", task=repr(task))
                task.cancel()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)


Value = TypeVar("Value")


class Coalesced(Generic[Value]):
    """Shares a slow read among callers. Each gets the result of a read that began after it asked.

    The read must have a deadline of its own.
    """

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
