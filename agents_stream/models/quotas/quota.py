"""A quota as the calls of one process wait for it, and the process's open quotas."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from agents_stream.core.errors import Fault
from agents_stream.core.log import log
from agents_stream.core.tenants import current_tenant
from agents_stream.models.limiter import Outage
from agents_stream.models.quotas.account import STALE_SECONDS, Account
from agents_stream.models.quotas.claims import Amount, Claim, lowest


class Quota:
    """Makes calls wait for their turn. `Quotas` carries its claims to the log, and back."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.account: Account[asyncio.Future[Amount]] = Account(uuid.uuid4().hex[:12])
        self.problem: str | None = None
        """Why its log can't be reached, if that is known."""
        self.waited_seconds = 0.0
        """Summed over the calls that have had their turn."""
        self.model_limits: list[Amount] = []
        """Those of each open model that names it."""
        self._claim_is_due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._warned_of: set[Amount] = set()

    @property
    def is_busy(self) -> bool:
        return self.account.is_busy(time.monotonic())

    @property
    def outage(self) -> Outage | None:
        """Why calls wait, if that is because claims don't come back."""
        since = self.account.unanswered_since
        if since is None or time.monotonic() - since < STALE_SECONDS or not self.account.waiting:
            return None
        cause = self.problem or "Kafka does not answer."
        return Outage(Fault.THROTTLED, f"Calls wait for quota '{self.name}'. {cause}", since)

    async def spend(self, estimate: int) -> "Charge":
        """Wait until a call with about this many input tokens may begin. It is safe to cancel."""
        began = time.monotonic()
        call: asyncio.Future[Amount] = asyncio.get_running_loop().create_future()
        self.account.add(call, estimate, current_tenant.get())
        self.update()
        try:
            amount = await call
        except asyncio.CancelledError:
            self.account.remove(call)
            if not call.cancelled():
                self.account.refund(call.result())
            self.update()
            raise
        self.waited_seconds += (waited := time.monotonic() - began)
        return Charge(self, amount, estimate, waited)

    async def next_claim(self) -> Claim:
        """Wait until a claim is due. It must be appended to the log, and come back to `read`."""
        while self.account.claim_at(now := time.monotonic()) > now:
            self._claim_is_due.clear()
            self.update()
            await self._claim_is_due.wait()
        return self.account.claim(now)

    def read(self, claim: Claim, timestamp: float) -> None:
        self.account.read(claim, timestamp, time.monotonic())
        self.update()

    def warn_if_limits_differ(self) -> None:
        stated = {*self.model_limits, *(each.limits for each in self.account.log.members.values())}
        if len(stated) > 1 and not stated <= self._warned_of:
            log.warning(
                "a quota has different limits, and the lowest count",
                quota=self.name,
                limits="; ".join(sorted(map(_in_words, stated))),
                fix="Give the same limits to every model that names it.",
            )
            self._warned_of |= stated

    def update(self) -> None:
        """Let the calls begin that may, and set a timer for what is due next."""
        account, now = self.account, time.monotonic()
        while admitted := account.admit(now):
            call, amount = admitted
            if call.cancelled():
                account.refund(amount)
            else:
                call.set_result(amount)
        if (claim_at := account.claim_at(now)) <= now:
            self._claim_is_due.set()
            claim_at = math.inf
        if self._timer:
            self._timer.cancel()
        if (wake_at := min(claim_at, account.admit_at())) < math.inf and self.model_limits:
            delay = max(wake_at - now, 0.001)
            self._timer = asyncio.get_running_loop().call_later(delay, self.update)


@dataclass(frozen=True)
class Charge:
    """What one call has taken from a quota."""

    quota: Quota
    amount: Amount
    estimate: int
    waited_seconds: float
    began: float = field(default_factory=time.monotonic)

    def refund(self) -> None:
        """Give it to the next call, since this one is not made."""
        self.quota.account.refund(self.amount)
        self.quota.update()

    def settle(self, spent: int) -> None:
        """Count the tokens that the call took, which are 0 if the server doesn't say."""
        seconds = time.monotonic() - self.began
        self.quota.account.settle(self.amount, self.estimate, spent or self.estimate, seconds)
        self.quota.update()


class Quotas:
    """The open quotas, each shared by the models that name it. Their logs are in memory."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[Quota, AsyncExitStack]] = {}
        self._changing = asyncio.Lock()

    @classmethod
    def in_process(cls) -> "Quotas":
        """Those of everything on this event loop that has no broker."""
        if (found := _in_process.get(loop := asyncio.get_running_loop())) is None:
            found = _in_process[loop] = cls()
        return found

    @asynccontextmanager
    async def join(self, name: str, limits: Amount) -> AsyncIterator[Quota]:
        """Count a model's limits for the length of the block. Raises SetupError."""
        async with self._changing:
            quota, stack = self._open.get(name) or (Quota(name), AsyncExitStack())
            quota.model_limits.append(limits)
            quota.account.own_limits = lowest(quota.model_limits)
            if name not in self._open:
                try:
                    await stack.enter_async_context(self._connect(quota))
                except BaseException:
                    quota.model_limits.clear()
                    quota.update()
                    raise
                self._open[name] = quota, stack
        try:
            quota.warn_if_limits_differ()
            quota.update()
            yield quota
        finally:
            quota.model_limits.remove(limits)
            quota.account.own_limits = lowest(quota.model_limits)
            quota.update()
            if not quota.model_limits:
                del self._open[name]
                await stack.aclose()

    @asynccontextmanager
    async def _connect(self, quota: Quota) -> AsyncIterator[None]:
        """Carry the quota's claims to its log and back, for the length of the block."""

        async def carry() -> None:
            while True:
                quota.read(await quota.next_claim(), time.monotonic())

        carrying = asyncio.create_task(carry())
        try:
            yield
        finally:
            carrying.cancel()
            await asyncio.wait([carrying])


_in_process: WeakKeyDictionary[asyncio.AbstractEventLoop, Quotas] = WeakKeyDictionary()


def _in_words(limits: Amount) -> str:
    rates = ("requests", limits.requests), ("tokens", limits.tokens)
    return ", ".join(f"{unit}_per_minute: {rate:.10g}" for unit, rate in rates if rate < math.inf)
