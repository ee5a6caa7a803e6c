"""A node's state for one partition, with the times at which its records fall due."""

import asyncio
import heapq
from collections.abc import Callable, ItemsView, Iterator, Mapping, MutableMapping
from functools import lru_cache
from typing import cast

from agents_stream.core.data import Data, Stored
from agents_stream.engine.packing import PACK_OVER_BYTES, is_packed, load
from agents_stream.engine.wait_state import WAIT
from agents_stream.runtime.disk_table import DiskTable, discard
from agents_stream.runtime.tenant_queues import QUEUED, TenantQueues

# A long loop reads its waiting run once for each item.
_load_large = lru_cache(maxsize=16)(load)


class StateStore:
    """Keeps values as bytes, which take a fraction of the memory that objects would."""

    def __init__(self, due_of: Callable[[str, bytes], float | None]) -> None:
        self._values: MutableMapping[str, bytes] = {}
        self._due_of = due_of
        self._due: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []
        self.waits = 0
        self.queues = TenantQueues()
        """It holds the records under QUEUED, which have no timers."""

    async def restore(self, values: MutableMapping[str, bytes]) -> None:
        """Take over this table, and set its timers. Raises ValueError if one can't be read."""
        self._values = values
        found = values.scan() if isinstance(values, DiskTable) else values.items()
        for count, (key, value) in enumerate(found, 1):
            self.waits += key.startswith(WAIT)
            self._schedule(key, self._due_of(key, value))
            if count % 5000 == 0:
                await asyncio.sleep(0)  # other tasks' commits have deadlines

    def __contains__(self, key: str) -> bool:
        return self._values.get(key) is not None

    def items(self) -> ItemsView[str, bytes]:
        return self._values.items()

    def get(self, key: str, kind: type[Stored]) -> Stored | None:
        if (value := self._values.get(key)) is None:
            return None
        if len(value) > PACK_OVER_BYTES or is_packed(value):
            return cast(Stored, _load_large(value, cast(type[Data], kind)))
        return load(value, kind)

    def apply(self, changes: Mapping[str, bytes | None]) -> None:
        for key, value in changes.items():
            if key.startswith(QUEUED):
                self.queues.apply(key, value)
                continue
            if key.startswith(WAIT):
                self.waits += (value is not None) - (key in self._values)
            if value is None:
                discard(self._values, key)
            else:
                self._values[key] = value
            self._schedule(key, None if value is None else self._due_of(key, value))

    async def reschedule(self, part: str) -> None:
        """Work out anew when the records with `part` in their keys are due."""
        values = self._values
        keys = values.keys_with(part) if isinstance(values, DiskTable) else values
        for count, key in enumerate([key for key in keys if part in key], 1):
            if (value := values.get(key)) is not None:
                self._schedule(key, self._due_of(key, value))
            if count % 1000 == 0:
                await asyncio.sleep(0)

    @property
    def next_due(self) -> float | None:
        while self._timers and self._due.get(self._timers[0][1]) != self._timers[0][0]:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def take_due(self, now: float) -> Iterator[str]:
        """Yield each key that is due by now, once."""
        while (due := self.next_due) is not None and due <= now:
            _, key = heapq.heappop(self._timers)
            del self._due[key]
            yield key

    def _schedule(self, key: str, due: float | None) -> None:
        if due is None:
            self._due.pop(key, None)
        elif self._due.get(key) != due:
            self._due[key] = due
            heapq.heappush(self._timers, (due, key))
        # A wait that is answered early leaves its timer behind.
        if len(self._timers) > 2 * len(self._due) + 1000:
            self._timers = sorted((when, name) for name, when in self._due.items())
