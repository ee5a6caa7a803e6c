"""Which reviewer is working on which escalation. Claims are kept in this studio's memory."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from agents_stream.studio.errors import Conflict

LEASE_SECONDS = 10


@dataclass(frozen=True)
class _Claim:
    holder: str
    by: str | None
    lapses_at: float


class Claims:
    """A holder, such as one open page, has at most one claim. It lapses unless it is renewed."""

    def __init__(self) -> None:
        self._claims: dict[str, _Claim] = {}
        # A reviewer's list may be a moment behind, and still offer these.
        self._decided: deque[str] = deque(maxlen=200)

    def names(self, but: str | None = None) -> dict[str, str | None]:
        """Each claimed escalation with its reviewer's name, but for the claim of one holder."""
        return {key: claim.by for key, claim in self._live(but).items()}

    def claim(
        self, holder: str, by: str | None, wanted: Sequence[str], *, take_over: bool = False
    ) -> str | None:
        """Give up the holder's claim for the first free escalation of `wanted`, and return that."""
        self.release(holder)
        for key in wanted:
            if key not in self._decided and (take_over or key not in self._claims):
                self._claims[key] = _Claim(holder, by, time.monotonic() + LEASE_SECONDS)
                return key
        return None

    def release(self, holder: str) -> None:
        self._claims = self._live(but=holder)

    def check(self, escalation_id: str, holder: str) -> None:
        """Raise Conflict if another holder has the escalation."""
        if claim := self._live(but=holder).get(escalation_id):
            raise Conflict(f"{claim.by or 'Someone else'} has claimed it. Take it over to decide.")

    def note_decided(self, escalation_id: str) -> None:
        self._claims.pop(escalation_id, None)
        self._decided.append(escalation_id)

    def _live(self, but: str | None) -> dict[str, _Claim]:
        now = time.monotonic()
        return {k: c for k, c in self._claims.items() if c.lapses_at > now and c.holder != but}
