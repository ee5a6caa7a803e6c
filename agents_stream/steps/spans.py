"""Spans, the timed parts of a step, and the W3C headers that link them to upstream's trace.

Attributes are named after OpenTelemetry's GenAI conventions.
"""

import re
import time
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Annotated, NamedTuple

from agents_stream.core import clock
from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data, Omissible
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import describe
from agents_stream.steps.context import Origin
from agents_stream.steps.outcomes import Hold

ATTEMPTS = "agents_stream.attempts"
"""How many attempts a model or tool call has begun, those at a fallback included."""
TOOL_REQUEST = "agents_stream.tool.request"
"""What a tool made of its arguments and sent."""
RETRY_DELAY = "agents_stream.retry_delay_seconds"
# Of a call's failed attempts, the first and the last are kept, so that an outage swells no trace.
FIRST_FAILURES, LAST_FAILURES = 5, 15
# A longer text or value is shortened in a trace.
MAX_TEXT = 8000
MAX_VALUE_BYTES = 32 * 1024
MAX_TRACESTATE = 512
_TRACEPARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-[!-~]{0,200})?"
)
_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]{0,255}=(?:(?![,=])[ -~]){1,256}")
_MAX_MEMBERS = 32
_KNOWN_FLAGS = 0b11  # sampled, and random


class TraceParent(NamedTuple):
    trace_id: str
    span_id: str
    flags: int

    def __str__(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.flags & _KNOWN_FLAGS:02x}"


def parse_traceparent(header: str | None) -> TraceParent | None:
    """None if it is not valid. Only a version after 00 may have further fields."""
    found = _TRACEPARENT.fullmatch(header or "")
    if not found or (found[1] == "00" and found[5]):
        return None
    return TraceParent(found[2], found[3], int(found[4], 16))


def clean_tracestate(header: str) -> str | None:
    """Its valid members, as many from the left as fit the limits."""
    members = [each.strip(" \t") for each in header.split(",")]
    members = list(filter(_MEMBER.fullmatch, members))[:_MAX_MEMBERS]
    while len(",".join(members)) > MAX_TRACESTATE:
        members.pop()
    return ",".join(members) or None


def trace_headers(origin: Origin, span_id: str | None) -> dict[str, str]:
    """For work that the span starts. Empty if the run's event was part of no trace."""
    if not (span_id and (parent := parse_traceparent(origin.traceparent))):
        return {}
    state = {"tracestate": origin.tracestate} if origin.tracestate else {}
    return {"traceparent": str(parent._replace(span_id=span_id))} | state


class FailedAttempt(Data):
    """One attempt at a model or tool call that got an error, or no answer."""

    number: int
    """Counted from 1 over all of the call's attempts."""
    ended_at: datetime
    fault: str
    """Such as `throttled`, `server`, `timeout`, `credentials` or `unreachable`."""
    error: str
    model: Omissible = None
    """Its name in the flow."""
    pause_seconds: Annotated[float | None, OMIT_NONE] = None
    """How long calls to that model or server were then paused, if they were."""


class Span(Data):
    """A step's first span covers all of it. The others are its model and tool calls."""

    name: str
    span_id: Omissible = None
    """Set if a tool was given it in a `traceparent`. Other spans' IDs derive from their place."""
    started_at: datetime
    duration_ms: float = 0
    error: str | None = None
    attributes: dict[str, Json]
    failed_attempts: Annotated[tuple[FailedAttempt, ...], OMIT_EMPTY] = ()
    """The first 5 and the last 15."""

    @property
    def is_open(self) -> bool:
        return not self.duration_ms

    def begin_attempt(self) -> int:
        """Count an attempt, and return its number."""
        number: int = self.attributes.get(ATTEMPTS, 0) + 1
        self.attributes[ATTEMPTS] = number
        return number

    def note_failure(
        self, number: int, fault: str, error: str, model: str | None = None, pause: float = 0
    ) -> None:
        if not self.is_open:  # a call that hung may fail long after its step was traced
            return
        failure = FailedAttempt(
            number=number,
            ended_at=clock.now(),
            fault=fault,
            error=error,
            model=model,
            pause_seconds=round(pause, 3) if pause > 0 else None,
        )
        failures = (*self.failed_attempts, failure)
        self.failed_attempts = (
            failures[:FIRST_FAILURES] + failures[FIRST_FAILURES:][-LAST_FAILURES:]
        )


class Spans(list[Span]):
    """The spans of one step, in the order in which they began."""

    def record(self, name: str, attributes: dict[str, Json]) -> AbstractContextManager[Span]:
        """Add a span for a `with` block, which gives it its duration and any error."""
        self.append(span := Span(name=name, started_at=clock.now(), attributes=attributes))
        return _Recording(span)


class _Recording:
    __slots__ = ("_began", "_span")

    def __init__(self, span: Span) -> None:
        self._span = span
        self._began = time.perf_counter()

    def __enter__(self) -> Span:
        return self._span

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._span.duration_ms = max(round((time.perf_counter() - self._began) * 1000, 3), 0.001)
        if isinstance(error, Exception) and not isinstance(error, Hold):
            self._span.error = getattr(error, "message", None) or describe(error)
