"""Loads costly objects, such as models, once per process and off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar, cast

Loaded = TypeVar("Loaded")

_lock = threading.Lock()
_loads: dict[tuple[object, ...], Future[Any]] = {}


async def load_once(load: Callable[..., Loaded], *arguments: Hashable) -> Loaded:
    """Returns `load(*arguments)`, cached for the process. A failure is not cached.

    Each load has a thread of its own, so one that downloads holds up only those that need it.
    """
    key = (load, *arguments)

    def run(future: Future[Loaded]) -> None:
        try:
            future.set_result(load(*arguments))
        except BaseException as error:
            with _lock:
                del _loads[key]
            future.set_exception(error)

    with _lock:
        if (future := _loads.get(key)) is None:
            future = _loads[key] = Future()
            # A running future can't be cancelled, so one caller's timeout leaves it to the others.
            future.set_running_or_notify_cancel()
            threading.Thread(target=run, args=[future], name="loading").start()
    return cast(Loaded, future.result() if future.done() else await asyncio.wrap_future(future))
