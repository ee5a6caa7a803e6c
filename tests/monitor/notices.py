"""Alerts and escalations, as their topics hold them."""

from agents_stream.engine.records import Escalation
from agents_stream.monitor.alert import Alert
from tests.monitor.traces import ago, run_id


def alert(rule, age=0, cleared=None, **changes):
    given = {"flow": "desk", "rule": rule, "type": "stalled", "node": None, "raised_at": ago(age)}
    given |= {"value": 61, "threshold": 60, "message": "It stands still.", "status": "firing"}
    if cleared is not None:
        given |= {"status": "cleared", "cleared_at": ago(cleared)}
    return Alert(**given | changes)


def escalation(n, **changes):
    given = {
        "id": f"{run_id(n)}-desk-ask-0123456789ab-0",
        "status": "open",
        "flow": "desk",
        "node": "ask",
        "run_id": run_id(n),
        "root_run_id": run_id(n),
        "event_id": n,
        "name": "ask",
        "description": "",
        "details": {"question": "Refund?"},
        "outcomes": {"approve": "continue", "reject": "end"},
        "fields": {},
        "assignee": None,
        "priority": "normal",
        "opened_at": ago(0),
        "deadline": None,
    }
    return Escalation(**given | changes)
