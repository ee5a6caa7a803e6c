"""A message as the body for one of Slack's incoming webhooks.

Whatever a run or a server wrote is escaped and goes into `plain_text`, in which Slack makes no
mentions, links or formatting.
"""

import html

from agents_stream.core.jsonio import Json, as_text
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.webhooks.messages import Message, OpenedEscalation

HEADER_CHARACTERS = 150
SECTION_CHARACTERS = 3000
_TIME = "%Y-%m-%d %H:%M:%S %Z"


def slack_body(message: Message) -> dict[str, Json]:
    data = message.data
    title, *parts = _of_alert(data) if isinstance(data, Alert) else _of_escalation(data)
    title = f"{message.flow}: {title}"
    blocks: list[Json] = [{"type": "header", "text": _plain(title, HEADER_CHARACTERS)}]
    blocks += [
        {"type": "section", "text": _plain(part, SECTION_CHARACTERS)}
        for part in parts
        if part.strip()
    ]
    if message.link:
        link = {"type": "mrkdwn", "text": f"<{message.link}|Open in the studio>", "verbatim": True}
        blocks.append({"type": "section", "text": link})
    # Notifications show `text`, which Slack does parse. So it holds only names from the flow file.
    return {
        "text": _escaped(title, HEADER_CHARACTERS),
        "blocks": blocks,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _of_alert(alert: Alert) -> list[str]:
    if not alert.cleared_at:
        return [f"alert {alert.rule} is firing", alert.message]
    raised = f"It was raised at {alert.raised_at:{_TIME}}: {alert.message}"
    return [f"alert {alert.rule} has cleared", raised]


def _of_escalation(asked: OpenedEscalation) -> list[str]:
    facts = {
        "Asked by": asked.name,
        "Priority": asked.priority,
        "Deadline": asked.deadline and f"{asked.deadline:{_TIME}}",
        "For": asked.assignee,
        "Tenant": asked.tenant,
        "Event": asked.event_id,
        "ID": asked.id,
    }
    details = _lines(asked.details) if isinstance(asked.details, dict) else as_text(asked.details)
    return [f"{asked.node} needs a decision", asked.description, details, _lines(facts)]


def _lines(values: dict[str, Json]) -> str:
    return "\n".join(f"{name}: {as_text(v)}" for name, v in values.items() if v is not None)


def _plain(text: str, limit: int) -> dict[str, Json]:
    return {"type": "plain_text", "text": _escaped(text, limit), "emoji": False}


def _escaped(text: str, limit: int) -> str:
    """Escape `&`, `<` and `>`, and cut so that it fits even if an emoji counts as two."""
    pieces: list[str] = []
    size = 0
    for character in text:
        piece = html.escape(character, quote=False)
        if (size := size + len(piece) + (character > "\uffff")) >= limit:
            return "".join([*pieces, "…"])
        pieces.append(piece)
    return "".join(pieces)
