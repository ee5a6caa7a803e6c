"""One process's part in a quota: what it claims, and when its calls may begin. It does no I/O.

Every `now` comes from the process's own monotonic clock, which no other member sees.
"""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, NamedTuple, TypeVar

from agents_stream.models.quotas.claims import (
    ACTIVE_SECONDS,
    MEMBER_SECONDS,
    NOTHING,
    ROUND_SECONDS,
    UNLIMITED,
    Amount,
    Claim,
    ClaimLog,
    Schedule,
)

HEARTBEAT_SECONDS = MEMBER_SECONDS / 3
LEAD_SECONDS = 0.5
"""The next turn is claimed this long before the last is used up, to hide the round trip."""
RESERVE_SECONDS = 1.0
"""How much of the quota the active members may hold between them, for calls yet to come."""
STALE_SECONDS = 5.0
"""A claim that takes longer to come back gives no turn, since that may be long past."""
FIRST_REPLY_TOKENS = 1000
"""What a reply is taken to cost until one has come, if a second of the quota has that many."""
_TIMER_SLACK = 0.05
_RECENT_SECONDS = 10

Call = TypeVar("Call", bound=Hashable)


class _Turn(NamedTuple):
    start: float
    amount: Amount


class Account(Generic[Call]):
    """Holds the calls that wait, and the balance that the member's turns have given it."""

    def __init__(self, member: str) -> None:
        self.member = member
        self.own_limits = UNLIMITED
        self.log = ClaimLog()
        self.waiting: OrderedDict[Call, int] = OrderedDict()
        """Each call's estimated input tokens, in the order of their turns."""
        self.unanswered_since: float | None = None
        """When the first claim was made that has not come back."""
        self._waiting_tokens = 0
        self._tenants: dict[Call, str] = {}
        self._balance = NOTHING
        self._usable_until = -math.inf
        self._turn: _Turn | None = None
        self._pace = Schedule()
        self._sent: Claim | None = None
        self.claims = 0
        self._stated: Amount | None = None
        self._claimed_at = self._asked_at = self._read_at = -math.inf
        self._owed = 0.0
        self._recent, self._called_at = NOTHING, -math.inf
        """What was used lately, fading with age."""
        self._mean_extra: float | None = None
        """The tokens that calls take beyond their estimates, mostly for the reply."""
        self._extra = 0.0
        """The same as of the last claim, so that calls are charged what was claimed for them."""

    @property
    def limits(self) -> Amount:
        return self.own_limits.each(min, self.log.limits)

    def is_busy(self, now: float) -> bool:
        return bool(self.waiting) or now < max(self._pace.free_at, self._read_at + self.log.backlog)

    def add(self, call: Call, estimate: int, tenant: str | None = None) -> None:
        self.waiting[call] = estimate
        self._waiting_tokens += estimate
        if tenant:
            self._tenants[call] = tenant
            # Each tenant's first call, then each one's second, and so on.
            ranks = defaultdict[str | None, Iterator[int]](count)
            for each in sorted(self.waiting, key=lambda c: next(ranks[self._tenants.get(c)])):
                self.waiting.move_to_end(each)

    def remove(self, call: Call) -> None:
        self._waiting_tokens -= self.waiting.pop(call, 0)
        self._tenants.pop(call, None)

    def admit(self, now: float) -> tuple[Call, Amount] | None:
        """Take out the oldest call if it may begin, and return it with what it was charged."""
        self._update_balance(now)
        if self._pace.free_at > now or not self._covers_first_call():
            return None
        call, estimate = next(iter(self.waiting.items()))
        self.remove(call)
        charge = self._cost(estimate)
        self._balance = (self._balance - charge).each(max, NOTHING)
        self._pace.book(now - _TIMER_SLACK, charge.seconds(self.limits))
        self._recent, self._called_at = self._recent_use(now) + charge, now
        return call, charge

    def admit_at(self) -> float:
        """When to try `admit` again, if nothing else happens before."""
        turn_at = self._turn.start if self._turn else math.inf
        return min(turn_at, self._pace.free_at) if self._covers_first_call() else turn_at

    def refund(self, charge: Amount) -> None:
        """Take back the charge for a call that was not made."""
        self._balance += charge
        self._pace.give_back(charge.seconds(self.limits))

    def settle(self, charge: Amount, estimate: int, spent: int, seconds: float) -> None:
        """Count the tokens that a call really took, now that it has ended after `seconds`."""
        extra, mean = spent - estimate, self._mean_extra
        self._mean_extra = extra if mean is None else mean + (extra - mean) / 10
        charged = charge.tokens
        if seconds > ROUND_SECONDS:
            # A guess that was too high left time unused. To make that up now would pass the limit.
            charged = min(charged, max(spent, estimate + max(self._mean_extra, 0)))
        most_credit = max(charged, self.limits.tokens / 60 * RESERVE_SECONDS)
        self._owed = max(self._owed + spent - charged, min(self._owed, -most_credit))
        self._pace.give_back(Amount(0, max(charged - spent, 0)).seconds(self.limits))

    def claim_at(self, now: float) -> float:
        """When the next claim is due, if nothing else happens before."""
        if self._sent:
            return math.inf
        if self._stated != self.own_limits:
            return now
        # A small debt can wait for the next claim, but a large one must hold the others back.
        is_in_debt = self._seconds(Amount(0, self._owed)) > LEAD_SECONDS
        stating_at = self._claimed_at + (LEAD_SECONDS if is_in_debt else HEARTBEAT_SECONDS)
        return min(stating_at, self._asking_at(now))

    def claim(self, now: float) -> Claim:
        """Make the next claim, for the log. No other is due until `read` has had it back."""
        self._update_balance(now)
        if now - self._asked_at > ACTIVE_SECONDS:
            self._owed = max(self._owed, 0)
        wanted = NOTHING
        if self._stated == self.own_limits and self._asking_at(now) <= now:
            wanted, self._asked_at = self._wanted(now), now
        owed = max(self._owed, -wanted.tokens)
        self._owed -= owed
        self.claims += 1
        self._stated, self._claimed_at = self.own_limits, now
        if self.unanswered_since is None:
            self.unanswered_since = now
        limits = self.own_limits
        self._sent = Claim(
            member=self.member,
            number=self.claims,
            requests_per_minute=limits.requests if limits.requests < math.inf else None,
            tokens_per_minute=limits.tokens if limits.tokens < math.inf else None,
            requests=wanted.requests,
            tokens=wanted.tokens,
            owed_tokens=owed,
            seen_at=self.log.timestamp,
            backlog=self.log.backlog,
        )
        return self._sent

    def read(self, claim: Claim, timestamp: float, now: float) -> None:
        """Take in the log's next claim, whoever made it."""
        before, wait = self.log.limits, self.log.add(claim, timestamp)
        self._read_at = now
        if self.log.limits != before:  # what it holds was booked at another rate
            self._turn, self._balance = None, NOTHING
            self._pace.move_to(min(self._pace.free_at, now))
        if self._sent and (claim.member, claim.number) == (self.member, self._sent.number):
            self._sent = self.unanswered_since = None
            if claim.amount != NOTHING and now - self._claimed_at < STALE_SECONDS:
                # Counted from the reading, so a turn may begin late but never early.
                self._turn = _Turn(now + wait, claim.amount)

    def start_over(self) -> None:
        """Get ready to read the log anew. The next claim asks for nothing, in case it is lost."""
        if self._sent:
            self._owed += max(self._sent.owed_tokens, 0)
        self.log, self._sent, self._stated, self._turn = ClaimLog(), None, None, None

    def _update_balance(self, now: float) -> None:
        if now > self._usable_until:
            is_active = now - self._asked_at < ACTIVE_SECONDS
            kept = self.limits * (self._reserve_seconds() / 60) if is_active else NOTHING
            self._balance = self._balance.each(min, kept)
        if (turn := self._turn) and turn.start <= now:
            self._turn = None
            self._balance += turn.amount
            begins = max(turn.start, self._pace.free_at)
            self._usable_until = begins + self._seconds(self._balance) + LEAD_SECONDS
            self._update_balance(now)  # the process may have been stopped through its turn

    def _asking_at(self, now: float) -> float:
        if self._turn:
            return math.inf
        waiting = Amount(len(self.waiting), self._waiting_tokens + len(self.waiting) * self._extra)
        needed = waiting
        if self._called_at >= self._asked_at and now - self._called_at < ROUND_SECONDS:
            needed += self._reserve(now) * 0.5
        if self._covers(self._balance, needed):
            return math.inf
        covered = waiting.each(min, self._balance) if self._covers_first_call() else NOTHING
        return max(self._pace.free_at, now) + self._seconds(covered) - LEAD_SECONDS

    def _wanted(self, now: float) -> Amount:
        """The calls that the balance doesn't cover, up to a fair turn, and then a reserve."""
        guess = min(FIRST_REPLY_TOKENS, self.limits.tokens / 60)
        self._extra = guess if self._mean_extra is None else max(self._mean_extra, 0)
        longest = ROUND_SECONDS / (1 + self.log.busy_besides(self.member))
        left, wanted = self._balance, NOTHING
        for cost in map(self._cost, self.waiting.values()):
            if not wanted.requests and self._covers(left, cost):
                left -= cost
            elif wanted.requests and self._seconds(wanted + cost) > longest + 1e-6:
                return wanted
            else:
                wanted += cost
        return wanted + (self._reserve(now) - left.each(max, NOTHING)).each(max, NOTHING)

    def _reserve(self, now: float) -> Amount:
        """What to hold for calls yet to come: whole calls, and no more than were made lately."""
        recent = self._recent_use(now)
        if recent.requests < 2:
            return NOTHING
        mean = recent * (1 / recent.requests)
        fitting = self._reserve_seconds() / max(self._seconds(mean), 1e-9) + 1e-6
        calls = math.floor(min(recent.requests, fitting))
        return Amount(calls, mean.tokens * calls) if calls > 1 else NOTHING

    def _reserve_seconds(self) -> float:
        return RESERVE_SECONDS / (1 + self.log.active_besides(self.member))

    def _recent_use(self, now: float) -> Amount:
        return self._recent * math.exp((self._called_at - now) / _RECENT_SECONDS)

    def _covers_first_call(self) -> bool:
        first = next(iter(self.waiting.values()), None)
        return first is not None and self._covers(self._balance, self._cost(first))

    def _covers(self, balance: Amount, amount: Amount) -> bool:
        short = amount - balance
        return short.requests < 1e-6 and (short.tokens < 1e-3 or self.limits.tokens == math.inf)

    def _cost(self, estimate: int) -> Amount:
        return Amount(1, estimate + self._extra)

    def _seconds(self, amount: Amount) -> float:
        return amount.seconds(self.limits).larger
