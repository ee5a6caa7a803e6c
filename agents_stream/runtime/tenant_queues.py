"""The steps that wait for their tenant's turn at one task, and how many each tenant has under way.

A queued step is a run context in the task's state, under `queued/<lane>/<order>/<run ID>`. A lane
is a tenant's live runs, or else its batches' rows.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from agents_stream.core.hashes import stable_id
from agents_stream.runtime.disk_table import DiskTable
from agents_stream.steps.context import RunContext

QUEUED = "queued/"
# A task's places for records that are only passing into the queues. Each takes one until a commit.
PASSING = 1000
_PAGE = 100


def lane_of(context: RunContext) -> str:
    return _lane(context.origin.tenant, context.origin.row is not None)


@lru_cache(maxsize=4096)
def _lane(tenant: str | None, is_row: bool) -> str:
    return stable_id(tenant, is_row)[:16]


def order_in(key: str) -> int:
    """When the step was queued, in nanoseconds since the epoch."""
    return int(key.split("/")[2])


def _lane_in(key: str) -> str:
    return key.split("/", 2)[1]


class TenantQueues:
    """Only the queues are stored. What is under way is counted anew when a task is restored."""

    def __init__(self) -> None:
        self.capacity = 0
        """The node's, from when it meets a tenant. A lone tenant may have this many under way."""
        self.length = 0
        self.table = DiskTable()
        self._lengths: dict[str, int] = {}
        """By lane, in the order of their turns."""
        self._under_way: dict[str, int] = {}
        self._total = 0
        self._released: Counter[str] = Counter()
        """Those of the steps under way that have left a queue, and have yet to begin."""
        self._order = 0
        self._forward: deque[str] = deque()
        """The keys of steps that need no room, since they will only end."""

    @property
    def places(self) -> int:
        """How many records the task needs room for, so that it never stops reading."""
        return self.capacity and 4 * self.capacity + PASSING

    async def restore(self, table: DiskTable) -> None:
        self.table = table
        for key in table:
            self._count(_lane_in(key), 1)
            self._order = max(self._order, order_in(key))
            if self.length % 5000 == 0:
                await asyncio.sleep(0)  # other tasks' commits have deadlines

    def apply(self, key: str, value: bytes | None) -> None:
        """A key is written once, and deleted once."""
        self._count(_lane_in(key), -1 if value is None else 1)
        if value is None:
            del self.table[key]
        else:
            self.table[key] = value

    def new_key(self, context: RunContext) -> str:
        self._order = max(self._order + 1, time.time_ns())
        return f"{QUEUED}{lane_of(context)}/{self._order:020}/{context.run_id}"

    def has_room(self, lane: str) -> bool:
        """A lane may hold as many places as are left free, so some always are for a newcomer.

        That is Choudhury and Hahne's dynamic threshold. Beyond it, more lanes get one place each.
        """
        own, free = self._under_way.get(lane, 0), 2 * self.capacity - self._total
        return own < free or (not own and self._total < 4 * self.capacity)

    async def bring_forward(self, is_chosen: Callable[[bytes], bool]) -> None:
        """Give the next turns to the chosen steps, whether their lanes have room or not."""
        last = ""
        while self.length and (page := self.table.after(last, _PAGE)):
            self._forward += [key for key, value in page if is_chosen(value)]
            last = page[-1][0]
            await asyncio.sleep(0)

    def next_in_turn(self) -> tuple[str, bytes] | None:
        """Return the oldest step of the next lane that has room. The caller must delete its key."""
        while self._forward and self._released.total() < PASSING // 2:
            if value := self.table.get(key := self._forward.popleft()):
                return key, value
        if self._total >= 4 * self.capacity:
            return None
        if (lane := next(filter(self.has_room, self._lengths), None)) is None:
            return None
        self._lengths[lane] = self._lengths.pop(lane)
        return self.table.after(f"{QUEUED}{lane}/", 1)[0]

    def note_released(self, lane: str) -> None:
        self._released[lane] += 1
        self._occupy(lane, 1)

    @contextmanager
    def running(self, lane: str, *, was_released: bool) -> Iterator[None]:
        # A step that was released before a restore has not been counted.
        if was_released and lane in self._released:
            _add(self._released, lane, -1)
        else:
            self._occupy(lane, 1)
        try:
            yield
        finally:
            self._occupy(lane, -1)

    def _count(self, lane: str, change: int) -> None:
        self.length += change
        _add(self._lengths, lane, change)

    def _occupy(self, lane: str, change: int) -> None:
        self._total += change
        _add(self._under_way, lane, change)


def _add(counts: dict[str, int], lane: str, change: int) -> None:
    counts[lane] = counts.get(lane, 0) + change
    if not counts[lane]:
        del counts[lane]
