"""Builds trace records. Whatever text they hold passes through `_exported`."""

from datetime import UTC, datetime

from agents_stream.core.ids import stable_id
from agents_stream.core.jsonio import Json, encode
from agents_stream.core.secrets import secrets
from agents_stream.core.spans import Span
from agents_stream.core.step import Step
from agents_stream.core.token import Address, Cause, Usage
from agents_stream.core.wording import clip
from agents_stream.flow.escalations import id_of
from agents_stream.flow.flow import Flow
from agents_stream.flow.records import Decision, Trace

MAX_TEXT = 8000
MAX_VALUE_BYTES = 32 * 1024


def trace_of_step(flow: Flow, step: Step, status: Json, output: Json, cause: Cause | None) -> Trace:
    token, whole = step.token, step.spans[0]
    for span in step.spans:
        span.attributes = _exported(span.attributes)
        span.error = span.error and _exported(span.error)
    whole.error = cause.message if cause else None
    return Trace(
        run_id=token.run_id,
        event_id=token.event_id,
        flow=flow.name,
        flow_version=flow.version,
        node=step.node,
        step_id=stable_id(token.run_id, step.node, token.place, step.visit.waits)[:16],
        status=status,
        started_at=whole.started_at,
        duration_ms=whole.duration_ms,
        place=token.place,
        parent=token.parent.reply_to if token.parent else None,
        output=_exported(output),
        error=cause,
        usage=step.usage,
        spans=step.spans,
    )


def trace_of_answer(
    flow: Flow, to: Address, decision: Decision | None, refusal: str | None
) -> Trace:
    """Who decided what, and when; or that nobody did."""
    now = datetime.now(UTC)
    told = (
        decision.model_dump(mode="json", exclude={"v", "id"}) if decision else {"timed_out": True}
    )
    attributes = _exported({"agents_stream.escalation.id": id_of(to)})
    span = Span(name="decision", started_at=now, error=refusal, attributes=attributes)
    return Trace(
        run_id=to.run_id,
        flow=flow.name,
        flow_version=flow.version,
        node=to.node,
        step_id=stable_id(id_of(to), refusal and told)[:16],
        status="refused" if refusal else "resumed",
        started_at=now,
        duration_ms=0,
        output=_exported(told),
        error=Cause(code="refused", message=refusal, node=to.node) if refusal else None,
        usage=Usage(),
        spans=[span],
    )


def cause_of(code: str, message: str, node: str) -> Cause:
    return Cause(code=code, message=clip(secrets.hide(message), 2000), node=node)


def _exported(value: Json) -> Json:
    value = secrets.hide_within(value)
    return _shortened(value) if len(encode(value)) > MAX_TEXT else value


def _shortened(value: Json) -> Json:
    if isinstance(value, str):
        return clip(value, MAX_TEXT)
    if isinstance(value, dict) and len(value) <= 100:
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list) and len(value) <= 100:
        value = list(map(_shortened, value))
    encoded = encode(value)
    return clip(encoded.decode(), MAX_TEXT) if len(encoded) > MAX_VALUE_BYTES else value
