"""What past calls to a model or a tool say about whose fault a failure is."""

import time

from agents_stream.core.errors import Fault, SetupError
from agents_stream.models.limiter import Outage

# From a server that has never answered, these faults mean a wrong setting, after so many seconds.
_MISCONFIGURED = {
    Fault.CREDENTIALS: 0,
    Fault.FORBIDDEN: 0,
    Fault.NOT_FOUND: 0,
    Fault.UNREACHABLE: 6,
}
# While calls fail and then succeed, a string of failures says less about any one of them.
_FLAKY_SECONDS = 60
_FLAKY_ATTEMPTS_FACTOR = 4


class CallHistory:
    """A call gets a strike when it fails while others succeed. Times are by `time.monotonic`."""

    def __init__(self) -> None:
        self.has_answered = False
        self.answered_at = 0.0
        self._newest_answer_began = self._flaky_until = 0.0

    def note_answer(self, began: float) -> None:
        self.has_answered, self.answered_at = True, time.monotonic()
        self._newest_answer_began = max(self._newest_answer_began, began)

    def answered_since(self, moment: float) -> bool:
        """Whether a call that began after `moment` has been answered."""
        return self._newest_answer_began >= moment

    def note_flaky(self) -> None:
        """A call has succeeded after a strike."""
        self._flaky_until = time.monotonic() + _FLAKY_SECONDS

    @property
    def is_flaky(self) -> bool:
        return time.monotonic() < self._flaky_until

    def blames_call(self, strikes: int, max_attempts: int) -> bool:
        return strikes >= max_attempts * (_FLAKY_ATTEMPTS_FACTOR if self.is_flaky else 1)

    def blames_settings(self, outage: Outage | None) -> bool:
        return bool(outage and outage.fault in _MISCONFIGURED and not self.has_answered)

    def raise_if_misconfigured(self, outage: Outage | None) -> None:
        if (
            outage
            and self.blames_settings(outage)
            and time.monotonic() - outage.since >= _MISCONFIGURED[outage.fault]
        ):
            raise SetupError(outage.reason)
