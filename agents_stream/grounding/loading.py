"""Loads costly objects, such as models, once per process and off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

Loaded = TypeVar("Loaded")

_lock = threading.Lock()
_loaded: dict[tuple[object, ...], Any] = {}


async def load_once(load: Callable[..., Loaded], *arguments: Hashable) -> Loaded:
    """Returns `load(*arguments)`, cached for the process. A failure is not cached."""

    def get() -> Loaded:
        key = (load, *arguments)
        with _lock:
            if key not in _loaded:
                _loaded[key] = load(*arguments)
            return cast(Loaded, _loaded[key])

    return await asyncio.to_thread(get)
