"""Decides from earlier calls whether a failure is due to the call, the server or the settings."""

import time

from agents_stream.core.errors import Fault, SetupError
from agents_stream.models.limiter import Outage

# If a server has never answered, these faults mean a wrong setting once they last so many seconds.
_MISCONFIGURED = {
    Fault.CREDENTIALS: 0,
    Fault.FORBIDDEN: 0,
    Fault.NOT_FOUND: 0,
    Fault.UNREACHABLE: 6,
}
# A server is flaky for this long after a call has failed and then succeeded. Repeated failures
# then say less about the call, so it gets more attempts.
_FLAKY_SECONDS = 60
_FLAKY_ATTEMPTS_FACTOR = 4


class CallHistory:
    """What a model or a tool's server has answered so far. Times are by `time.monotonic`.

    A "strike" is a failure of one call while other calls succeed.
    """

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
        """Record that a call has succeeded after a strike."""
        self._flaky_until = time.monotonic() + _FLAKY_SECONDS

    @property
    def is_flaky(self) -> bool:
        return time.monotonic() < self._flaky_until

    def blames_call(self, strikes: int, max_attempts: int) -> bool:
        """Return whether a call has had enough strikes to fail its run."""
        return strikes >= max_attempts * (_FLAKY_ATTEMPTS_FACTOR if self.is_flaky else 1)

    def blames_settings(self, outage: Outage | None) -> bool:
        """Return whether the outage looks like a wrong URL, key or model name."""
        return bool(outage and outage.fault in _MISCONFIGURED and not self.has_answered)

    def raise_if_misconfigured(self, outage: Outage | None) -> None:
        """Raise SetupError if the outage looks like a wrong setting, and has lasted long enough."""
        if (
            outage
            and self.blames_settings(outage)
            and time.monotonic() - outage.since >= _MISCONFIGURED[outage.fault]
        ):
            raise SetupError(outage.reason)
