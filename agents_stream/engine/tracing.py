"""Builds trace records and causes. Whatever text they hold passes through a redactor."""

from collections.abc import Sequence
from functools import lru_cache

from agents_stream.core import clock
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.controls import CANCELLED_BY
from agents_stream.engine.escalations import id_of
from agents_stream.engine.messages import ChildStart, Reply
from agents_stream.engine.records import Decision, Result, Trace
from agents_stream.engine.sent_credentials import without_sent_credentials
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.guardrails.redaction import MASKED, Matches, Redactor
from agents_stream.steps.context import CANCELLED, Address, Cause, RunContext, Usage
from agents_stream.steps.spans import TOOL_REQUEST, Span, trace_headers
from agents_stream.steps.step import Step

MAX_MESSAGE = 2000
STATE_ATTRIBUTE = "agents_stream.conversation.state"
"""On the span of `start`: the state that the run began with."""
HISTORY_ATTRIBUTE = "agents_stream.conversation.history"
"""Beside it, in a deployed flow: its agents' histories, which a shadow needs."""
# These hold names, IDs and counts. Any other attribute is taken to hold content.
_NOT_CONTENT = (
    "gen_ai.operation.",
    "gen_ai.provider.",
    "gen_ai.request.",
    "gen_ai.response.",
    "gen_ai.usage.",
    "gen_ai.tool.name",
    "gen_ai.tool.type",
    "agents_stream.attempts",
    "agents_stream.quota_wait_seconds",
    "agents_stream.definition",
    "agents_stream.fallback",
    "agents_stream.history.",
    "agents_stream.idempotency_key",
    "agents_stream.read_only",
    "agents_stream.request.",
    "agents_stream.retry_delay_seconds",
    "agents_stream.unanswered",
    "agents_stream.warning",
    *(
        f"agents_stream.memory.{key}"
        for key in (
            "source",
            "doubt",
            "confidence",
            "threshold",
            "agrees",
            "decided_by",
            "language",
        )
    ),
    *(
        f"agents_stream.guardrail.{key}"
        for key in ("check", "scope", "stage", "action", "score", "types")
    ),
)


def redactor_of(flow: Flow, found: RunContext | Step | Matches | None) -> Redactor:
    """Return the redactor for the flow's traces, given what a run's guardrails have found."""
    return Redactor(flow.settings.traces.content, found, _labels_of(flow))


def cause_of(flow: Flow, context: RunContext | None, code: str, message: str, node: str) -> Cause:
    if code == CANCELLED and message.startswith(CANCELLED_BY):  # an operator's words, not the run's
        return Cause(code=code, message=message[:MAX_MESSAGE], node=node)
    return Cause(
        code=code, message=redactor_of(flow, context).text(message, MAX_MESSAGE), node=node
    )


def trace_of_step(flow: Flow, step: Step, status: Json, output: Json, cause: Cause | None) -> Trace:
    context, whole = step.context, step.spans[0]
    redactor = redactor_of(flow, step)
    if cause or whole.error:
        whole.error = cause.message if cause else None
    id_path, place = flow.settings.input.id, context.place
    event_id = redactor.event_id(context.event_id, id_path)
    if event_id == context.event_id and str(event_id) in step.matched:  # a wrong guess
        matched = {value: kind for value, kind in step.matched.items() if value != str(event_id)}
        redactor = redactor_of(flow, Matches(step.masks, matched))
    # A wait's output is only links to escalations and child runs.
    shown = output if status == "waiting" else redactor.value(output)
    if step.node == START and id_path and event_id is not None:
        _put(shown, id_path, event_id)
    return Trace(
        run_id=context.run_id,
        event_id=event_id,
        tenant=context.origin.tenant,
        retry_of=None if context.parent else context.origin.retry_of,
        flow=flow.name,
        flow_version=flow.version,
        node=step.node,
        step_id=stable_id(context.run_id, step.node, place, step.visit.waits)[:16],
        status=status,
        started_at=whole.started_at,
        duration_ms=whole.duration_ms,
        place=place,
        parent=context.parent.reply_to if context.parent else None,
        traceparent=context.origin.traceparent,
        tracestate=context.origin.tracestate,
        output=shown,
        error=cause.model_copy(update={"message": error_text(cause.message, redactor)})
        if cause
        else None,
        usage=step.usage,
        spans=[_exported(flow, span, redactor) for span in step.spans],
    )


def trace_of_answer(
    flow: Flow,
    to: Address,
    decision: Decision | None,
    refusal: str | None,
    context: RunContext | None,
) -> Trace:
    """Trace a decision, its refusal or, with no decision, a timeout."""
    now, redactor = clock.now(), redactor_of(flow, context)
    told: dict[str, Json] = {"timed_out": True}
    if decision:
        told = decision.model_dump(mode="json", include={"outcome", "by", "decided_at"})
        told |= redactor.value(decision.model_dump(include={"fields", "comment"})) or {}
    error = refusal and error_text(refusal, redactor)
    attributes = {"agents_stream.escalation.id": id_of(to)}
    return Trace(
        run_id=to.run_id,
        tenant=context.origin.tenant if context else None,
        flow=flow.name,
        flow_version=flow.version,
        node=to.node,
        step_id=stable_id(id_of(to), refusal and told)[:16],
        status="refused" if refusal else "resumed",
        started_at=now,
        duration_ms=0,
        output=told,
        error=Cause(code="refused", message=error, node=to.node) if error else None,
        usage=Usage(),
        spans=[Span(name="decision", started_at=now, error=error, attributes=attributes)],
    )


def counted_steps(traces: Sequence[Trace]) -> list[Trace]:
    """Return the last attempt at each step, in the order in which they began."""
    attempts = sorted(traces, key=lambda trace: trace.attempt)
    return sorted({each.step_id: each for each in attempts}.values(), key=lambda s: s.started_at)


def note_end(traces: list[Trace], flow: str, node: str, result: Result) -> None:
    """Mark the step that ended a run. A run that fails inside a wait has none, and gets one."""
    own = [trace for trace in traces if trace.run_id == result.run_id]
    if not own:
        step = Trace(
            run_id=result.run_id,
            tenant=result.tenant,
            retry_of=result.retry_of,
            flow=flow,
            flow_version=result.flow_version,
            node=node,
            step_id=stable_id(result.run_id, "end")[:16],
            status=result.status,
            started_at=result.finished_at,
            duration_ms=0,
            traceparent=result.origin.traceparent,
            tracestate=result.origin.tracestate,
            error=result.error,
            usage=Usage(),
        )
        traces.append(step)
    (own or traces)[-1].ends = result.status


def note_answer(traces: list[Trace], reply: Reply) -> None:
    """Mark the step that answers a parent as the end of its child run."""
    if traces and reply.to == traces[-1].parent and reply.answer.status != "timed_out":
        traces[-1].ends = reply.answer.status


def note_caller(start: ChildStart, step: Step) -> None:
    """Make the span of the tool call that starts a child run that run's parent."""
    for span in step.spans:
        if span.attributes.get("agents_stream.idempotency_key") == start.key_seed:
            headers = trace_headers(step.context.origin, span.span_id)
            start.origin = start.origin.model_copy(update=headers)


@lru_cache(maxsize=32)
def _labels_of(flow: Flow) -> frozenset[str]:
    """Return the values of the enums among its agents' outputs."""
    fields = (f for node in flow.nodes.values() for f in getattr(node, "outputs", {}).values())
    return frozenset(as_text(label) for field in fields for label in field.get("enum", ()))


def _put(event: Json, path: str, event_id: str | int) -> None:
    """Show the ID in its own field of a traced event, where the redactor may have hidden it."""
    while isinstance(event, dict) and path not in event and "." in path:
        key, _, path = path.partition(".")
        event = event.get(key)
    if isinstance(event, dict) and isinstance(event.get(path), str) and MASKED.search(event[path]):
        event[path] = event_id


def _exported(flow: Flow, span: Span, redactor: Redactor) -> Span:
    attributes = span.attributes
    # What was too large is text by now, if the step has been traced before.
    if isinstance(request := attributes.get(TOOL_REQUEST), dict):
        attributes[TOOL_REQUEST] = without_sent_credentials(flow, request)
    if span.failed_attempts:
        span.failed_attempts = tuple(
            each.replace(error=error_text(each.error, redactor)) for each in span.failed_attempts
        )
    for key in list(filter(_holds_content, attributes)):
        attributes[key] = redactor.value(attributes[key])
    if None in attributes.values():
        span.attributes = {key: value for key, value in attributes.items() if value is not None}
    if span.error:
        span.error = error_text(span.error, redactor)
    return span


@lru_cache(maxsize=256)
def _holds_content(attribute: str) -> bool:
    return not attribute.startswith(_NOT_CONTENT)


def error_text(message: str, redactor: Redactor, limit: int = MAX_MESSAGE) -> str:
    """Redact an error's text, which often quotes the data that caused it."""
    return "[left out]" if redactor.content == "none" else redactor.text(message, limit)
