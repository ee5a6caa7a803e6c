"""Turns traces into OpenTelemetry spans.

A run joins the trace in its event's `traceparent`, or else starts a trace of its own.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import (
    Link,
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    TraceFlags,
    TraceState,
)

from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.records import Trace
from agents_stream.monitor.schema import microseconds
from agents_stream.monitor.views import Run
from agents_stream.steps.spans import FailedAttempt, Span, parse_traceparent

_SCOPE = InstrumentationScope("agents-stream")
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


def spans_of(trace: Trace, run: Run, resource: Resource) -> Iterator[ReadableSpan]:
    """Yield the step's span and those of its calls, and the run's span if this step ended the run.

    Span IDs are derived from the record, so a record that is sent again has the same ones.
    """
    caller = parse_traceparent(run.traceparent)
    trace_id = int(caller.trace_id, 16) if caller else _trace_id(run.run_id)
    state = TraceState.from_header([trace.tracestate]) if trace.tracestate else None

    def context(*within: Json, given: str | None = None) -> SpanContext:
        is_valid = given and re.fullmatch(r"[0-9a-f]{16}", given)
        span_id = int(given, 16) if given and is_valid else _span_id(run.run_id, *within)
        return SpanContext(trace_id, span_id, False, _SAMPLED, state)

    def convert(span: Span, own: SpanContext, parent: SpanContext | None) -> ReadableSpan:
        is_call = span.attributes.get("gen_ai.operation.name") == "chat"
        above = run.parent_run_id if parent is None else None
        return ReadableSpan(
            span.name,
            own,
            parent,
            resource,
            _attributes(span.attributes),
            events=[_event_of(each) for each in span.failed_attempts],
            links=[Link(SpanContext(_trace_id(above), _span_id(above), False))] if above else (),
            kind=SpanKind.CLIENT if is_call else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
            start_time=_nanoseconds(span.started_at),
            end_time=_nanoseconds(span.started_at, span.duration_ms),
            instrumentation_scope=_SCOPE,
        )

    root, step = context(), context(trace.step_id, trace.attempt)
    yield convert(_step_span(trace), step, root)
    for index, span in enumerate(trace.spans[1:]):
        yield convert(span, context(trace.step_id, trace.attempt, index, given=span.span_id), step)
    if trace.ends and trace.ends == run.status:
        remote = SpanContext(trace_id, int(caller.span_id, 16), True) if caller else None
        yield convert(_run_span(trace, run), root, remote)


def _step_span(trace: Trace) -> Span:
    first = trace.spans[0] if trace.spans else None
    own = trace.model_dump(include={"run_id", "node", "attempt", "status", "output"})
    return Span(
        name=first.name if first else trace.node,
        started_at=trace.started_at,
        duration_ms=trace.duration_ms,
        error=trace.error.message if trace.error and trace.status == "failed" else None,
        attributes=(first.attributes if first else {}) | _ours(own),
    )


def _run_span(trace: Trace, run: Run) -> Span:
    own = run.model_dump(include={"run_id", "event_id", "flow_version", "status"})
    return Span(
        name=f"run {trace.flow}",
        started_at=run.started_at,
        duration_ms=run.duration_ms or 0,
        error=run.error.message if run.error and run.status == "failed" else None,
        attributes=_ours(own | {"cost": run.usage.cost}),
    )


def _event_of(attempt: FailedAttempt) -> Event:
    said = _ours(attempt.model_dump(exclude={"ended_at"}))
    return Event("failed attempt", _attributes(said), _nanoseconds(attempt.ended_at))


def _ours(values: Mapping[str, Json]) -> dict[str, Json]:
    return {f"agents_stream.{name}": value for name, value in values.items()}


def _attributes(values: Mapping[str, Json]) -> dict[str, Any]:
    """Convert nested values to JSON text, which every receiver accepts."""

    def is_plain(value: Json) -> bool:
        if isinstance(value, list):
            return all(isinstance(item, str) for item in value)
        return isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**63)

    return {k: v if is_plain(v) else as_text(v) for k, v in values.items() if v is not None}


def _trace_id(run_id: str) -> int:
    return int(run_id if re.fullmatch(r"[0-9a-f]{32}", run_id) else stable_id(run_id), 16)


def _span_id(run_id: str, *within: Json) -> int:
    return int(stable_id(run_id, *within)[:16], 16)


def _nanoseconds(moment: datetime, later_ms: float = 0) -> int:
    return microseconds(moment) * 1000 + round(later_ms * 1e6)
