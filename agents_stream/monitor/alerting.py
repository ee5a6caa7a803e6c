"""Raises and clears alerts.

The alerts topic is the source of truth, so neither a restart nor a rebuild repeats an alert.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from agents_stream.core.log import log
from agents_stream.flow.monitoring import (
    BacklogAge,
    DeadLetters,
    EscalationDeadline,
    Monitoring,
    OverdueEscalation,
    Rule,
    Stalled,
)
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.backlog import Backlog
from agents_stream.monitor.dead_letters import OpenDeadLetters
from agents_stream.monitor.escalations import Opened, OpenEscalations
from agents_stream.monitor.rules import Breach, backlog_breach, breach_of, dead_letter_breach
from agents_stream.monitor.store import MAX_PAGE, RunStore
from agents_stream.monitor.windows import RecentTallies
from agents_stream.monitor.writer import StoreWriter
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read_all
from agents_stream.runtime.topics import Topics


class Alerting:
    """Publishes an alert when a rule's limit is exceeded, and clears it once that is over."""

    def __init__(
        self, cluster: Cluster, flow: str, writer: StoreWriter, recent: RecentTallies
    ) -> None:
        self._cluster, self._flow, self._writer, self._recent = cluster, flow, writer, recent
        self._topic = Topics(flow).alerts
        store = RunStore(writer.path)
        self.escalations = OpenEscalations(cluster, flow)
        self.backlog = Backlog(cluster, store)
        self.dead_letters = OpenDeadLetters(cluster, flow)
        self.published: dict[tuple[str, datetime], Alert] = {}
        """Each alert's latest record on the topic, by its rule and when it was raised."""
        self._firing = store.alerts(firing=True, limit=MAX_PAGE)
        self._in_sync = False
        self._within_limit_since: dict[str, float] = {}

    async def evaluate(self, settings: Monitoring, now: float) -> None:
        """Evaluate every rule as of `now`. Raises BrokerError.

        All traces up to `now` must have been read.
        """
        if not self._in_sync:
            await self._restore()
        rules, wanted = settings.alerts, settings.has_rule(OverdueEscalation, EscalationDeadline)
        opened = await self.escalations.refresh() if wanted else ()
        for name, rule in rules.items():
            firing = [alert for alert in self._firing if alert.rule == name]
            if (breach := self._breach_of(rule, opened, now)) == "unknown":
                self._within_limit_since.pop(name, None)
            elif breach:
                self._within_limit_since.pop(name, None)
                # Only in the store, since the topic has one record that raises an alert.
                self._writer.note_alerts(alert.replace(**breach._asdict()) for alert in firing)
                if not firing:
                    await self._publish(self._raised(name, rule, breach))
            elif now - self._within_limit_since.setdefault(name, now) >= rule.clear_after:
                for alert in firing:
                    await self._publish(_cleared(alert))
        for alert in [alert for alert in self._firing if alert.rule not in rules]:
            await self._publish(_cleared(alert))

    def _breach_of(
        self, rule: Rule, opened: Iterable[Opened], now: float
    ) -> Breach | Literal["unknown"] | None:
        if isinstance(rule, Stalled | BacklogAge):
            nodes = self.backlog.nodes
            return "unknown" if nodes is None else backlog_breach(rule, nodes)
        if isinstance(rule, DeadLetters):
            counts = self.dead_letters.by_node
            return "unknown" if counts is None else dead_letter_breach(rule, counts)
        return breach_of(rule, self._recent, opened, now)

    async def _restore(self) -> None:
        """Learn which alerts are firing by reading the whole alerts topic."""
        ranges = await self._cluster.offset_ranges(await self._cluster.partitions(self._topic))
        alerts = []
        for record in await read_all(self._cluster, ranges):
            with suppress(ValueError):
                alerts.append(Alert.model_validate_json(record.value or b""))
        self._note(*alerts)

    async def _publish(self, alert: Alert) -> None:
        self._in_sync = False  # a send that fails may have arrived all the same
        await self._cluster.publish(self._topic, alert.rule, alert)
        self._note(alert)
        if alert.cleared_at:
            log.info("alert cleared", rule=alert.rule)
        else:
            log.warning("alert raised", rule=alert.rule, message=alert.message)

    def _note(self, *alerts: Alert) -> None:
        self._writer.note_alerts(alerts)
        self.published |= {(alert.rule, alert.raised_at): alert for alert in alerts}
        latest = {(alert.rule, alert.raised_at): alert for alert in (*self._firing, *alerts)}
        self._firing = [alert for alert in latest.values() if not alert.cleared_at]
        self._in_sync = True

    def _raised(self, name: str, rule: Rule, breach: Breach) -> Alert:
        return Alert(
            **breach._asdict(),
            flow=self._flow,
            rule=name,
            type=rule.type,
            node=rule.node,
            status="firing",
            raised_at=datetime.now(UTC),
        )


def _cleared(alert: Alert) -> Alert:
    return alert.model_copy(update={"status": "cleared", "cleared_at": datetime.now(UTC)})
