"""Works out which messages a webhook has yet to get.

No message is stored. What is pending is what the alert and escalation topics hold, less the keys
that the store lists as sent. So it outlasts a restart, and no run's text is copied anywhere.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from agents_stream.core.data import Data
from agents_stream.flow.webhooks import Kind
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.escalations import Opened
from agents_stream.monitor.schema import microseconds
from agents_stream.monitor.writer import StoreWriter

Outcome: TypeAlias = Literal["delivered", "failed", "dropped"]

RECENT_SECONDS = 3600
"""A new webhook is sent the open escalations that are at most this old."""
_FACT = "webhooks"


class WebhookState(Data):
    """What the store keeps of a webhook, beside the keys of its messages."""

    v: Literal[1] = 1
    since: dict[Kind, float] = {}
    """The Unix time at which it began to get each kind of message."""
    counts: dict[Outcome, int] = {"delivered": 0, "failed": 0, "dropped": 0}


class Pending(NamedTuple):
    kind: Kind
    key: str
    """An escalation's ID, or an alert's rule, time and status."""
    at: float
    alert: Alert | None = None


class Outbox:
    """One webhook's pending messages."""

    def __init__(self, writer: StoreWriter, name: str) -> None:
        self.name = name
        self.pending: dict[str, Pending] = {}
        self._writer = writer
        self._state = WebhookState.model_validate(_states(writer).get(name, {}))
        self._sent = {kind: writer.sent(name, kind) for kind in self._state.since}

    @property
    def counts(self) -> Mapping[Outcome, int]:
        return self._state.counts

    def subscribe(self, kinds: Collection[Kind]) -> None:
        """Begin with the kinds that are new, and forget the ones that are gone."""
        since = self._state.since
        for kind in since.keys() - kinds:
            self._writer.remove_sent(self.name, kind, self._sent[kind])
        self._sent = {kind: self._sent.get(kind, set()) for kind in kinds}
        self.pending = {key: each for key, each in self.pending.items() if each.kind in kinds}
        self._state.since = {kind: since.get(kind, time.time()) for kind in kinds}
        self._save()

    def note_alerts(self, alerts: Iterable[Alert]) -> None:
        """Take each alert's latest record. One that cleared before it subscribed is history."""
        if (since := self._state.since.get("alerts")) is None:
            return
        for alert in alerts:
            if alert.cleared_at and alert.cleared_at.timestamp() < since:
                continue
            raised = alert.replace(status="firing", cleared_at=None)
            for each in (raised, alert) if alert.cleared_at else (raised,):
                key = f"{each.rule}/{microseconds(each.raised_at)}/{each.status}"
                if key not in self._sent["alerts"]:
                    at = (each.cleared_at or each.raised_at).timestamp()
                    self.pending[key] = Pending("alerts", key, at, each)

    def note_escalations(self, opened: Mapping[str, Opened]) -> None:
        """Take all the open escalations. One that has closed is no longer pending."""
        if (since := self._state.since.get("escalations")) is None:
            return
        sent = self._sent["escalations"]
        if closed := sent - opened.keys():
            self._writer.remove_sent(self.name, "escalations", closed)
            sent -= closed
        self.pending = {key: each for key, each in self.pending.items() if each.alert} | {
            key: Pending("escalations", key, each.at)
            for key, each in opened.items()
            if key not in sent and each.at > since - RECENT_SECONDS
        }

    def finish(self, message: Pending) -> None:
        """Never send this message again."""
        self._writer.add_sent(self.name, message.kind, message.key)
        self._sent[message.kind].add(message.key)
        self.pending.pop(message.key, None)

    def count(self, outcome: Outcome) -> None:
        self._state.counts[outcome] += 1
        self._save()

    def _save(self) -> None:
        self._writer.set_fact(_FACT, _states(self._writer) | {self.name: self._state.model_dump()})


def forget_others(writer: StoreWriter, names: Collection[str]) -> None:
    """Remove what the store keeps of any webhook but these."""
    if gone := _states(writer).keys() - names:
        for name in gone:
            Outbox(writer, name).subscribe(())
        writer.set_fact(_FACT, {n: each for n, each in _states(writer).items() if n not in gone})


def _states(writer: StoreWriter) -> dict[str, object]:
    return writer.fact(_FACT) or {}
