"""Loads what is costly once per process, off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

Loaded = TypeVar("Loaded")

_lock = threading.Lock()
_loaded: dict[tuple[object, ...], Any] = {}


async def load_once(load: Callable[..., Loaded], *arguments: Hashable) -> Loaded:
    """`load(*arguments)`, shared by all who ask for it. A failure is tried again next time."""

    def get() -> Loaded:
        key = (load, *arguments)
        with _lock:
            if key not in _loaded:
                _loaded[key] = load(*arguments)
            return cast(Loaded, _loaded[key])

    return await asyncio.to_thread(get)
