"""asyncio helpers: stopping tasks, background tasks that report failure, shared reads, order."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, Generic, TypeVar

from agents_stream.core.log import log

Returned = TypeVar("Returned")

# Longer than any task takes to clean up after itself.
CANCEL_AGAIN_SECONDS = 10.0


async def cancel_and_wait(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Cancel the tasks, and return once they have ended. It raises none of their errors."""
    for task in tasks:
        task.cancel()
    while not all(task.done() for task in tasks):
        await _wait_or_cancel_again(tasks)
    await asyncio.gather(*tasks, return_exceptions=True)  # so that asyncio doesn't log them


async def _wait_or_cancel_again(tasks: Collection[asyncio.Future[Any]]) -> None:
    # A library can swallow a cancellation, as aiokafka does while it closes a client.
    for task in (await asyncio.wait(tasks, timeout=CANCEL_AGAIN_SECONDS))[1]:
        log.warning("a task outlived its cancellation", task=repr(task))
        task.cancel()


async def run_all(works: Iterable[Awaitable[Returned]]) -> list[Returned]:
    """Run these at once, each to its end. Then return their results, or raise the first error."""
    results: list[Returned] = []
    for result in await asyncio.gather(*works, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def checking(work: Awaitable[Returned], *checks: Callable[[], None]) -> Returned:
    """Await the work, and call each check five times a second. If one raises, so does this."""
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=0.2))[0]:
            for check in checks:
                check()
        return task.result()
    finally:
        await cancel_and_wait([task])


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
        """Wait for the cancelled tasks to end, and cancel again any that go on."""
        while self._tasks:
            await _wait_or_cancel_again(self._tasks)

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


class FinishOrder:
    """Lets tasks work at once, and yet finish in the order in which they took their places."""

    def __init__(self) -> None:
        self._places: OrderedDict[object, asyncio.Event | None] = OrderedDict()
        """Oldest first. A task that waits for its turn has an event."""

    @contextmanager
    def place(self) -> Iterator[Callable[[], Awaitable[None]]]:
        """Yield a function that waits for this task's turn. It must then finish with no await."""
        self._places[place := object()] = None

        async def turn() -> None:
            if next(iter(self._places)) is not place:
                self._places[place] = woken = asyncio.Event()
                await woken.wait()

        try:
            yield turn
        finally:
            del self._places[place]
            self._wake()

    def _wake(self) -> None:
        # All at once, since the event loop resumes them in order, and one a turn would be slow.
        first = next(iter(self._places.values()), None)
        if first and not first.is_set():
            for woken in takewhile(bool, self._places.values()):
                assert woken
                woken.set()
