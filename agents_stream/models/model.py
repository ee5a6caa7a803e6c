"""The only retry layer for model calls.

It waits through an outage, and fails a run only for a fault in that run's own request.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from agents_stream.core.errors import Fault, ModelError, RunBlocked, RunError
from agents_stream.core.log import log
from agents_stream.core.tenants import current_tenant
from agents_stream.models.call_history import CallHistory
from agents_stream.models.chat import Message, Provider, Reply, Request, on_resend
from agents_stream.models.error_responses import ENTRA_FIXES, FIXES
from agents_stream.models.hangs import HangDetector
from agents_stream.models.limiter import Limiter, Outage, RateLimiter, backoff
from agents_stream.models.quotas.quota import Charge, Quota
from agents_stream.models.settings import ModelSettings
from agents_stream.models.truncation import count_is_too_low, fills_context, lengthened
from agents_stream.steps.gate import current_gate
from agents_stream.steps.spans import ATTEMPTS, Span

PROBE = Request("", [Message("user", "Reply with the word OK.")])
_OUTAGES = {Fault.THROTTLED, Fault.QUOTA, Fault.CREDENTIALS, Fault.NOT_FOUND, Fault.UNREACHABLE}
_AMBIGUOUS = {Fault.SERVER, Fault.TIMEOUT, Fault.FORBIDDEN}
_FALLBACK = "agents_stream.fallback"
_QUOTA_WAIT = "agents_stream.quota_wait_seconds"
_HUNG = ModelError(Fault.TIMEOUT, "It had given no answer, so it was sent again.")
_OVERTAKEN = "It had given no answer by the time that its fallback did."


@dataclass(slots=True)
class CallStats:
    """Totals of the calls that a model has answered in this process."""

    calls: int = 0
    tokens: int = 0
    seconds: float = 0


class Model:
    """A provider with retries, concurrency and rate limits, hang detection and a fallback.

    `twins` are the same model under other names, in other flows or in other versions, and this one
    joins them. They share their pauses, call history and hang detection. Each keeps its own limits,
    except that versions of one `flow` share those which they agree on. A `quota` takes the place
    of its own rate limits.
    """

    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        provider: Provider,
        twins: "list[Model] | None" = None,
        flow: str = "",
        quota: Quota | None = None,
    ) -> None:
        self.name = name
        self.settings = settings
        self.provider = provider
        self.fallback: Model | None = None
        self.quota = quota
        self.meter = CallStats()
        self._twins = twins = [] if twins is None else twins
        rates = (None, None) if quota else settings.rate_limits
        self._limits: Hashable = flow, name, settings.concurrency, rates
        self._has_rates = any(rates)
        twin = next(iter(twins), None)
        same = next((each for each in twins if each._limits == self._limits), None)
        self.limiter: Limiter = (
            same.limiter
            if same
            else Limiter(settings.concurrency, twin.limiter.pause if twin else None)
        )
        self._requests: RateLimiter = same._requests if same else RateLimiter(rates[0])
        self._tokens: RateLimiter = same._tokens if same else RateLimiter(rates[1])
        self._rate_turn: Limiter = same._rate_turn if same else Limiter(1)
        self._history: CallHistory = twin._history if twin else CallHistory()
        self._hangs: HangDetector = (
            twin._hangs
            if twin
            else HangDetector(
                name, 0, self.limiter.pause, lambda: twins[0].provider.complete(PROBE)
            )
        )
        twins.append(self)
        self._hangs.max_silence = max(self._hangs.max_silence, settings.max_silence)
        self._probing = asyncio.Lock()
        self._warned_of: set[str] = set()

    @property
    def has_answered(self) -> bool:
        return self._history.has_answered

    @property
    def degraded(self) -> str | None:
        """Why a fallback is taking the calls, if one is."""
        if self.fallback and (outage := self.limiter.outage) and not self.outage:
            return f"{outage.reason} Its fallback, '{self.fallback.name}', takes the calls."
        return None

    @property
    def outage(self) -> Outage | None:
        """Why calls are waiting, if neither this model nor a fallback is taking them."""
        if self.quota and (outage := self.quota.outage):
            return outage
        if self.fallback and not self.fallback.outage:
            return None
        return self.limiter.outage

    async def complete(self, request: Request, span: Span) -> Reply:
        """Return a reply, however long an outage lasts. Raises RunError."""
        estimate = request.estimate_tokens()
        if estimate > self.settings.max_input_tokens:
            raise RunError(
                "input_too_long",
                f"The conversation is about {estimate:,} tokens, and model '{self.name}' has "
                f"`max_input_tokens: {self.settings.max_input_tokens}`. Shorten it or raise that.",
            )
        if self.fallback:
            return await self._complete_or_fall_back(self.fallback, request, estimate, span)
        reply = await self._complete_here(request, estimate, span)
        assert reply
        return reply

    async def aclose(self) -> None:
        if self in self._twins:
            self._twins.remove(self)
        if not self._twins:
            await self._hangs.aclose()

    @property
    def is_busy(self) -> bool:
        """Whether one more call could hold up another."""
        if self.quota and self.quota.is_busy:
            return True
        return self.limiter.is_busy or self._requests.is_busy or self._tokens.is_busy

    @property
    def seems_misconfigured(self) -> bool:
        return self._history.blames_settings(self.outage)

    def raise_if_misconfigured(self) -> None:
        """Raise SetupError if the outage looks like a wrong setting.

        Interactive commands call this, since their user would rather fix the setting than wait.
        """
        self._history.raise_if_misconfigured(self.outage)

    def explain(self, error: ModelError) -> str:
        """Return the error as a message for users, with the model's name and a likely fix."""
        fixes = FIXES | ENTRA_FIXES if self.settings.auth == "entra" else FIXES
        return f"Model '{self.name}': {error}. {fixes.get(error.fault, '')}".strip()

    async def _complete_or_fall_back(
        self, fallback: "Model", request: Request, estimate: int, span: Span
    ) -> Reply:
        """Call this model, and the fallback if this one is in an outage or hangs.

        A call that hangs stays open while the fallback is asked, and the first answer is used.
        """
        handed_over = asyncio.Event()
        own = asyncio.create_task(self._complete_here(request, estimate, span, handed_over))
        backup: asyncio.Task[Reply] | None = None
        left_running = False
        try:
            ends: list[asyncio.Future[Any]] = [own, self._hangs.hang]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if own.done() and (reply := own.result()):
                return reply
            handed_over.set()
            span.attributes[_FALLBACK] = fallback.name
            latest = span.attributes.get(ATTEMPTS)
            backup = asyncio.create_task(fallback.complete(request, span))
            await asyncio.wait([own, backup], return_when=asyncio.FIRST_COMPLETED)
            if backup.done() and not backup.exception():
                if latest and all(each.number != latest for each in span.failed_attempts):
                    span.note_failure(latest, Fault.TIMEOUT, _OVERTAKEN, self.name)
                self._hangs.leave_running(own)
                left_running = True
            elif reply := await own:
                del span.attributes[_FALLBACK]
                return reply
            return await backup
        finally:
            if not left_running:
                own.cancel()
            if backup:
                backup.cancel()

    async def _complete_here(
        self, request: Request, estimate: int, span: Span, handed_over: asyncio.Event | None = None
    ) -> Reply | None:
        """Call this model with retries. Returns None if the fallback should take the call.

        Once `handed_over` is set, the fallback has the call, and a failure here is not retried.
        """
        strikes = 0
        while await self._enter():
            try:
                reply = await self._attempt(request, estimate, span)
            except ModelError as error:
                if handed_over and handed_over.is_set():
                    return None
                if error.fault is Fault.UNFINISHED or (
                    error.fault in _AMBIGUOUS and await self._others_succeed(error, strikes)
                ):
                    strikes += 1
                self._raise_if_final(error, strikes)
                continue
            if not reply:
                continue
            if strikes:
                self._history.note_flaky()
            if reply.warning:
                self._warn("model refuses a schema", reply.warning, span)
            await self._check_truncation(request, reply, span)
            if price := self.settings.price:
                reply.usage.cost = price.of(reply.usage)
            return reply
        return None

    async def _enter(self) -> bool:
        """A call that an operator has paused takes no slot, since other nodes may need it."""
        await current_gate.get().wait()
        return await self.limiter.enter(patient=self.fallback is None)

    def _send(
        self, request: Request, note_send: Callable[[ModelError], None] = lambda _: None
    ) -> Awaitable[Reply]:
        """`note_send` is called for each request, with why the one before it, if any, failed."""

        async def complete() -> Reply:
            note_send(_HUNG)  # only a call that hangs is begun twice
            before = on_resend.set(note_send)
            try:
                return await self.provider.complete(request)
            finally:
                on_resend.reset(before)

        # A probe could only queue behind a local model's call.
        return complete() if self.settings.provider == "local" else self._hangs.watch(complete)

    async def _spend_quota(self, estimate: int, span: Span) -> Charge | None:
        if not self.quota:
            return None
        charge, before = await self.quota.spend(estimate), span.attributes.get(_QUOTA_WAIT)
        waited = charge.waited_seconds + (before if isinstance(before, float) else 0)
        span.attributes[_QUOTA_WAIT] = round(waited, 3)
        return charge

    async def _attempt(self, request: Request, estimate: int, span: Span) -> Reply | None:
        """Make one attempt, and release the limiter's slot. Raises ModelError.

        Returns None if a pause began meanwhile. The call must then queue again, to join the
        ramp-up.
        """
        began, gate, number = time.monotonic(), current_gate.get(), 0

        def note_send(after: ModelError) -> None:
            nonlocal number
            if number:
                span.note_failure(number, after.fault, str(after), self.name)
            number = span.begin_attempt()

        try:
            if gate.is_closed:
                return None
            if self._has_rates:
                async with self._in_turn():
                    await self._requests.spend(1)
                    await self._tokens.spend(estimate)
            charge = await self._spend_quota(estimate, span)
            if self.limiter.paused or gate.is_closed:
                self._requests.correct(-1)
                self._tokens.correct(-estimate)
                if charge:
                    charge.refund()
                return None
            began = time.monotonic()
            reply = await self._send(request, note_send)
        except ModelError as error:
            if error.fault in _OUTAGES or (error.fault in _AMBIGUOUS and error.retry_after):
                self._pause(began, error)
            elif error.fault not in _AMBIGUOUS:
                self._note_answer(began)
            pause = self.limiter.pause.seconds_left
            span.note_failure(number, error.fault, self.explain(error), self.name, pause)
            raise
        finally:
            self.limiter.leave()
        if spent := reply.usage.input_tokens + reply.usage.output_tokens:
            self._tokens.correct(spent - estimate)
        if charge:
            charge.settle(spent)
        self.meter.calls += 1
        self.meter.tokens += spent
        self.meter.seconds += time.monotonic() - began
        self._note_answer(began)
        return reply

    @asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        """Let one tenant's call at a time wait for the rates, which serve callers as they come."""
        has_turn = current_tenant.get() is not None and await self._rate_turn.enter()
        try:
            yield
        finally:
            if has_turn:
                self._rate_turn.leave()

    async def _others_succeed(self, error: ModelError, strikes: int) -> bool:
        """Return whether the model works for other calls. If there are none, send it a probe."""
        failed_at = time.monotonic()
        in_outage = self.limiter.outage is not None
        if not in_outage:
            await asyncio.sleep(backoff(strikes + 1, longest=2))
        await current_gate.get().wait()
        async with self._probing:
            if not self._history.answered_since(failed_at) and not self.limiter.paused:
                await self._probe()
        # A failure just before an outage ended is the outage's, not the run's.
        in_outage = in_outage or self.limiter.outage is not None
        return not in_outage and self._history.answered_since(failed_at)

    async def _probe(self) -> None:
        began = time.monotonic()
        try:
            await self._send(PROBE)
        except ModelError as error:
            if error.fault in _OUTAGES | _AMBIGUOUS:
                self._pause(began, error)
                return
        self._note_answer(began)

    def _raise_if_final(self, error: ModelError, strikes: int) -> None:
        if error.fault is Fault.FILTERED:
            raise RunBlocked("content_filter", self.explain(error))
        if error.fault is Fault.TOO_LONG:
            raise RunError("input_too_long", self.explain(error))
        if error.fault is Fault.REJECTED:
            raise RunError("model_rejected", self.explain(error))
        if error.fault is Fault.UNFINISHED and strikes >= self.settings.max_attempts:
            raise RunError("model_error", self.explain(error))
        blamed = self._history.blames_call(strikes, self.settings.max_attempts)
        if error.fault in _AMBIGUOUS and blamed:
            raise RunError(
                "model_timeout" if error.fault is Fault.TIMEOUT else "model_error",
                f"{self.explain(error)} That happened {strikes} times while other calls "
                "succeeded, so the cause is likely in this run's request.",
            )

    def _pause(self, began: float, error: ModelError) -> None:
        before = self.limiter.outage
        self.limiter.refused(began, error, self.explain(error))
        if (now := self.limiter.outage) and (not before or before.fault is not now.fault):
            log.warning("model paused", model=self.name, fault=str(now.fault), reason=now.reason)

    def _note_answer(self, began: float) -> None:
        before = self.limiter.outage
        self._history.note_answer(began)
        self.limiter.succeeded(began)
        if before and not self.limiter.outage:
            seconds = round(time.monotonic() - before.since, 1)
            log.info("model resumed", model=self.name, paused_seconds=seconds)

    async def _check_truncation(self, request: Request, reply: Reply, span: Span) -> None:
        """Warn if the server seems to have truncated the prompt, or raise RunError if Ollama has.

        Some servers leave cached tokens out of their count, so only Ollama's count is proof.
        """
        is_short, counted = count_is_too_low(request, reply), reply.usage.input_tokens
        if not (is_short or fills_context(reply)):
            return
        count = f"counted {counted:,} prompt tokens for {len(request.text):,} characters"
        if reply.server != "ollama":
            if is_short or request.estimate_tokens() > counted:
                fix = "Raise its context length, or set `max_input_tokens` to fail such runs."
                warning = f"{count}, so its server may have cut the prompt. {fix}"
                self._warn("prompt may have been truncated", warning, span)
            return
        if not is_short:
            await current_gate.get().wait()
            with suppress(ModelError):
                longer = await self._send(lengthened(request))
                if longer.usage.input_tokens > counted:
                    return
        raise RunError(
            "input_too_long",
            f"Model '{self.name}' {count}: Ollama has cut the prompt. Shorten it, or raise "
            "OLLAMA_CONTEXT_LENGTH on the server.",
        )

    def _warn(self, event: str, warning: str, span: Span) -> None:
        """Put a warning on the call's span every time, and in the log the first time."""
        span.attributes["agents_stream.warning"] = reason = f"Model '{self.name}' {warning}"
        if event not in self._warned_of:
            self._warned_of.add(event)
            log.warning(event, model=self.name, reason=reason)
