"""The one retry layer. It tells an outage, which is waited out, from a run's own fault."""

import asyncio
import time
from dataclasses import dataclass

from agents_stream.core.errors import Fault, ModelError, RunBlocked, RunError, SetupError
from agents_stream.core.log import log
from agents_stream.core.spans import Span
from agents_stream.models.chat import Message, Provider, Reply, Request
from agents_stream.models.limiter import Limiter, Outage, Pace, backoff
from agents_stream.models.quirks import FIXES
from agents_stream.models.settings import ModelSettings

PROBE = Request("", [Message("user", "Reply with the word OK.")])
_OUTAGES = {Fault.THROTTLED, Fault.QUOTA, Fault.CREDENTIALS, Fault.NOT_FOUND, Fault.UNREACHABLE}
_UNCLEAR = {Fault.SERVER, Fault.TIMEOUT, Fault.FORBIDDEN}
# From a model that has never answered, these faults mean a wrong setting, after so many seconds.
_MISCONFIGURED = {
    Fault.CREDENTIALS: 0,
    Fault.FORBIDDEN: 0,
    Fault.NOT_FOUND: 0,
    Fault.UNREACHABLE: 6,
}
# While calls fail and then succeed, a string of failures says less about any one of them.
_FLAKY_SECONDS = 60
_FLAKY_PATIENCE = 4


@dataclass(slots=True)
class Meter:
    """Of the calls that a model has answered in this process."""

    calls: int = 0
    tokens: int = 0
    seconds: float = 0


class Model:
    def __init__(self, name: str, settings: ModelSettings, provider: Provider) -> None:
        self.name = name
        self.settings = settings
        self.provider = provider
        self.limiter = Limiter(settings.concurrency)
        self.fallback: Model | None = None
        self.has_answered = False
        self.meter = Meter()
        self._requests = Pace(settings.requests_per_minute)
        self._tokens = Pace(settings.tokens_per_minute)
        self._newest_success_began = self._flaky_until = 0.0
        self._probing = asyncio.Lock()
        self._warned_of_cut = False

    @property
    def outage(self) -> Outage | None:
        """Why calls are waiting, if neither this model nor a fallback is taking them."""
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
        attempts = strikes = 0
        while await self.limiter.enter(patient=self.fallback is None):
            attempts += 1
            span.attributes["agents_stream.attempts"] = attempts
            try:
                reply = await self._attempt(request, estimate)
            except ModelError as error:
                if error.fault in _UNCLEAR and await self._others_succeed(error, strikes):
                    strikes += 1
                self._raise_if_final(error, strikes)
                continue
            if strikes:
                self._flaky_until = time.monotonic() + _FLAKY_SECONDS
            self._notice_cut_prompt(reply, estimate, span)
            if price := self.settings.price:
                reply.usage.cost = price.of(reply.usage)
            return reply
        assert self.fallback
        span.attributes["agents_stream.fallback"] = self.fallback.name
        return await self.fallback.complete(request, span)

    @property
    def seems_misconfigured(self) -> bool:
        return bool(self.outage and self.outage.fault in _MISCONFIGURED and not self.has_answered)

    def raise_if_misconfigured(self) -> None:
        """For commands with a person in front of them, who would rather mend it than wait."""
        outage = self.outage
        if (
            outage
            and self.seems_misconfigured
            and time.monotonic() - outage.since >= _MISCONFIGURED[outage.fault]
        ):
            raise SetupError(outage.reason)

    def explain(self, error: ModelError) -> str:
        return f"Model '{self.name}': {error}. {FIXES.get(error.fault, '')}".strip()

    async def _attempt(self, request: Request, estimate: int) -> Reply:
        began = time.monotonic()
        try:
            await self._requests.spend(1)
            await self._tokens.spend(estimate)
            while self.limiter.paused:  # a refusal came while this call held its turn
                await asyncio.sleep(0.05)
            began = time.monotonic()
            reply = await self.provider.complete(request)
        except ModelError as error:
            if error.fault in _OUTAGES or (error.fault in _UNCLEAR and error.retry_after):
                self._pause(began, error)
            elif error.fault not in _UNCLEAR:
                self._note_answer(began)
            raise
        finally:
            self.limiter.leave()
        if spent := reply.usage.input_tokens + reply.usage.output_tokens:
            self._tokens.correct(spent - estimate)
        self.meter.calls += 1
        self.meter.tokens += spent
        self.meter.seconds += time.monotonic() - began
        self._note_answer(began)
        return reply

    async def _others_succeed(self, error: ModelError, strikes: int) -> bool:
        """Whether the model works for other calls. With none to go by, a tiny one is made."""
        failed_at = time.monotonic()
        in_outage = self.limiter.outage is not None
        if not in_outage:
            await asyncio.sleep(backoff(strikes + 1, longest=2))
        async with self._probing:
            if self._newest_success_began < failed_at and not self.limiter.paused:
                await self._probe()
        # A failure just before an outage ended is the outage's, not the run's.
        return not in_outage and not self.limiter.outage and self._newest_success_began >= failed_at

    async def _probe(self) -> None:
        began = time.monotonic()
        try:
            await self.provider.complete(PROBE)
        except ModelError as error:
            if error.fault in _OUTAGES | _UNCLEAR:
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
        patience = _FLAKY_PATIENCE if time.monotonic() < self._flaky_until else 1
        if error.fault in _UNCLEAR and strikes >= self.settings.max_attempts * patience:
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
        self.has_answered = True
        self._newest_success_began = max(self._newest_success_began, began)
        self.limiter.succeeded(began)
        if before and not self.limiter.outage:
            seconds = round(time.monotonic() - before.since, 1)
            log.info("model resumed", model=self.name, paused_seconds=seconds)

    def _notice_cut_prompt(self, reply: Reply, estimate: int, span: Span) -> None:
        counted = reply.usage.input_tokens
        if not (counted and estimate > 1000 and counted < estimate / 2):
            return
        warning = (
            f"Model '{self.name}' counted {counted:,} prompt tokens where about {estimate:,} were "
            "sent, so its server may have cut the prompt. Raise the server's context length, or "
            "set `max_input_tokens` to fail such runs."
        )
        span.attributes["agents_stream.warning"] = warning
        if not self._warned_of_cut:
            self._warned_of_cut = True
            log.warning("prompt may have been truncated", model=self.name, reason=warning)
