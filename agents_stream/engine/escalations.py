"""Builds an escalation's ID and record, and checks decisions on it."""

import re
from datetime import UTC, datetime

from agents_stream.core import clock
from agents_stream.core.fields import Shape, object_of
from agents_stream.core.wording import clip, suggest
from agents_stream.engine.identity import subjects_of
from agents_stream.engine.messages import Notice
from agents_stream.engine.records import Decision, Escalation, Refusal
from agents_stream.steps.context import Address, Answer, RunContext
from agents_stream.steps.outcomes import Question

# The ID spells out the way to its wait, so routing a decision needs no table.
_ID = re.compile(r"([0-9a-f]{32})-([a-z][a-z0-9_.]*)-([a-z][a-z0-9_]*)-([0-9a-f]{12})-(\w+)")


def id_of(address: Address) -> str:
    return f"{address.run_id}-{address.flow}-{address.node}-{address.wait_id}-{address.slot}"


def address_of(escalation_id: str) -> Address | None:
    if not (match := _ID.fullmatch(escalation_id)):
        return None
    run_id, flow, node, wait_id, slot = match.groups()
    return Address(flow=flow, node=node, run_id=run_id, wait_id=wait_id, slot=slot)


def notice_of(
    address: Address, context: RunContext, question: Question, opened_at: datetime
) -> Notice:
    """Build the open escalation. It goes to the root flow's topic, which reviewers watch."""
    parent = context.parent
    deadline = datetime.fromtimestamp(question.deadline, UTC) if question.deadline else None
    record = Escalation(
        **question.model_dump(exclude={"kind", "deadline"}),
        id=id_of(address),
        status="open",
        flow=address.flow,
        node=address.node,
        run_id=context.run_id,
        root_run_id=parent.root_run_id if parent else context.run_id,
        event_id=context.event_id,
        tenant=context.origin.tenant,
        opened_at=opened_at,
        deadline=deadline,
        labels=subjects_of(address.flow, context),
    )
    return Notice(parent.root_flow if parent else address.flow, record)


def accept(escalation: Escalation, decision: Decision) -> Answer:
    """Turn a decision into its wait's answer. Raises ValueError with the reason to refuse it."""
    deadline = escalation.deadline
    if deadline and (decision.decided_at or clock.now()) > deadline:
        raise ValueError(f"it came late: the deadline was {deadline:%Y-%m-%d %H:%M:%S} UTC.")
    if decision.outcome not in escalation.outcomes:
        fix = suggest(decision.outcome, escalation.outcomes)
        raise ValueError(f"'{clip(decision.outcome, 100)}' is not an outcome. {fix}")
    schema = object_of(escalation.fields)
    if escalation.outcomes[decision.outcome] == "end":
        schema["required"] = []
    try:
        fields = Shape(schema).accept(decision.fields) | _nulls_in(decision, escalation)
    except ValueError as error:
        raise ValueError(f"its fields don't fit: {error}.") from None
    output = decision.model_dump(include={"outcome", "by", "comment"}) | {"fields": fields}
    return Answer(status="succeeded", output=output)


def _nulls_in(decision: Decision, escalation: Escalation) -> dict[str, None]:
    """A null is a value for a field whose type names it. For others it asks for the default."""
    types = {name: field.get("type", ()) for name, field in escalation.fields.items()}
    given = decision.fields.items()
    return {name: None for name, value in given if value is None and "null" in types.get(name, ())}


def refusal(inbox: str, escalation_id: str | None, decision_id: str | None, why: str) -> Notice:
    record = Refusal(
        id=escalation_id and clip(escalation_id, 500),
        decision_id=decision_id,
        reason=f"The decision was refused: {why}",
        refused_at=clock.now(),
    )
    return Notice(inbox, record)
