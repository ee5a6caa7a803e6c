"""Raises and clears alerts.

The alerts topic is the source of truth, so neither a restart nor a rebuild repeats an alert.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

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
from agents_stream.monitor.rules import (
    Breach,
    backlog_breach,
    backlog_times,
    breach_of,
    dead_letter_breach,
    dead_letter_count,
    value_of,
)
from agents_stream.monitor.schema import width_for
from agents_stream.monitor.store import MAX_PAGE, RunStore
from agents_stream.monitor.views import RuleState
from agents_stream.monitor.windows import RecentTallies
from agents_stream.monitor.writer import StoreWriter
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read_all
from agents_stream.runtime.topics import Topics

_CLEARING = "It is no longer over its limit, and clears if that lasts for `clear_after`."


class _Reading(NamedTuple):
    value: float | None
    breach: Breach | None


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
        self._states: list[RuleState] | None = None
        self._within_limit_since: dict[str, float] = {}

    async def evaluate(self, settings: Monitoring, now: float) -> None:
        """Evaluate every rule as of `now`. Raises BrokerError.

        All traces up to `now` must have been read.
        """
        if not self._in_sync:
            await self._restore()
        rules, wanted = settings.alerts, settings.has_rule(OverdueEscalation, EscalationDeadline)
        opened = await self.escalations.refresh() if wanted else ()
        states = [
            await self._apply(name, rule, self._read(rule, opened, now), now)
            for name, rule in rules.items()
        ]
        for alert in [alert for alert in self._firing if alert.rule not in rules]:
            await self._publish(_cleared(alert))
        if states != self._states:
            self._writer.set_fact("rule_states", states)
            self._states = states

    async def _apply(
        self, name: str, rule: Rule, reading: _Reading | None, now: float
    ) -> RuleState:
        """Raise, update or clear a rule's alert. Only the store gets a firing one's new figures."""
        firing = [alert for alert in self._firing if alert.rule == name]
        if reading is None:
            self._within_limit_since.pop(name, None)
            state = "firing" if firing else "unknown"
        elif breach := reading.breach:
            self._within_limit_since.pop(name, None)
            self._writer.note_alerts(alert.replace(**breach._asdict()) for alert in firing)
            if not firing:
                await self._publish(self._raised(name, rule, breach))
            state = "firing"
        elif now - self._within_limit_since.setdefault(name, now) >= rule.clear_after:
            for alert in firing:
                await self._publish(_cleared(alert))
            state = "ok"
        else:
            latest = {"value": reading.value or 0, "message": _CLEARING}
            self._writer.note_alerts(alert.replace(**latest) for alert in firing)
            state = "clearing" if firing else "ok"
        return RuleState(
            name=name,
            settings=dict(rule),
            state=state,
            value=reading.value if reading else None,
            since=_start_of_window(rule, now),
        )

    def _read(self, rule: Rule, opened: Collection[Opened], now: float) -> _Reading | None:
        """Return None while what the rule needs has not been read from Kafka."""
        if isinstance(rule, Stalled | BacklogAge):
            if (nodes := self.backlog.nodes) is None:
                return None
            longest = max(backlog_times(rule, nodes).values(), default=0)
            return _Reading(longest, backlog_breach(rule, nodes))
        if isinstance(rule, DeadLetters):
            if (counts := self.dead_letters.by_node) is None:
                return None
            return _Reading(dead_letter_count(rule, counts), dead_letter_breach(rule, counts))
        measured = rule, self._recent, opened, now
        return _Reading(value_of(*measured), breach_of(*measured))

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


def _start_of_window(rule: Rule, now: float) -> datetime | None:
    if not (window := getattr(rule, "window", None)):
        return None
    width = width_for(window)
    return datetime.fromtimestamp((now - window) // width * width, UTC)


def _cleared(alert: Alert) -> Alert:
    return alert.model_copy(update={"status": "cleared", "cleared_at": datetime.now(UTC)})
