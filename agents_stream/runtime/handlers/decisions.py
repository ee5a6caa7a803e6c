"""The `decisions` node: sends each decision on to the wait that it is for."""

import asyncio
from datetime import UTC, datetime

from aiokafka import ConsumerRecord
from pydantic import ValidationError

from agents_stream.core.wording import clip
from agents_stream.engine import escalations
from agents_stream.engine.engine import Engine
from agents_stream.engine.messages import Decided, Effects, Output, Send
from agents_stream.engine.records import Decision
from agents_stream.flow.graph import DECISIONS
from agents_stream.runtime.handlers.base import Handler, Job
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.serializer import SizeLimits, Writes
from agents_stream.runtime.topics import Topics

MAX_DECISION_BYTES = 64 * 1024


class DecisionsHandler(Handler):
    def __init__(self, engine: Engine, limits: SizeLimits, cluster: Cluster) -> None:
        super().__init__(engine, DECISIONS, limits)
        self._cluster = cluster
        self._known_topics: set[str] = set()
        self._in_order = asyncio.Lock()

    async def handle(self, record: ConsumerRecord, job: Job) -> Writes:
        # Of two decisions on one escalation, the earlier must arrive first.
        async with self._in_order:
            return self.serializer.serialize(Effects([await self._route(record)]))

    async def _route(self, record: ConsumerRecord) -> Output:
        inbox = self.topics.flow
        try:
            decision = read_decision(record)
        except ValueError as error:
            key = record.key.decode(errors="replace") if record.key else None
            return escalations.refusal(inbox, key, None, str(error))
        to = escalations.address_of(decision.id or "")
        if to and await self._exists(Topics(to.flow).node(to.node)):
            return Send(to.flow, to.node, to.run_id, Decided(to=to, inbox=inbox, decision=decision))
        why = (
            f"no escalation has this ID. Copy the `id` of its record on {self.topics.escalations}."
        )
        return escalations.refusal(inbox, decision.id, decision.decision_id, why)

    async def _exists(self, topic: str) -> bool:
        if topic not in self._known_topics:
            self._known_topics = set(await self._cluster.partition_counts())
        return topic in self._known_topics


def read_decision(record: ConsumerRecord) -> Decision:
    """Raises ValueError with the reason to refuse."""
    if len(record.value or b"") > MAX_DECISION_BYTES:
        raise ValueError(f"it is over {MAX_DECISION_BYTES:,} bytes.")
    try:
        decision = Decision.model_validate_json(record.value or b"")
    except ValidationError as error:
        first = error.errors()[0]
        cause = clip(" ".join([*map(str, first["loc"]), first["msg"]]), 300)
        raise ValueError(f'it must be JSON like {{"id": …, "outcome": …}} ({cause}).') from None
    decision.id = decision.id or (record.key or b"").decode(errors="replace")
    decision.decided_at = datetime.fromtimestamp(min(max(record.timestamp / 1000, 0), 2**33), UTC)
    return decision
