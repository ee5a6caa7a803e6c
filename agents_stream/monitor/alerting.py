"""Raises and clears alerts.

The alerts topic is the source of truth, so neither a restart nor a rebuild repeats an alert.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from agents_stream.core.log import log
from agents_stream.flow.monitoring import OverdueEscalation, Rule
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.escalations import OpenEscalations
from agents_stream.monitor.rules import Breach, breach_of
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
        self._escalations = OpenEscalations(cluster, flow)
        self._firing = RunStore(writer.path).alerts(firing=True, limit=MAX_PAGE)
        self._in_sync = False
        self._within_limit_since: dict[str, float] = {}

    async def evaluate(self, rules: Mapping[str, Rule], now: float) -> None:
        """Evaluate every rule as of `now`. Raises BrokerError.

        All traces up to `now` must have been read.
        """
        if not self._in_sync:
            await self._restore()
        wanted = any(isinstance(rule, OverdueEscalation) for rule in rules.values())
        opened = await self._escalations.refresh() if wanted else ()
        for name, rule in rules.items():
            firing = [alert for alert in self._firing if alert.rule == name]
            if breach := breach_of(rule, self._recent, opened, now):
                self._within_limit_since.pop(name, None)
                if not firing:
                    await self._publish(self._raised(name, rule, breach))
            elif now - self._within_limit_since.setdefault(name, now) >= rule.clear_after:
                for alert in firing:
                    await self._publish(_cleared(alert))
        for alert in [alert for alert in self._firing if alert.rule not in rules]:
            await self._publish(_cleared(alert))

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
