"""The escalation queue, as a reviewer sees and answers it."""

import asyncio
import uuid
from contextlib import aclosing, suppress

from agents_stream.core.errors import DecisionError
from agents_stream.engine import escalations
from agents_stream.engine.packing import load
from agents_stream.engine.records import Decision, Escalation, Refusal
from agents_stream.flow.graph import DECISIONS
from agents_stream.runtime.handlers.decisions import read_decision
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import FOREVER, read, read_latest
from agents_stream.runtime.topics import Topics
from agents_stream.tools.escalation import PRIORITIES

CONFIRM_SECONDS = 15


async def read_escalations(cluster: Cluster, flow: str, prefix: str = "") -> list[Escalation]:
    """The most urgent first. A valid decision counts, though no worker has applied it yet."""
    topics = Topics(flow)
    spans = await cluster.spans(await cluster.partitions(topics.escalations), settled=True)
    found: dict[str | None, Escalation] = {}
    for value in (await read_latest(cluster, spans, prefix)).values():
        with suppress(ValueError):
            escalation = load(value, Escalation)
            found[escalation.id] = escalation
    spans = await cluster.spans(await cluster.partitions(topics.decisions), settled=True)
    async for records in read(cluster, spans):
        for record in records:
            with suppress(ValueError, KeyError):
                decision = read_decision(record)
                if (escalation := found[decision.id]).status == "open":
                    escalations.accept(escalation, decision)
                    escalation.status, escalation.decision = "decided", decision
    return sorted(found.values(), key=lambda e: (PRIORITIES.index(e.priority), e.opened_at))


async def find_escalation(cluster: Cluster, flow: str, id_or_start: str) -> Escalation:
    found = await read_escalations(cluster, flow, id_or_start) if id_or_start else []
    found = [each for each in found if each.id == id_or_start] or found
    if not found:
        raise DecisionError(
            f"'{flow}' has no escalation '{id_or_start}'. `review list` shows the open ones."
        )
    if len(found) > 1:
        listed = "".join(f"\n  {each.id} ({each.status})" for each in found[:10])
        raise DecisionError(f"'{id_or_start}' starts {len(found)} IDs. Give more of it:{listed}")
    return found[0]


async def decide(cluster: Cluster, flow: str, escalation: Escalation, decision: Decision) -> bool:
    """Whether a worker has applied it; if not, the next one will. Raises DecisionError."""
    try:
        _check_open(escalation)
        escalations.accept(escalation, decision)
    except ValueError as error:
        raise DecisionError(f"The decision was refused: {error}") from None
    topics = Topics(flow)
    decision = decision.model_copy(update={"id": escalation.id, "decision_id": uuid.uuid4().hex})
    spans = await cluster.spans(
        await cluster.partitions(topics.escalations, topics.refusals), settled=True
    )
    await cluster.publish(topics.decisions, escalation.id, decision)
    if not await cluster.group_members(topics.group(DECISIONS)):
        return False
    following = read(cluster, {p: range(span.stop, FOREVER) for p, span in spans.items()})
    with suppress(TimeoutError):
        async with asyncio.timeout(CONFIRM_SECONDS), aclosing(following):
            async for records in following:
                for record in records:
                    if str(decision.decision_id).encode() not in (record.value or b""):
                        continue
                    if record.topic == topics.refusals:
                        raise DecisionError(load(record.value, Refusal).reason)
                    return True
    return False


def _check_open(escalation: Escalation) -> None:
    if earlier := escalation.decision:
        raise ValueError(
            f"it is already decided: {earlier.by or 'someone'} chose '{earlier.outcome}'."
        )
    if escalation.status != "open":
        raise ValueError(f"it came late: the escalation has {escalation.status.replace('_', ' ')}.")
