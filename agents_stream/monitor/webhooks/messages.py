"""What a webhook is told. With `format: json`, a `Message` is the request's body."""

from datetime import datetime
from typing import Literal
from urllib.parse import quote

from agents_stream.core.data import Data, Omissible
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.records import Escalation
from agents_stream.guardrails.redaction import Redactor
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.config import MonitorConfig
from agents_stream.steps.context import RunContext


class OpenedEscalation(Data):
    """A new escalation. What came from its run is masked as `traces.content` asks."""

    id: str
    flow: str
    """The flow that asks. In a child run, that is the called flow."""
    node: str
    run_id: str
    root_run_id: str
    event_id: str | int | None
    tenant: Omissible = None
    name: str
    description: str
    details: Json
    """The arguments, such as `question`, or null if they are left out."""
    outcomes: list[str]
    assignee: str | None
    priority: str
    opened_at: datetime
    deadline: datetime | None


class Message(Data):
    """The body of a request to a webhook."""

    v: Literal[1] = 1
    id: str
    """The same in every attempt, and in the `webhook-id` header."""
    type: Literal["alert.raised", "alert.cleared", "escalation.opened"]
    timestamp: datetime
    """When it happened."""
    flow: str
    link: str | None
    """Its page in the studio, if `monitor.studio_url` is set."""
    data: Alert | OpenedEscalation


def of_alert(alert: Alert, config: MonitorConfig) -> Message:
    return Message(
        id=_message_id(config.flow, alert.rule, alert.raised_at.isoformat(), alert.status),
        type="alert.cleared" if alert.cleared_at else "alert.raised",
        timestamp=alert.cleared_at or alert.raised_at,
        flow=config.flow,
        link=_link(config, "overview"),
        data=alert,
    )


def of_escalation(asked: Escalation, context: RunContext | None, config: MonitorConfig) -> Message:
    """Only the run's `context` has guardrails' matches, so without it no text counts as masked."""
    content = "none" if config.content == "masked" and not context else config.content
    redactor, event_id = Redactor(content, context), asked.event_id
    # As in a trace, an event's ID is masked and never left out.
    told = {
        "event_id": redactor.text(event_id) if isinstance(event_id, str) else event_id,
        "details": redactor.value(asked.details),
        "assignee": as_text(redactor.value(asked.assignee)) or None,
        "outcomes": list(asked.outcomes),
    }
    return Message(
        id=_message_id(config.flow, asked.id),
        type="escalation.opened",
        timestamp=asked.opened_at,
        flow=config.flow,
        link=_link(config, "review", asked.id),
        data=OpenedEscalation.model_validate(vars(asked) | told),
    )


def _message_id(*parts: str) -> str:
    return f"msg_{stable_id(*parts)}"


def _link(config: MonitorConfig, *page: str) -> str | None:
    base = config.settings.studio_url
    return f"{base}/#/{'/'.join(quote(part, safe='') for part in page)}" if base else None
