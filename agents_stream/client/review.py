"""Lists a flow's escalations, and publishes decisions on them."""

import asyncio
import uuid
from collections.abc import Mapping
from contextlib import aclosing, suppress

from pydantic import ValidationError

from agents_stream.core.errors import DecisionError
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine import escalations
from agents_stream.engine.packing import load
from agents_stream.engine.records import Decision, Escalation, Refusal
from agents_stream.flow.graph import DECISIONS
from agents_stream.runtime.base import Outgoing, Runtime
from agents_stream.runtime.events import MAX_DECISION_BYTES, read_decision
from agents_stream.runtime.topics import Topics
from agents_stream.tools.escalation import PRIORITIES

CONFIRM_SECONDS = 15


async def read_escalations(runtime: Runtime, topics: Topics, prefix: str = "") -> list[Escalation]:
    """Return them by urgency. One with a valid decision is decided, applied or not."""
    found: dict[str | None, Escalation] = {}
    for value in await runtime.read_latest(topics.escalations, prefix):
        with suppress(ValueError):
            escalation = load(value, Escalation)
            found[escalation.id] = escalation
    async for records in runtime.read(topics.decisions):
        for record in records:
            with suppress(ValueError, KeyError):
                decision = read_decision(record)
                if (escalation := found[decision.id]).status == "open":
                    escalations.accept(escalation, decision)
                    escalation.status, escalation.decision = "decided", decision
    return sorted(found.values(), key=lambda e: (PRIORITIES.index(e.priority), e.opened_at))


async def find_escalation(
    runtime: Runtime, topics: Topics, id_or_start: str, *, by_prefix: bool
) -> Escalation:
    """Raises DecisionError unless exactly one matches."""
    found = await read_escalations(runtime, topics, id_or_start) if id_or_start else []
    found = [each for each in found if each.id == id_or_start] or (found if by_prefix else [])
    if not found:
        raise DecisionError(
            f"'{topics.flow}' has no escalation '{id_or_start}'. `review list` shows the open ones."
        )
    if len(found) > 1:
        listed = "".join(f"\n  {each.id} ({each.status})" for each in found[:10])
        raise DecisionError(f"'{id_or_start}' starts {len(found)} IDs. Give more of it:{listed}")
    return found[0]


async def decide(
    runtime: Runtime, topics: Topics, escalation: Escalation, given: Mapping[str, Json]
) -> bool:
    """Publish a decision, and return whether a worker has applied it. Raises DecisionError."""
    try:
        _check_open(escalation)
        decision = Decision(id=escalation.id, decision_id=uuid.uuid4().hex, **given)
        escalations.accept(escalation, decision)
        if len(value := encode(decision)) > MAX_DECISION_BYTES:
            raise ValueError(
                f"it is over {MAX_DECISION_BYTES:,} bytes. Shorten its comment or fields."
            )
    except ValidationError as error:
        first = error.errors()[0]
        raise DecisionError(
            f"The decision was refused: {first['loc'][0]}: {first['msg']}."
        ) from None
    except ValueError as error:
        raise DecisionError(f"The decision was refused: {error}") from None
    since = await runtime.end_offsets(topics.escalations, topics.refusals)
    await runtime.publish([Outgoing(topics.decisions, escalation.id.encode(), value)])
    if not await runtime.is_served(topics.flow, DECISIONS):
        return False
    # The closed escalation or the refusal echoes the decision's ID.
    with suppress(TimeoutError):
        async with asyncio.timeout(CONFIRM_SECONDS), aclosing(runtime.follow(since)) as batches:
            async for records in batches:
                for record in records:
                    if str(decision.decision_id).encode() not in (value := record.value or b""):
                        continue
                    if record.topic == topics.refusals:
                        raise DecisionError(load(value, Refusal).reason)
                    return True
    return False


def _check_open(escalation: Escalation) -> None:
    if earlier := escalation.decision:
        raise ValueError(
            f"it is already decided: {earlier.by or 'someone'} chose '{earlier.outcome}'."
        )
    if escalation.status != "open":
        ended = "has timed out" if escalation.status == "timed_out" else "has been cancelled"
        raise ValueError(f"it came late: the escalation {ended}.")
