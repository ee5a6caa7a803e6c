"""Measures how long work has waited at each node, for the `stalled` and `backlog_age` rules.

Traces only show steps that have ended, so this compares the nodes' topics with their checkpoints.
"""

import time
from typing import NamedTuple

from agents_stream.core.errors import BrokerError
from agents_stream.engine.controls import PAUSED_BY
from agents_stream.flow.outline import Outline
from agents_stream.guardrails.redaction import Redactor
from agents_stream.monitor.config import MonitorConfig
from agents_stream.monitor.store import RunStore
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.groups import is_served
from agents_stream.runtime.kafka.ledger import read_ledger
from agents_stream.runtime.kafka.oldest import Oldest, OldestRecords

LONGEST_REASON = 500


class NodeBacklog(NamedTuple):
    """The figures of a node that has unfinished records, in seconds."""

    age: float
    """How long the oldest has waited."""
    stalled: float
    """How long they have stood still, since an operator's pause if there was one."""
    reason: str | None = None


class _Front(NamedTuple):
    """The Unix times since which a partition's oldest record has waited, and has been paused."""

    since: float
    paused_since: float | None


class _Waiting:
    """Follows one node from look to look, for as long as it has unfinished records."""

    def __init__(self, empty_at: float | None) -> None:
        """`empty_at` is when it was last seen with none, or None at the monitor's first look."""
        self.moved_at = 0.0
        self.is_held = False
        """Whether an operator has paused it."""
        self._empty_at = empty_at
        self._fronts: dict[tuple[str, int, int], _Front] = {}

    def note(self, records: list[Oldest], now: float) -> None:
        before, self._fronts = self._fronts, {}
        is_first_look = not before and self._empty_at is None
        for position, timestamp, paused in records:
            # Upstream's timestamps may be missing, in the future, or from long before the record.
            written = max(min(timestamp, now), self._empty_at or 0) if timestamp > 0 else now
            since, paused_since = before.get(position, _Front(written, None))
            paused_since = paused_since or (since if is_first_look else now)
            self._fronts[position] = _Front(since, paused_since if paused else None)
        if is_first_look:
            self.moved_at = self.oldest
        elif not before or before.keys() - self._fronts.keys():
            self.moved_at = now

    def restart_clock(self, now: float) -> None:
        self.moved_at = now
        self._fronts = {at: _Front(each.since, None) for at, each in self._fronts.items()}

    @property
    def oldest(self) -> float:
        return min(each.since for each in self._fronts.values())

    @property
    def still_since(self) -> float:
        """An outage counts though other steps end, such as those that memory answers."""
        return min([self.moved_at, *filter(None, (e.paused_since for e in self._fronts.values()))])


class Backlog:
    """Keeps the figures of each node that has unfinished records."""

    def __init__(self, cluster: Cluster, store: RunStore) -> None:
        self._cluster, self._store = cluster, store
        self.nodes: dict[str, NodeBacklog] | None = None
        """None while they are not known."""
        self._records: OldestRecords | None = None
        self._waiting: dict[str, _Waiting] = {}
        self._looked_at: float | None = None

    async def refresh(self, config: MonitorConfig) -> None:
        """Measure anew, if a rule needs that. Raises BrokerError."""
        if config.outline != (self._records.flow if self._records else None):
            self._records = OldestRecords(self._cluster, config.outline) if config.outline else None
            self._waiting, self._looked_at, self.nodes = {}, None, None
        if not self._records:
            return
        nodes = None
        try:
            nodes = await self._look(self._records, config.settings.backlog_limit)
        finally:
            self.nodes = nodes

    async def _look(self, records: OldestRecords, limit: float) -> dict[str, NodeBacklog] | None:
        now, found = time.time(), await records.by_node()
        before, self._looked_at = self._looked_at, now
        self._waiting = {node: self._waiting.get(node) or _Waiting(before) for node in found}
        for node, each in self._waiting.items():
            each.note(found[node], now)
            each.moved_at = self._store.last_step_at(node, each.moved_at, now) or each.moved_at
        if before is None:
            return None  # one look can't tell whether a node that leaves no traces is moving
        # The ledger costs more to read, so it is asked only about nodes that are near a limit.
        slow = [n for n, e in self._waiting.items() if e.is_held or now - e.still_since > limit / 2]
        reasons = await self._explain(records.flow, slow, now) if slow else {}
        return {
            node: NodeBacklog(now - each.oldest, now - each.still_since, reasons.get(node))
            for node, each in self._waiting.items()
        }

    async def _explain(self, flow: Outline, nodes: list[str], now: float) -> dict[str, str]:
        """Return what holds each node up, and note which of them an operator has paused."""
        try:
            ledger = await read_ledger(self._cluster, flow)
            reasons = {node: each.paused or "" for node, each in ledger.nodes.items()}
            own_pauses = set(map(str, ledger.pauses))
        except BrokerError as error:  # such as a hanging transaction, which is the reason then
            reasons, own_pauses = dict.fromkeys(nodes, str(error)), set()
        found = {}
        for node in nodes:
            waiting, reason = self._waiting[node], reasons.get(node, "")
            # A killed worker leaves its last reason behind, a calling flow's pause too.
            if (
                reason not in own_pauses
                and await is_served(self._cluster, flow.name, node) is False
            ):
                reason = "No worker serves it."
            waiting.is_held = reason.startswith(PAUSED_BY)
            if waiting.is_held:
                waiting.restart_clock(now)
            # A provider's error may quote the request, so it is masked as in logs.
            found[node] = Redactor().text(reason, LONGEST_REASON)
        return found
