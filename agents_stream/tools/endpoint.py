"""Retries tool calls. It waits out a server's outage, but fails a call that is itself at fault.

A call gets a strike each time that it fails while other calls succeed.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from agents_stream.core.errors import Fault, ServerError, ToolError, UnknownOutcome
from agents_stream.core.jsonio import Json
from agents_stream.core.log import log
from agents_stream.models.call_history import CallHistory
from agents_stream.models.limiter import Limiter, Outage, backoff
from agents_stream.steps.gate import current_gate
from agents_stream.steps.spans import Span
from agents_stream.steps.step import Step
from agents_stream.tools.action import DEFAULT_TIMEOUT, call_has_effects
from agents_stream.tools.base import ServerTool
from agents_stream.tools.server import Liveness, Probe, Server

# More calls than this, failing with no success between them, look like an outage of the endpoint.
FEW_CALLS = 10
# This many also look like an outage, if all began after the last success.
CALLS_IN_A_ROW = 3
SHORT_RETRY_SECONDS = 30
_CLEAR_OUTAGES = {Fault.THROTTLED, Fault.UNREACHABLE}
_FIXES = {
    Fault.UNREACHABLE: "Check its address, and that the server is running.",
    Fault.THROTTLED: "It is throttling us; a lower `max_in_flight` may avoid that.",
    Fault.TIMEOUT: "Raise the tool's `timeout` if calls take that long.",
}


class Phase(Enum):
    AUTHORIZING = auto()
    CONNECTING = auto()
    SENT = auto()


@dataclass(slots=True)
class Attempt:
    """One try at a call. The sender updates its `phase` as it goes."""

    phase: Phase = Phase.SENT
    """How far it got. Before SENT the call has not run, so it can't have caused a failure."""
    began: float = 0
    span: Span | None = None
    """The call's, which counts the attempt and keeps its failure."""
    number: int = 0

    def begin(self) -> None:
        self.began = time.monotonic()
        if self.span:
            self.number = self.span.begin_attempt()

    def note_failure(self, error: ServerError, pause: float = 0) -> None:
        # Not the response's text, which the tool's guardrails have not seen.
        if self.span:
            self.span.note_failure(self.number, error.fault, error.summary, pause=pause)


Send: TypeAlias = Callable[[Attempt], Awaitable[Json]]
"""Makes one attempt, the same each time. Raises ServerError, or ToolError for a final answer."""


@dataclass(eq=False, slots=True)
class _Failures:
    """The failures of one call so far."""

    began: float = field(default_factory=time.monotonic)
    count: int = 0
    strikes: int = 0
    may_have_run: bool = False
    last_at: float | None = None
    """The time of the last failure that may have been the call's own fault."""
    while_up: int = 0
    """The number of failures after which the server was not found to be down."""
    seconds_while_up: float = 0
    counted_until: float | None = None
    """How far `seconds_while_up` has counted. An outage unsets it, so its time is left out."""
    is_excused: bool = False
    """Whether its last failure looked like the server's fault."""
    seconds_excused: float = 0
    """The part of `seconds_while_up` in which its failures looked so."""


class FixedLimits(NamedTuple):
    """In place of a `ServerTool`'s keys, for a tool that only looks something up on a server."""

    timeout: float | None
    max_in_flight: int | None = None
    max_attempts: int = 5
    retry_for: float = 900
    idempotent: bool = True


class Endpoint:
    """Sends and retries one action's calls. A 5xx pauses only these, unless the server is down."""

    def __init__(
        self,
        tool: ServerTool | FixedLimits,
        name: str,
        server: Server,
        probe: Probe,
        *,
        has_key: bool = True,
    ) -> None:
        if tool.max_in_flight:
            server.limit_to(tool.max_in_flight)
        self.name = name
        self.server = server
        self._tool = tool
        self._timeout = tool.timeout or DEFAULT_TIMEOUT
        self._probe = probe
        self._may_repeat = has_key or bool(tool.idempotent)
        self._limiter: Limiter | None = None
        self._evidence = CallHistory()
        self._unexplained: set[_Failures] = set()
        """Calls that have failed since the last answer, and have no strike."""
        self._calls = 0
        self._outage: Outage | None = None

    @property
    def limiter(self) -> Limiter:
        """The action's limiter. It is made on first use, once all tools have set the cap."""
        if not self._limiter:
            self._limiter = Limiter(int(self.server.cap.limit))
        return self._limiter

    @property
    def outage(self) -> Outage | None:
        """Why calls are waiting, if any are."""
        return (self._outage or self.server.limiter.outage) if self._calls else None

    def raise_if_misconfigured(self) -> None:
        """Raises SetupError if an outage looks like a wrong setting. For interactive commands."""
        self.server.evidence.raise_if_misconfigured(self.outage)

    async def call(self, step: Step, send: Send, span: Span | None = None) -> Json:
        """Returns the result of `send`, however long an outage lasts.

        Raises ToolError, which is an UnknownOutcome if any attempt may have run.
        """
        if not step.waits_out_outages:
            return await self._call_once(step, send, span)
        step.resources[Endpoints].note_use(step.node, self)
        failures = _Failures()
        self._calls += 1
        try:
            while True:
                attempt = Attempt(span=span)
                try:
                    return await self._attempt(step, send, attempt, failures)
                except ServerError as error:
                    step.held_up += failures.count == 0
                    failures.count += 1
                    failures.may_have_run |= not _is_clear_outage(attempt, error)
                    await self._after_failure(attempt, error, failures)
        except ToolError as error:
            # Refusing a repeat, as with a 409, doesn't show whether the unanswered attempt ran.
            if failures.may_have_run:
                raise UnknownOutcome(error.message) from None
            raise
        finally:
            step.held_up -= failures.count > 0
            self._unexplained.discard(failures)
            self._calls -= 1
            if not self._calls:
                self._end_outage()

    async def _call_once(self, step: Step, send: Send, span: Span | None) -> Json:
        """Makes one attempt, for a node with `on_error`. It ignores pauses and causes none.

        While it queues, its timeout restarts whenever the server answers another call.
        """
        server, attempt, gate = self.server, Attempt(span=span), current_gate.get()
        await gate.wait()
        queued_at = time.monotonic()

        def seconds_left() -> float:
            return max(queued_at, server.evidence.answered_at) + self._timeout - time.monotonic()

        step.held_up += 1
        try:
            while (left := seconds_left()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await server.cap.enter()
                    break
            else:
                raise self._timed_out(attempt)
        finally:
            step.held_up -= 1
        if gate.is_closed:
            server.cap.leave()
            return await self._call_once(step, send, span)
        try:
            return await self._send(send, attempt, seconds_left())
        except ServerError as error:
            attempt.note_failure(error)
            if _is_clear_outage(attempt, error):
                raise
            raise UnknownOutcome(error.message) from None
        finally:
            server.cap.leave()

    async def _attempt(self, step: Step, send: Send, attempt: Attempt, failures: _Failures) -> Json:
        limiters = (self.limiter, self.server.limiter, self.server.cap)
        step.held_up += 1
        try:
            # In an outage, new calls go first: they test the server better than a call that failed.
            while not await _enter_all(limiters, ahead=not failures.count):
                await _wait_for_gate(failures)
        finally:
            step.held_up -= 1
        try:
            result = await self._send(send, attempt, self._timeout)
        except ServerError as error:
            # Pause before releasing the limiters, or the next call would start.
            self._pause_if_outage(attempt, error, failures)
            attempt.note_failure(error, max(each.pause.seconds_left for each in limiters))
            raise
        else:
            if failures.strikes:
                self._evidence.note_flaky()
            return result
        finally:
            for limiter in limiters:
                limiter.leave()

    async def _send(self, send: Send, attempt: Attempt, seconds: float) -> Json:
        attempt.begin()
        try:
            with current_gate.get().effect() if call_has_effects.get() else nullcontext():
                async with asyncio.timeout(seconds):
                    result = await send(attempt)
        except TimeoutError:
            raise self._timed_out(attempt) from None
        except ToolError as error:
            if not isinstance(error, ServerError):
                self._note_answer(attempt.began)
            raise
        self._evidence.note_answer(attempt.began)
        self._note_answer(attempt.began)
        return result

    def _timed_out(self, attempt: Attempt) -> ServerError:
        who = "its token endpoint" if attempt.phase is Phase.AUTHORIZING else self.server.name
        return ServerError(
            Fault.TIMEOUT if attempt.phase is Phase.SENT else Fault.UNREACHABLE,
            f"'{self.name}' ran past its `timeout` of {self._timeout:g} s.",
            f"{who} gave no answer in {self._timeout:g} s",
        )

    def _pause_if_outage(self, attempt: Attempt, error: ServerError, failures: _Failures) -> None:
        is_clear = _is_clear_outage(attempt, error)
        if not is_clear:
            if failures.last_at and self._evidence.answered_since(failures.last_at):
                failures.strikes += 1
            failures.last_at = time.monotonic()
            if not failures.strikes:
                self._unexplained.add(failures)
        is_asked = is_clear or bool(error.retry_after)
        if is_asked and attempt.phase is not Phase.AUTHORIZING:
            self.server.pause(attempt.began, error)
        if is_asked or (not failures.strikes and len(self._unexplained) > FEW_CALLS):
            self.limiter.refused(attempt.began, error, error.summary)
            self._report(error)

    async def _after_failure(
        self, attempt: Attempt, error: ServerError, failures: _Failures
    ) -> None:
        """Returns when the call may queue again. Raises ToolError if it is not to be repeated."""
        if attempt.phase is Phase.SENT and not self._may_repeat:
            raise ToolError(
                f"{_sentence(error.message)} It may have run, so it was not repeated. Set "
                "`idempotent: true` if a repeat does no harm."
            )
        if _is_clear_outage(attempt, error):
            failures.counted_until = None
            return
        if self._evidence.blames_call(failures.strikes, self._tool.max_attempts):
            raise _blame_call(error, f"{failures.strikes} times while other calls succeeded")
        # One quick failure is most often a blip, and not worth a probe.
        if failures.count > 1 or error.fault is Fault.TIMEOUT:
            await _wait_for_gate(failures)
            failed_at = time.monotonic()
            liveness = await self.server.liveness(failed_at, self._probe)
            if liveness is Liveness.DOWN or not failures.strikes:
                self._report(error)
            if liveness is Liveness.DOWN:
                failures.counted_until = None
                return
            failures.while_up += 1
            failures.seconds_while_up += failed_at - (failures.counted_until or attempt.began)
            failures.counted_until, lasted = failed_at, failures.seconds_while_up
            is_suspect = self._is_suspect(error, failures, liveness)
            # An outage's last failure comes as others succeed again, so that one is excused too.
            if failures.is_excused or not is_suspect:
                failures.seconds_excused = lasted
            failures.is_excused = not is_suspect
            is_overdue = lasted - failures.seconds_excused >= SHORT_RETRY_SECONDS
            # The first may have been the last failure of an outage.
            if failures.while_up > 1 and (is_overdue or lasted >= self._tool.retry_for):
                raise _blame_call(error, f"for {lasted:.0f} s with no sign that the server is down")
        await asyncio.sleep(backoff(failures.count, longest=2 if failures.strikes else 5))

    def _is_suspect(self, error: ServerError, failures: _Failures, liveness: Liveness) -> bool:
        """Whether the call seems to be at fault, so that it is retried only briefly.

        A gateway answers probes while the service behind it is down, so a probe proves little.
        """
        if failures.strikes:
            return not self._evidence.is_flaky
        in_a_row = sum(each.began > self._evidence.answered_at for each in self._unexplained)
        return (
            liveness is Liveness.UP
            and error.fault is not Fault.UNAVAILABLE
            and len(self._unexplained) <= FEW_CALLS
            and in_a_row < CALLS_IN_A_ROW
        )

    def _report(self, error: ServerError) -> None:
        before = self._outage
        reason = f"Tool '{self.name}': {error.summary}. {_FIXES.get(error.fault, '')}".strip()
        if before and before.fault is error.fault:
            return
        self._outage = Outage(error.fault, reason, before.since if before else time.monotonic())
        log.warning("tool paused", tool=self.name, fault=str(error.fault), reason=reason)

    def _note_answer(self, began: float) -> None:
        self.server.note_answer(began)
        self.limiter.succeeded(began)
        if self.limiter.outage:  # the call began before the last refusal
            return
        self._unexplained.clear()
        if self._outage and began > self._outage.since:
            self._end_outage()

    def _end_outage(self) -> None:
        if self._outage:
            seconds = round(time.monotonic() - self._outage.since, 1)
            log.info("tool resumed", tool=self.name, paused_seconds=seconds)
            self._outage = None


class Endpoints:
    """The endpoints that each of a flow's nodes has called, so that outages can be reported."""

    def __init__(self) -> None:
        # Tuples, since the thread that serves `/healthz` reads them.
        self._by_node: dict[str, tuple[Endpoint, ...]] = {}

    def note_use(self, node: str, endpoint: Endpoint) -> None:
        if endpoint not in (known := self.of(node)):
            self._by_node[node] = (*known, endpoint)

    def of(self, node: str) -> tuple[Endpoint, ...]:
        return self._by_node.get(node, ())


async def _enter_all(limiters: Sequence[Limiter], *, ahead: bool) -> bool:
    """Acquires every limiter, or none if the step's gate is closed.

    It starts over if one was paused while the call queued at the next.
    """
    gate = current_gate.get()
    while not gate.is_closed:
        entered = []
        try:
            for limiter in limiters:
                await limiter.enter(ahead=ahead)
                entered.append(limiter)
            if not (gate.is_closed or any(limiter.paused for limiter in limiters)):
                entered.clear()
                return True
        finally:
            for limiter in entered:
                limiter.leave()
    return False


async def _wait_for_gate(failures: _Failures) -> None:
    """An operator's pause doesn't count towards `retry_for`."""
    if (gate := current_gate.get()).is_closed:
        await gate.wait()
        failures.counted_until = time.monotonic()


def _is_clear_outage(attempt: Attempt, error: ServerError) -> bool:
    """Whether the call can't be the cause: it was not sent, or it was throttled."""
    return attempt.phase is not Phase.SENT or error.fault in _CLEAR_OUTAGES


def _blame_call(error: ServerError, how_often: str) -> ToolError:
    verdict = f"That happened {how_often}, so the cause is likely in this call."
    return ToolError(f"{_sentence(error.message)} {verdict}")


def _sentence(text: str) -> str:
    return f"{text.rstrip('.')}."
