"""Tracks the open escalations, for the `overdue_escalation` rule.

It reads the escalations topic rather than traces, since that has those of child runs too.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from agents_stream.engine.records import Escalation
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read
from agents_stream.runtime.topics import Topics


class Opened(NamedTuple):
    """The node that opened an escalation, and the Unix time at which it did."""

    node: str | None
    """None if the node is in a child flow."""
    at: float


class OpenEscalations:
    def __init__(self, cluster: Cluster, flow: str) -> None:
        self._cluster = cluster
        self._flow = flow
        self._open: dict[str, Opened] = {}
        self._positions: dict[Any, int] = {}

    async def refresh(self) -> Collection[Opened]:
        """Read the topic's new records, and return all open escalations. Raises BrokerError."""
        partitions = await self._cluster.partitions(Topics(self._flow).escalations)
        ranges = await self._cluster.offset_ranges(partitions, settled=True)
        unread = {
            partition: range(max(offsets.start, self._positions.get(partition, 0)), offsets.stop)
            for partition, offsets in ranges.items()
        }
        async for records in read(self._cluster, unread):
            for record in records:
                with suppress(ValueError):
                    self._note(Escalation.model_validate_json(record.value or b""))
        self._positions = {partition: offsets.stop for partition, offsets in ranges.items()}
        return self._open.values()

    def _note(self, escalation: Escalation) -> None:
        if escalation.status == "open":
            node = escalation.node if escalation.flow == self._flow else None
            self._open[escalation.id] = Opened(node, escalation.opened_at.timestamp())
        else:
            self._open.pop(escalation.id, None)
