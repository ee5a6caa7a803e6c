"""Reads from a run's traces how each of its escalations ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agents_stream.engine.escalations import address_of, id_of
from agents_stream.engine.records import Decision, Trace
from agents_stream.steps.context import Address


@dataclass(frozen=True)
class RecordedDecision:
    address: Address
    name: str
    """Of the tool, node or guardrail that asked."""
    decision: Decision | None
    """None if it timed out."""


def decisions_in(steps: Sequence[Trace]) -> Iterator[RecordedDecision]:
    """In the order in which they were asked. Open and cancelled escalations have none."""
    answers = {
        span.attributes.get("agents_stream.escalation.id"): step.output
        for step in steps
        if step.status == "resumed"
        for span in step.spans
    }
    for step in steps:
        for address, name in _askers(step):
            if told := answers.get(id_of(address)):
                decision = None if told.get("timed_out") else Decision.model_validate(told)
                yield RecordedDecision(address, name, decision)


def _askers(step: Trace) -> Iterator[tuple[Address, str]]:
    """Pair a step's escalations with its spans. A tool's slot is the index of its call."""
    asked = list(filter(None, map(address_of, step.escalations)))
    by_tools = sorted((each for each in asked if each.slot.isdigit()), key=lambda a: int(a.slot))
    tools = (
        span.attributes["gen_ai.tool.name"]
        for span in step.spans
        if span.attributes.get("gen_ai.tool.type") == "escalation"
        and not (span.error or "gen_ai.tool.call.result" in span.attributes)
    )
    guardrails = (
        span.name.removeprefix("guardrail ")
        for span in step.spans
        if span.attributes.get("agents_stream.guardrail.action") == "escalate"
    )
    yield from zip(by_tools, tools, strict=False)
    yield from zip((each for each in asked if each not in by_tools), guardrails, strict=False)
