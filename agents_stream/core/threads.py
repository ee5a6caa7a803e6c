"""Runs blocking functions off the event loop, for a fraction of `run_in_executor`'s CPU."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

Returned = TypeVar("Returned")
_Call: TypeAlias = tuple[Callable[[], Any], asyncio.Future[Any]]


class Threads:
    """A pool in which one thread makes many quick calls in a row, since waking one is costly.

    No call waits for another while there are threads to spare: whenever a call is queued, one more
    thread is on its way.
    """

    def __init__(self, most: int, name: str) -> None:
        self._pool = ThreadPoolExecutor(most, thread_name_prefix=name)
        self._calls: deque[_Call] = deque()
        # It needs no lock: it is read after a call is queued, and cleared before one is taken.
        self._is_thread_coming = False

    def run(self, function: Callable[[], Returned]) -> asyncio.Future[Returned]:
        """Queue a call. Cancelling the future drops it, unless it has begun."""
        future: asyncio.Future[Returned] = asyncio.get_running_loop().create_future()
        self._calls.append((function, future))
        try:
            self._summon()
        except RuntimeError:
            future.cancel()
            raise
        return future

    def _summon(self) -> None:
        """Raises RuntimeError if the system refuses a thread, or Python is exiting."""
        if self._calls and not self._is_thread_coming:
            self._is_thread_coming = True
            try:
                self._pool.submit(self._work)
            except RuntimeError:
                self._is_thread_coming = False
                raise

    def _work(self) -> None:
        self._is_thread_coming = False
        with suppress(IndexError):
            while True:
                self._make(*self._calls.popleft())

    def _make(self, function: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        if future.cancelled():
            return
        with suppress(RuntimeError):  # this thread will get to the other calls
            self._summon()
        result = failure = None
        try:
            result = function()
        except BaseException as error:
            failure = error
        with suppress(RuntimeError):  # the loop has closed
            future.get_loop().call_soon_threadsafe(_settle, future, result, failure)
        del failure, future  # the traceback holds this frame, which would make a cycle


def _settle(future: asyncio.Future[Any], result: Any, failure: BaseException | None) -> None:
    if future.cancelled():
        return
    if failure is None:
        future.set_result(result)
    else:
        future.set_exception(failure)
