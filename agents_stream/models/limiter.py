"""Decides when calls to one model may start. All calls to it in a process share one limiter."""

import asyncio
import random
import time
from collections import deque
from dataclasses import dataclass

from agents_stream.core.errors import Fault, ModelError

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10.0
LONGEST_RETRY_AFTER = 3600.0


@dataclass(frozen=True)
class Outage:
    fault: Fault
    reason: str
    since: float
    """By `time.monotonic`."""


class Limiter:
    """Halves its concurrency on a refusal and regains it with successes, as TCP does."""

    def __init__(self, max_in_flight: int) -> None:
        self.limit = self._ceiling = self._last_good = float(max_in_flight)
        self.in_flight = 0
        self.outage: Outage | None = None
        self._refusals_in_a_row = 0
        self._refused_at = self._paused_until = 0.0
        self._queue: deque[asyncio.Future[bool]] = deque()
        self._impatient: set[asyncio.Future[bool]] = set()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def paused(self) -> bool:
        return time.monotonic() < self._paused_until

    async def enter(self, *, patient: bool = True) -> bool:
        """Wait for a turn. An impatient caller gets False rather than sit out an outage."""
        if not self._queue and self._has_room():
            self.in_flight += 1
            return True
        if self.outage and not patient:
            return False
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        if not patient:
            self._impatient.add(turn)
        try:
            return bool(await turn)
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.result():
                self.leave()
            raise
        finally:
            self._impatient.discard(turn)

    def leave(self) -> None:
        self.in_flight -= 1
        self._admit()

    def succeeded(self, began: float) -> None:
        if began > self._refused_at:
            self.outage, self._refusals_in_a_row = None, 0
        growth = 1 if self.limit < self._last_good else max(0.05, 1 / self.limit)
        self.limit = min(self._ceiling, self.limit + growth)
        self._admit()

    def refused(self, began: float, error: ModelError, reason: str) -> None:
        now = time.monotonic()
        pause = min(error.retry_after or 0, LONGEST_RETRY_AFTER)
        # Calls that were in flight together fail together, and count as one refusal.
        if began > self._refused_at:
            self._refused_at = now
            self._refusals_in_a_row += 1
            if self._refusals_in_a_row == 1:
                self.limit = self._last_good = max(1.0, self.limit / 2)
            else:
                self.limit = 1.0
            pause = pause or backoff(self._refusals_in_a_row)
            self.outage = Outage(error.fault, reason, self.outage.since if self.outage else now)
        self._paused_until = max(self._paused_until, now + pause)
        for turn in self._impatient:
            if not turn.done():
                turn.set_result(False)
        self._admit()

    def _has_room(self) -> bool:
        return self.in_flight < int(self.limit) and not self.paused

    def _admit(self) -> None:
        while self._queue and (self._queue[0].done() or self._has_room()):
            turn = self._queue.popleft()
            if not turn.done():
                self.in_flight += 1
                turn.set_result(True)
        if not self._timer and self._paused_until:
            left = max(self._paused_until - time.monotonic(), 0)
            self._timer = asyncio.get_running_loop().call_later(left, self._wake)

    def _wake(self) -> None:
        self._timer = None
        if not self.paused:
            self._paused_until = 0
        self._admit()


class Pace:
    """Spaces spending evenly, since providers enforce a rate per minute over shorter spans."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_each = 60 / per_minute if per_minute else 0
        self._free_at = 0.0
        self._turn = asyncio.Lock()

    async def spend(self, amount: int) -> None:
        if not self._seconds_each:
            return
        async with self._turn:
            while (left := self._free_at - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self._free_at = time.monotonic() + amount * self._seconds_each

    def correct(self, amount: int) -> None:
        """Settle the difference between an estimate and what was really spent."""
        self._free_at += amount * self._seconds_each


def backoff(failures: int, longest: float = LONGEST_PAUSE) -> float:
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 10), longest) * random.uniform(0.75, 1)
