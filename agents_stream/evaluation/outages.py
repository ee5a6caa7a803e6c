"""Tells a run that met an outage, which gets no score, from one that the flow itself got wrong."""

from collections.abc import Iterable

from agents_stream.core.jsonio import encode
from agents_stream.engine.records import Trace
from agents_stream.steps.context import Cause

_CODES = ("model_error", "model_timeout", "guardrail_error", "internal_error")


def outage_of(cause: Cause | None) -> str | None:
    """The cause's message, if it says nothing about how good the flow is."""
    return cause.message if cause and cause.code in _CODES else None


def outage_in(traces: Iterable[Trace]) -> str | None:
    """An outage that the run met, even if `on_error` or an agent went on from it.

    A call that was repeated, and then answered, doesn't count.
    """
    last_errors: dict[bytes, str | None] = {}
    for trace in traces:
        if outage := outage_of(trace.error):
            return outage
        for span in trace.spans:
            if tool := span.attributes.get("gen_ai.tool.name"):
                arguments = span.attributes.get("gen_ai.tool.call.arguments")
                is_unanswered = span.attributes.get("agents_stream.unanswered")
                call = encode([trace.run_id, trace.node, trace.place, tool, arguments])
                last_errors[call] = f"Tool '{tool}': {span.error}" if is_unanswered else None
    return next(filter(None, last_errors.values()), None)
