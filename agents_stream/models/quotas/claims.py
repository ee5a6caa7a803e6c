"""Claims on a quota, and the schedule that their order in its log gives them. It does no I/O.

Every member reads the same claims with the same timestamps, so all work out the same schedule.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data

MEMBER_SECONDS = 60
"""A member's limits count for this long after its last claim."""
ACTIVE_SECONDS = 20
"""A member is active for this long after it last asked for calls."""
ROUND_SECONDS = 2.0
"""How much of the quota the busy members claim between them, before the first claims again."""
SLACK_SECONDS = 1.0
"""How far the use of one limit may lag that of the other, and still be made up for."""


@dataclass(frozen=True, slots=True)
class Amount:
    """One number for requests and one for tokens: counts, limits a minute, or seconds."""

    requests: float = 0
    tokens: float = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.requests + other.requests, self.tokens + other.tokens)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.requests - other.requests, self.tokens - other.tokens)

    def __mul__(self, factor: float) -> "Amount":
        return Amount(self.requests * factor, self.tokens * factor)

    def each(self, choose: Callable[[float, float], float], other: "Amount") -> "Amount":
        return Amount(choose(self.requests, other.requests), choose(self.tokens, other.tokens))

    def seconds(self, limits: "Amount") -> "Amount":
        """The time that each limit takes to allow this amount."""
        return Amount(60 * self.requests / limits.requests, 60 * self.tokens / limits.tokens)

    @property
    def larger(self) -> float:
        return max(self.requests, self.tokens)


NOTHING = Amount()
UNLIMITED = Amount(math.inf, math.inf)


def limits_of(requests_per_minute: float | None, tokens_per_minute: float | None) -> Amount:
    return Amount(requests_per_minute or math.inf, tokens_per_minute or math.inf)


def lowest(limits: Iterable[Amount]) -> Amount:
    found = UNLIMITED
    for each in limits:
        found = found.each(min, each)
    return found


_Number = Annotated[float, Field(allow_inf_nan=False), OMIT_EMPTY]
_Count = Annotated[_Number, Field(ge=0)]
_Limit = Annotated[float | None, Field(gt=0, allow_inf_nan=False), OMIT_NONE]


class Claim(Data):
    """One member's request for its next calls. With no calls, it only states its limits."""

    v: Literal[1] = 1
    member: str
    """A random ID of the process."""
    number: int
    """Counts the member's claims."""
    requests_per_minute: _Limit = None
    tokens_per_minute: _Limit = None
    """A member that states neither limit is leaving."""
    requests: _Count = 0
    tokens: _Count = 0
    owed_tokens: _Number = 0
    """What earlier calls took beyond what was claimed for them. It may be negative."""
    seen_at: _Count = 0
    """The timestamp, in seconds, of the newest claim that the member had read."""
    backlog: _Count = 0
    """The seconds that were booked ahead at `seen_at`, for readers that lack the older claims."""

    @property
    def amount(self) -> Amount:
        return Amount(self.requests, self.tokens)

    @property
    def limits(self) -> Amount:
        return limits_of(self.requests_per_minute, self.tokens_per_minute)


class Schedule:
    """Gives out time in the order asked, so that neither limit is passed."""

    def __init__(self) -> None:
        self._free_at = Amount(-math.inf, -math.inf)

    @property
    def free_at(self) -> float:
        return self._free_at.larger

    def book(self, now: float, seconds: Amount) -> float:
        """Book these seconds of each limit, and return when they begin."""
        floor = self.free_at - SLACK_SECONDS if self.free_at >= now else now
        start = max(now, self.free_at)
        self._free_at = self._free_at.each(max, Amount(floor, floor)) + seconds
        return start

    def give_back(self, seconds: Amount) -> None:
        self._free_at -= seconds

    def move_to(self, moment: float) -> None:
        self._free_at = Amount(moment, moment)


class _Member(NamedTuple):
    limits: Amount
    seen_at: float
    asked_at: float = -math.inf
    booked_until: float = -math.inf


class ClaimLog:
    """What the claims read so far add up to. Its only clock is their timestamps."""

    def __init__(self) -> None:
        self.limits = UNLIMITED
        """The lowest that any member states."""
        self.members: dict[str, _Member] = {}
        self.timestamp = 0.0
        """That of the newest claim."""
        self._now = 0.0
        """Goes forward with the timestamps, but never back."""
        self._raised_at = -math.inf
        self._schedule = Schedule()

    @property
    def backlog(self) -> float:
        """The seconds that were booked ahead at the newest claim."""
        return max(self._schedule.free_at - self._now, 0)

    def active_besides(self, member: str) -> int:
        since = self._now - ACTIVE_SECONDS
        return sum(each.asked_at > since for name, each in self.members.items() if name != member)

    def busy_besides(self, member: str) -> int:
        """The number of other members whose latest turn has not ended."""
        others = (each for name, each in self.members.items() if name != member)
        return sum(each.booked_until > self._now for each in others)

    def add(self, claim: Claim, timestamp: float) -> float:
        """Take in the log's next claim. Returns the seconds from its timestamp until its turn."""
        now = self._now = self._now + max(timestamp - self.timestamp, 0)
        self.timestamp, schedule = timestamp, self._schedule
        self._note_limits(claim)
        age = max(timestamp - claim.seen_at, 0)
        # It allows for rounding, since a reader that has all the claims must learn nothing here.
        if claim.backlog - age > self.backlog + 0.001 and now - age > self._raised_at:
            schedule.move_to(now + claim.backlog - age)
        if claim.owed_tokens > 0:
            schedule.book(now, Amount(0, claim.owed_tokens).seconds(self.limits))
        if claim.amount == NOTHING:
            return 0
        tokens = max(claim.tokens + min(claim.owed_tokens, 0), 0)
        start = schedule.book(now, Amount(claim.requests, tokens).seconds(self.limits))
        if member := self.members.get(claim.member):
            self.members[claim.member] = member._replace(
                asked_at=now, booked_until=schedule.free_at
            )
        return start - now

    def _note_limits(self, claim: Claim) -> None:
        now, stated = self._now, claim.limits
        known = self.members.get(claim.member) or _Member(stated, now)
        self.members[claim.member] = known._replace(limits=stated, seen_at=now)
        self.members = {
            name: each
            for name, each in self.members.items()
            if each.limits != UNLIMITED and now - each.seen_at < MEMBER_SECONDS
        }
        if not self.members:
            return
        before, self.limits = self.limits, lowest({each.limits for each in self.members.values()})
        if self.limits.each(min, before) != self.limits:
            # Or a limit that was far too low would hold up calls long after it was mended.
            self._raised_at = now
            self._schedule.move_to(min(self._schedule.free_at, now + ROUND_SECONDS))
