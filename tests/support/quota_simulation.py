"""Members of a quota on a fake clock, with a log that answers late, or not at all."""

import heapq
import itertools
import math
import random
from bisect import bisect_left

from agents_stream.models.quotas.account import Account
from agents_stream.models.quotas.claims import UNLIMITED, limits_of


class Simulation:
    def __init__(self, seed, requests=None, tokens=None, latency=0.03):
        self.random = random.Random(seed)
        self.limits, self.latency = limits_of(requests, tokens), latency
        self.now = 0.0
        self.broker_ahead = 1e9
        self.log, self.members = [], []
        self.calls = []
        """When each began, its real tokens, its member, and how long it had waited."""
        self._events, self._order = [], itertools.count()

    def after(self, seconds, action):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action))

    def run(self, seconds):
        end = self.now + seconds
        while self._events and self._events[0][0] <= end:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = end

    def join(self, **options):
        self.members.append(member := Member(self, **options))
        return member

    def append(self, claim):
        self.log.append((claim, round(self.now + self.broker_ahead, 3)))
        for member in self.members:
            self.after(self.delay(), member.fetch)

    def delay(self):
        return self.random.uniform(0, self.latency)

    def minutes(self, since=0, tokens=False):
        """The least and the most that was used in any 60 s from `since` on."""
        times = [call[0] for call in self.calls]
        sums = [0, *itertools.accumulate(call[1] if tokens else 1 for call in self.calls)]
        starts = (tenth / 10 for tenth in range(int(since * 10), int((self.now - 60) * 10) + 1))
        used = [sums[bisect_left(times, at + 60)] - sums[bisect_left(times, at)] for at in starts]
        return min(used), max(used)


class Member:
    """Keeps `callers` calls waiting or under way. `size` gives a call's estimate and real tokens."""

    def __init__(self, simulation, callers=0, size=lambda: (100, 150), takes=0.2, limits=None):
        self.simulation, self.size, self.takes = simulation, size, takes
        self.account = Account(f"m{len(simulation.members)}")
        self.account.own_limits = limits or simulation.limits
        self.is_cut_off = self.is_frozen = False
        self._clock_ahead = simulation.random.uniform(0, 1e6)
        self._position = max(len(simulation.log) - 1000, 0)
        self._wake_at, self._numbers = math.inf, itertools.count()
        for _ in range(callers):
            self.call(again=True)
        self.update()

    @property
    def now(self):
        return self.simulation.now + self._clock_ahead

    def call(self, again=False):
        estimate, tokens = self.size()
        self.account.add((next(self._numbers), self.now, estimate, tokens, again), estimate)
        self.update()

    def trickle(self, per_minute):
        self.call()
        gap = self.simulation.random.expovariate(per_minute / 60)
        self.simulation.after(gap, lambda: self.trickle(per_minute))

    def kill(self):
        self.is_frozen = True
        self.simulation.members[self.simulation.members.index(self)] = _Gone

    def leave(self):
        self.account.own_limits = UNLIMITED
        self.simulation.append(self.account.claim(self.now))
        self.kill()

    def reconnect(self):
        self.is_cut_off, self._position = False, max(len(self.simulation.log) - 1000, 0)
        self.account.start_over()
        self.update()

    def thaw(self):
        self.is_frozen, self._wake_at = False, math.inf
        self.fetch()

    def fetch(self):
        if not (self.is_cut_off or self.is_frozen):
            for claim, timestamp in self.simulation.log[self._position :]:
                self.account.read(claim, timestamp, self.now)
            self._position = len(self.simulation.log)
            self.update()

    def update(self):
        simulation, account = self.simulation, self.account
        if self.is_frozen:
            return
        while admitted := account.admit(self.now):
            self._begin(*admitted)
        if account.claim_at(self.now) <= self.now:
            claim = account.claim(self.now)
            if not self.is_cut_off:
                simulation.after(simulation.delay(), lambda: simulation.append(claim))
        wake_at = min(account.claim_at(self.now), account.admit_at())
        if wake_at < self._wake_at or self._wake_at <= self.now:
            self._wake_at = wake_at
            if wake_at < math.inf:
                simulation.after(wake_at - self.now + 0.001, self.update)

    def _begin(self, call, charge):
        _, since, estimate, tokens, again = call
        self.simulation.calls.append((self.simulation.now, tokens, self, self.now - since))
        seconds = self.takes * self.simulation.random.uniform(0.5, 1.5)

        def end():
            self.account.settle(charge, estimate, tokens, seconds)
            self.call(again) if again else self.update()

        self.simulation.after(seconds, end)


class _Gone:
    @staticmethod
    def fetch():
        pass
