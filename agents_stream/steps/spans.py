"""Spans, the timed parts of a step, and the W3C headers that link them to upstream's trace.

Attributes are named after OpenTelemetry's GenAI conventions.
"""

import re
import time
from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple

from agents_stream.core import clock
from agents_stream.core.data import Data, Omissible
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import describe
from agents_stream.steps.context import Origin
from agents_stream.steps.outcomes import Hold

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


class Span(Data):
    """A step's first span covers all of it. The others are its model and tool calls."""

    name: str
    span_id: Omissible = None
    """Set if a tool was given it in a `traceparent`. Other spans' IDs derive from their place."""
    started_at: datetime
    duration_ms: float = 0
    error: str | None = None
    attributes: dict[str, Json]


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
        self._span.duration_ms = round((time.perf_counter() - self._began) * 1000, 3)
        if isinstance(error, Exception) and not isinstance(error, Hold):
            self._span.error = getattr(error, "message", None) or describe(error)
