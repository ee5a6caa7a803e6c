"""Tracks the open escalations, for their rules and for webhooks. It keeps none of their text.

It reads the escalations topic rather than traces, since that has those of child runs too.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from agents_stream.engine.records import Escalation
from agents_stream.runtime.base import Record
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.tail import Tail
from agents_stream.runtime.topics import Topics


class Opened(NamedTuple):
    """An open escalation's node, its Unix times, and where its record is."""

    node: str | None
    """None if the node is in a child flow."""
    at: float
    deadline: float | None = None
    partition: int = 0
    offset: int = 0


class OpenEscalations:
    def __init__(self, cluster: Cluster, flow: str) -> None:
        self._flow = flow
        self._open: dict[str, Opened] = {}
        self._tail = Tail(cluster, Topics(flow).escalations, self._open.clear)
        self._reading = asyncio.Lock()

    async def refresh(self) -> Collection[Opened]:
        """Read the topic's new records, and return all open escalations. Raises BrokerError."""
        return (await self.by_id()).values()

    async def by_id(self) -> dict[str, Opened]:
        """Like `refresh`, with each one's ID."""
        async with self._reading:
            async for record in self._tail.new_records():
                with suppress(ValueError):
                    self._note(record)
            return dict(self._open)

    async def fetch(self, escalation_id: str) -> Escalation | None:
        """Read an escalation from its topic, unless it is closed or deleted. Raises BrokerError."""
        if not (opened := self._open.get(escalation_id)):
            return None
        value = await self._tail.value_at(opened.partition, opened.offset)
        with suppress(ValueError):
            found = Escalation.model_validate_json(value or b"")
            return found if found.id == escalation_id and found.id in self._open else None
        return None

    def _note(self, record: Record) -> None:
        if record.value is None:
            self._open.pop((record.key or b"").decode(), None)
        elif (escalation := Escalation.model_validate_json(record.value)).status != "open":
            self._open.pop(escalation.id, None)
        else:
            self._open[escalation.id] = Opened(
                escalation.node if escalation.flow == self._flow else None,
                escalation.opened_at.timestamp(),
                escalation.deadline.timestamp() if escalation.deadline else None,
                record.partition,
                record.offset,
            )
