"""How many of a batch's rows may be under way, so that live events hardly notice them.

Rows and live events share topics, workers and models, and any of those may be what is scarce. So
the batch goes by the effect: it watches how long live runs take, and backs off when they slow down.
"""

from collections import deque
from statistics import median

# Rows are sent only this far ahead, so an abandoned batch leaves little behind to pay for.
ROWS_AHEAD = 5000
FEWEST_ROWS = 8
TOLERATED_SLOWDOWN = 1.5
LIVE_FOR_SECONDS = 600
# To learn how long live runs usually take, the batch stands still: at most this long, this seldom.
LISTEN_SECONDS = 5
LISTEN_EVERY_SECONDS = 60
_ENOUGH_SAMPLES = 5


class Pace:
    """Times are by one monotonic clock."""

    def __init__(self, calls: int, now: float) -> None:
        """`calls`: how many the flow's models take at once."""
        self._most = ROWS_AHEAD + 2 * calls
        self._safe = max(calls, FEWEST_ROWS)
        self._window = float(FEWEST_ROWS)
        self._growth = 1.5
        self._usual: deque[float] = deque(maxlen=25)
        self._lately: list[float] = []
        self._live_at = self._listened_at = -float("inf")
        self._judged_at = now
        self._idle_since: float | None = -float("inf")
        self._listening_since: float | None = None

    def is_yielding(self, now: float) -> bool:
        return now - self._live_at < LIVE_FOR_SECONDS

    def note_live_run(self, seconds: float, now: float) -> None:
        undisturbed = self._idle_since is not None and now - self._idle_since >= seconds
        (self._usual if undisturbed else self._lately).append(seconds)
        self._live_at = now

    def note_sent(self) -> None:
        self._idle_since = None

    def window(self, under_way: int, now: float) -> int:
        if not under_way and self._idle_since is None:
            self._idle_since = now
        if not self.is_yielding(now):
            return self._most
        if self._is_listening(now):
            self._lately.clear()
            return 0
        usual = median(self._usual) if self._usual else None
        if now - self._judged_at >= max(1, 2 * (usual or 0)):
            self._judged_at = now
            self._adjust(usual, now)
            self._lately.clear()
        return int(self._window)

    def _is_listening(self, now: float) -> bool:
        if len(self._usual) >= _ENOUGH_SAMPLES or now - self._listened_at < LISTEN_EVERY_SECONDS:
            self._listening_since = None
            return False
        if self._idle_since is not None and self._listening_since is None:
            self._listening_since = now
        if self._listening_since is not None and now - self._listening_since > LISTEN_SECONDS:
            self._listened_at = now
        return True

    def _adjust(self, usual: float | None, now: float) -> None:
        if usual is None or not self._lately:
            # With nothing to go by, it grows only as far as no call would have to queue.
            self._window = max(self._window, min(self._window * self._growth, self._safe))
        elif median(self._lately) <= usual * TOLERATED_SLOWDOWN:
            self._window = min(self._window * self._growth, self._most)
        elif self._window > FEWEST_ROWS:
            self._window, self._growth = max(self._window * 0.7, FEWEST_ROWS), 1.1
        elif now - self._listened_at > LISTEN_EVERY_SECONDS:
            self._usual.clear()  # so few rows are hardly the cause: the model may have slowed down
