"""Limits how many of a batch's rows are under way, so that live events are hardly delayed.

Rows and live events share topics, workers and models, and any of those may be the bottleneck. So
the batch measures the latency of live runs, and backs off when it rises.
"""

from collections import deque
from statistics import median

# Rows are sent only this far ahead, so an abandoned batch leaves little behind to pay for.
ROWS_AHEAD = 5000
FEWEST_ROWS = 8
TOLERATED_SLOWDOWN = 1.5
LIVE_FOR_SECONDS = 600
# The batch pauses to measure the baseline latency of live runs: at most this long, and this often.
BASELINE_SECONDS = 5
BASELINE_EVERY_SECONDS = 60
_ENOUGH_SAMPLES = 5


class Pace:
    """Congestion control for a batch. Every `now` must come from the same monotonic clock."""

    def __init__(self, calls: int, now: float) -> None:
        """`calls` is the number of calls that the flow's models take at once."""
        self._most = ROWS_AHEAD + 2 * calls
        self._safe = max(calls, FEWEST_ROWS)
        self._window = float(FEWEST_ROWS)
        self._growth = 1.5
        self._baseline: deque[float] = deque(maxlen=25)
        self._recent: list[float] = []
        self._live_at = self._measured_at = -float("inf")
        self._adjusted_at = now
        self._idle_since: float | None = -float("inf")
        self._measuring_since: float | None = None

    def is_yielding(self, now: float) -> bool:
        """Returns whether a live run ended recently enough for the batch to hold back."""
        return now - self._live_at < LIVE_FOR_SECONDS

    def note_live_run(self, seconds: float, now: float) -> None:
        """Records a live run's latency, as a baseline sample if no row was under way during it."""
        undisturbed = self._idle_since is not None and now - self._idle_since >= seconds
        (self._baseline if undisturbed else self._recent).append(seconds)
        self._live_at = now

    def note_sent(self) -> None:
        self._idle_since = None

    def window(self, under_way: int, now: float) -> int:
        """Returns how many rows may be under way now, which is 0 while the baseline is measured."""
        if not under_way and self._idle_since is None:
            self._idle_since = now
        if not self.is_yielding(now):
            return self._most
        if self._is_measuring_baseline(now):
            self._recent.clear()
            return 0
        baseline = median(self._baseline) if self._baseline else None
        if now - self._adjusted_at >= max(1, 2 * (baseline or 0)):
            self._adjusted_at = now
            self._adjust(baseline, now)
            self._recent.clear()
        return int(self._window)

    def _is_measuring_baseline(self, now: float) -> bool:
        if (
            len(self._baseline) >= _ENOUGH_SAMPLES
            or now - self._measured_at < BASELINE_EVERY_SECONDS
        ):
            self._measuring_since = None
            return False
        if self._idle_since is not None and self._measuring_since is None:
            self._measuring_since = now
        if self._measuring_since is not None and now - self._measuring_since > BASELINE_SECONDS:
            self._measured_at = now
        return True

    def _adjust(self, baseline: float | None, now: float) -> None:
        if baseline is None or not self._recent:
            # With no latencies to compare, the window grows only until model calls would queue.
            self._window = max(self._window, min(self._window * self._growth, self._safe))
        elif median(self._recent) <= baseline * TOLERATED_SLOWDOWN:
            self._window = min(self._window * self._growth, self._most)
        elif self._window > FEWEST_ROWS:
            self._window, self._growth = max(self._window * 0.7, FEWEST_ROWS), 1.1
        elif now - self._measured_at > BASELINE_EVERY_SECONDS:
            self._baseline.clear()  # so few rows can't be the cause, so measure a new baseline
