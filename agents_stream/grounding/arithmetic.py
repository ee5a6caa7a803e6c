"""Runs numpy work off the event loop, on one core."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import numpy  # noqa: F401  (the controller knows only the libraries loaded before it)
from threadpoolctl import ThreadpoolController

from agents_stream.core.fair_queue import FairQueue

Result = TypeVar("Result")


class _Thread:
    """Makes one call at a time. Tenants take turns."""

    def __init__(self, name: str) -> None:
        self._pool = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._calls = FairQueue[tuple[Callable[[], Any], Future[Any]]]()
        self._lock = threading.Lock()

    def submit(self, call: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            self._calls.add((call, future))
        self._pool.submit(self._make_next)
        return future

    def _make_next(self) -> None:
        with self._lock:
            call, future = self._calls.pop()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


_thread, _bulk_thread = _Thread("arithmetic"), _Thread("bulk-arithmetic")


class _SingleThreadedBlas:
    """Limits BLAS to one thread while any caller is inside. The limit is the whole process's."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._limit = ExitStack()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(self._blas.limit(limits=1))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


_single_threaded_blas = _SingleThreadedBlas()


async def compute(work: Callable[..., Result], *arguments: object, bulk: bool = False) -> Result:
    """Returns `work(*arguments)`. All callers share one thread, so their calls never overlap.

    Calls with `bulk` share a second thread, so that long work delays no short work.
    """
    thread = _bulk_thread if bulk else _thread
    return await asyncio.wrap_future(thread.submit(partial(on_one_core, work, *arguments)))


def on_one_core(work: Callable[..., Result], *arguments: object) -> Result:
    """Returns `work(*arguments)`, from the calling thread, with no help from BLAS's threads."""
    # After a small product, those threads spin for far longer than it took.
    with _single_threaded_blas:
        return work(*arguments)
