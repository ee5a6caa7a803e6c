"""Finds the input of an escalation's run, masked for the person who decides."""

from agents_stream.client.history import read_result
from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json
from agents_stream.engine.escalations import address_of
from agents_stream.engine.packing import load_readable
from agents_stream.engine.records import Escalation, Trace
from agents_stream.flow.graph import START
from agents_stream.guardrails.masks import KnownValues
from agents_stream.guardrails.subject import map_texts
from agents_stream.runtime.base import Runtime
from agents_stream.runtime.topics import Topics


class RunInput(Data):
    """The event that started the run which asks. For a child run, that is the call's arguments."""

    event: Json = None
    missing: str | None = None
    """Why it can't be shown, if it can't."""


async def read_input(runtime: Runtime, escalation: Escalation) -> RunInput:
    """It is the trace's copy, so `traces.content` applies, and the record of an escalation doesn't
    grow. That copy was made before any guardrail ran, so their masks are applied here.
    """
    address = address_of(escalation.id)
    context = address and await runtime.parked_context(address, escalation.opened_at)
    retried = context.origin.retry_of if context else None
    steps = await _steps(runtime, escalation.flow, escalation.run_id, retried)
    if (event := _event_in(steps)) is None:
        return RunInput(
            missing="The run's trace doesn't hold it. The flow has `traces.content: none`, or the "
            "trace has expired or is not written yet."
        )
    if context:
        stand_ins = {value: placeholder for placeholder, value in context.masks.items()}
        return RunInput(event=map_texts(event, KnownValues(stand_ins, whole_words=False).replace))
    if _may_have_masked(steps, escalation):
        return RunInput(
            missing="A guardrail may have masked part of it, and the run's state, which says what "
            "part, is gone or can't be read."
        )
    return RunInput(event=event)


async def _steps(runtime: Runtime, flow: str, run_id: str, retried: str | None) -> list[Trace]:
    """The run's traces. A retry has no event, so those of the runs that it retried come first."""
    steps = load_readable(await runtime.read_key(Topics(flow).traces, run_id), Trace)
    if _event_in(steps) is not None:
        return steps
    if not retried and (result := await read_result(runtime, flow, run_id)):
        retried = result.retry_of
    return [*await _steps(runtime, flow, retried, None), *steps] if retried else steps


def _event_in(steps: list[Trace]) -> Json:
    starts = (step.output for step in steps if (step.node, step.status) == (START, "succeeded"))
    return next(starts, None)


def _may_have_masked(steps: list[Trace], escalation: Escalation) -> bool:
    asked = [each for step in steps for each in step.escalations]
    actions = (
        span.attributes.get("agents_stream.guardrail.action")
        for step in steps
        for span in step.spans
    )
    return escalation.id not in asked or "mask" in actions
