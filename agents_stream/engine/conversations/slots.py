"""What a wait tells the owner of its run's conversation. Outside one, that is nothing."""

from agents_stream.engine.conversations.messages import (
    EventWanted,
    SlotChanged,
    SlotTimedOut,
    WaitCancelled,
)
from agents_stream.engine.identity import identity_of
from agents_stream.engine.messages import Output
from agents_stream.engine.wait_state import Slot
from agents_stream.steps.context import Address, Answer, RunContext
from agents_stream.steps.outcomes import Ask, NextEvent, Question, Timer


def opened(to: Address, context: RunContext, ask: Ask) -> list[Output]:
    if isinstance(ask, NextEvent) and (snapshot := context.conversation):
        wanted = EventWanted(
            key=snapshot.key,
            to=to,
            flow_version=context.flow_version,
            timeout=ask.timeout,
            scope=ask.scope,
            is_caught_up=snapshot.has_decision,
            run=identity_of(to.flow, context),
        )
        return [wanted.send(to.flow)]
    if isinstance(ask, Timer | Question) and (key := context.cancelled_by):
        flow, run_id = _root_of(to, context)
        return [SlotChanged(key=key, run_id=run_id, to=to, waits_for=ask.kind).send(flow)]
    return []


def closed(to: Address, context: RunContext, ask: Ask, *, cancelled: bool) -> list[Output]:
    if isinstance(ask, Timer | Question) and (key := context.cancelled_by):
        flow, run_id = _root_of(to, context)
        changed = SlotChanged(
            key=key, run_id=run_id, to=to, waits_for=None, was_cancelled=cancelled
        )
        return [changed.send(flow)]
    return []


def timed_out(to: Address, context: RunContext, ask: Ask) -> list[Output]:
    """If this returns a message, the owner sends the timeout, and the wait must not."""
    if isinstance(ask, Timer | Question) and ask.deadline and (key := context.cancelled_by):
        flow, run_id = _root_of(to, context)
        return [SlotTimedOut(key=key, run_id=run_id, to=to, deadline=ask.deadline).send(flow)]
    return []


def cancelled(to: Address, context: RunContext, slot: Slot, answer: Answer) -> list[Output]:
    """If this returns a message, the owner gives the answer, unless it has just given an event."""
    if slot.waits_for == "event" and (snapshot := context.conversation):
        return [WaitCancelled(key=snapshot.key, to=to, answer=answer).send(to.flow)]
    return []


def _root_of(to: Address, context: RunContext) -> tuple[str, str]:
    """Return the flow and the run that the conversation has."""
    parent = context.parent
    return (parent.root_flow, parent.root_run_id) if parent else (to.flow, context.run_id)
