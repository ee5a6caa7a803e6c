"""Concurrency limits, rate limits and pauses for the calls to one model or one tool's server."""

import asyncio
import math
import random
import time
from contextvars import ContextVar
from dataclasses import dataclass

from agents_stream.core.errors import Fault, ModelError, ServerError
from agents_stream.core.fair_queue import FairQueue

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10.0
LONGEST_RETRY_AFTER = 3600.0
# After a pause, calls start this far apart, and the gap halves every so often until the ramp ends.
RAMP_FIRST_GAP = 0.1
RAMP_HALVING = 0.5
RAMP_SECONDS = 5.0
_TIMER_SLACK = 0.005

is_backfill = ContextVar("is_backfill", default=False)
"""Set while a batch's row is handled. Its calls then queue behind those of other runs."""


@dataclass(frozen=True)
class Outage:
    """Why a server's calls are paused."""

    fault: Fault
    reason: str
    since: float
    """When the outage began, by `time.monotonic`."""


class Pause:
    """Whether calls to a server are paused, and why. All of the server's limiters share one."""

    def __init__(self) -> None:
        self.outage: Outage | None = None
        self.until = -math.inf
        self.is_held = False
        """Whether the pause has no end time, and lasts until `release`."""
        self.limiters: list[Limiter] = []
        self._refusals_in_a_row = 0
        self._refused_at = 0.0

    @property
    def is_on(self) -> bool:
        return self.is_held or time.monotonic() < self.until

    @property
    def seconds_left(self) -> float:
        return max(self.until - time.monotonic(), 0)

    def succeeded(self, began: float) -> None:
        """End the outage, if the successful call began after the latest refusal."""
        if began > self._refused_at:
            self.end_outage()

    def refused(self, began: float, error: ModelError | ServerError, reason: str) -> None:
        """Pause for the error's `Retry-After` or a backoff, and lower the limiters' concurrency."""
        seconds = min(error.retry_after or 0, LONGEST_RETRY_AFTER)
        # Calls that were in flight together fail together, and count as one refusal.
        if began > self._refused_at:
            self._begin_outage(error.fault, reason)
            self._refusals_in_a_row += 1
            seconds = seconds or backoff(self._refusals_in_a_row)
            for limiter in self.limiters:
                limiter.lower(again=self._refusals_in_a_row > 1)
        self._extend(seconds)

    def hold(self, fault: Fault, reason: str) -> None:
        self.is_held = True
        self._begin_outage(fault, reason)
        self._extend(0)

    def release(self) -> None:
        self.is_held = False
        self._extend(0)

    def end_outage(self) -> None:
        self.outage, self._refusals_in_a_row = None, 0

    def _begin_outage(self, fault: Fault, reason: str) -> None:
        now = self._refused_at = time.monotonic()
        self.outage = Outage(fault, reason, self.outage.since if self.outage else now)

    def _extend(self, seconds: float) -> None:
        self.until = max(self.until, time.monotonic() + seconds)
        for limiter in self.limiters:
            limiter.notice_pause()


class Limiter:
    """An adaptive concurrency limit: a refusal halves it and successes restore it, as in TCP."""

    def __init__(self, max_in_flight: int, pause: Pause | None = None) -> None:
        self.limit = self._ceiling = self._last_good = float(max_in_flight)
        self.in_flight = 0
        self.pause = pause or Pause()
        self.pause.limiters.append(self)
        self._next_start = 0.0
        self._queue = FairQueue[asyncio.Future[bool]]()
        self._backfill = FairQueue[asyncio.Future[bool]]()
        self._impatient: set[asyncio.Future[bool]] = set()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def outage(self) -> Outage | None:
        return self.pause.outage

    @property
    def paused(self) -> bool:
        return self.pause.is_on

    @property
    def is_busy(self) -> bool:
        """Whether calls are paused or queued, or take over half of the slots."""
        return self.paused or bool(self._queue or self._backfill) or self.in_flight > self.limit / 2

    def resize(self, max_in_flight: int) -> None:
        self.limit = self._ceiling = self._last_good = float(max_in_flight)

    async def enter(self, *, patient: bool = True, ahead: bool = False) -> bool:
        """Wait for a slot, and return True. The caller must then call `leave`.

        Without `patient`, return False instead of waiting through an outage. With `ahead`, a caller
        that arrives during an outage goes to the front of the queue.
        """
        if not (self._queue or self._backfill) and self._take_turn():
            return True
        if self.outage and not patient:
            return False
        turn = asyncio.get_running_loop().create_future()
        if ahead and self.outage:
            self._queue.add(turn, ahead=True)
        else:
            (self._backfill if is_backfill.get() else self._queue).add(turn)
        if not patient:
            self._impatient.add(turn)
        self._admit()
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
        self.pause.succeeded(began)
        growth = 1 if self.limit < self._last_good else max(0.05, 1 / self.limit)
        self.limit = min(self._ceiling, self.limit + growth)
        self._admit()

    def refused(self, began: float, error: ModelError | ServerError, reason: str) -> None:
        self.pause.refused(began, error, reason)

    def lower(self, *, again: bool) -> None:
        """Halve the limit, or drop it to 1 if the server has refused `again`."""
        if again:
            self.limit = 1.0
        else:
            self.limit = self._last_good = max(1.0, self.limit / 2)

    def notice_pause(self) -> None:
        """Turn away the callers that won't wait through an outage, and admit others if possible."""
        for turn in self._impatient:
            if not turn.done():
                turn.set_result(False)
        self._admit()

    @property
    def _has_room(self) -> bool:
        return self.in_flight < int(self.limit) and not self.pause.is_held

    def _take_turn(self) -> bool:
        now = time.monotonic()
        resumed_for = now - self.pause.until
        if not self._has_room or resumed_for < 0 or now < self._next_start:
            return False
        if resumed_for < RAMP_SECONDS:
            gap = RAMP_FIRST_GAP / 2 ** (resumed_for / RAMP_HALVING)
            self._next_start = max(self._next_start, now - _TIMER_SLACK) + gap
        self.in_flight += 1
        return True

    def _admit(self) -> None:
        while (queue := self._queue or self._backfill) and (
            queue.first.done() or self._take_turn()
        ):
            turn = queue.pop()
            if not turn.done():
                turn.set_result(True)
        if queue and self._has_room and not self._timer:
            left = max(self.pause.until, self._next_start) - time.monotonic()
            self._timer = asyncio.get_running_loop().call_later(max(left, 0.001), self._wake)

    def _wake(self) -> None:
        self._timer = None
        self._admit()


class RateLimiter:
    """Spaces requests or tokens evenly, since providers enforce a minute's rate over less time."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_each = 60 / per_minute if per_minute else 0
        self._free_at = 0.0
        self._turn = asyncio.Lock()

    @property
    def is_busy(self) -> bool:
        return time.monotonic() < self._free_at

    async def spend(self, amount: int) -> None:
        """Wait until the rate allows more, and then count `amount` against it."""
        if not self._seconds_each:
            return
        async with self._turn:
            while (left := self._free_at - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self._free_at = time.monotonic() + amount * self._seconds_each

    def correct(self, amount: int) -> None:
        """Add the difference between what was really spent and the estimate. It may be negative."""
        self._free_at += amount * self._seconds_each


def backoff(failures: int, longest: float = LONGEST_PAUSE) -> float:
    """Return the seconds to wait after this many failures in a row: exponential, with jitter."""
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 10), longest) * random.uniform(0.75, 1)
