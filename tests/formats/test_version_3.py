"""`v3/` is what a conversation flow's worker left when it was killed. Those files never change.

Each key is named for where it stood. `make_v3.py` made them.
"""

import json
from pathlib import Path

import pytest

from tests.formats.make_v3 import OWNER_STATE, event
from tests.formats.stored_topics import assert_open_whole, read_records, restore_topics
from tests.support.conversations import LINES
from tests.support.servers import answer

FOLDER = Path(__file__).with_name("v3")
STORED = read_records(FOLDER)
KINDS = {
    "results": "result",
    "receipts": "receipt",
    "dead": "dead_letter",
    "escalations": "escalation",
    "node.conversation-keys": "conversation_message",
    "state.conversation-keys": "conversation_state",
    "node.reply": "node_message",
    "state.hold": "state",
    "state.ask": "state",
}


@pytest.mark.parametrize("topic", KINDS)
def test_every_record_opens_whole_and_fits_its_published_schema(topic):
    values = [r["value"] for r in STORED if r["topic"] == f"stored.{topic}" and r["value"]]
    assert_open_whole(values, KINDS[topic])


def test_it_holds_each_kind_of_state():
    latest = {record["key"]: record["value"] for record in STORED if record["topic"] == OWNER_STATE}
    values = [json.loads(value) for value in latest.values() if value]
    assert {value["kind"] for value in values} == {
        *("checkpoint", "conversation", "arrival", "history"),
        *("wait_scope", "open_slots", "pending_cancel", "mark"),
    }
    queued = {value["event"]["id"] for value in values if value["kind"] == "arrival"}
    assert queued == {"burst-1", "burst-2", "busy-2", "busy-3", "decided-2"}


def test_its_conversations_go_on_where_they_stood(cli, kafka, model, write, name):
    restore_topics(kafka, STORED, name)
    model.script = lambda request: answer(f"Re: {request.prompt}")
    text = (FOLDER / "flow.yaml").read_text().replace("name: stored", f"name: {name}")
    cli.environment["MODEL_URL"] = model.url
    worker = cli.start("worker", flow := write("flow.yaml", text)).ready()
    cli("dead", "retry", flow, "--cause", "tool_error")
    later = ["idle-1", "idle-3", "asked-2"]
    kafka.produce(f"{name}.input", [*map(event, later), event("waiting-2", answers="waiting-1")])

    kafka.wait_for(f"{name}.results", 13)
    assert worker.stop() == 0
    endings = [
        (" ".join(r["event_ids"]), str(r["error"]["code"] if r["error"] else r["output"]))
        for r in kafka.records(f"{name}.results")
    ]
    # A run's output is its number among its key's runs.
    assert sorted(endings) == [
        ("asked-1", "superseded"),
        ("asked-2", "2"),
        ("burst-1 burst-2", "1"),
        ("busy-1", "1"),
        ("busy-2 busy-3", "2"),
        ("decided-1", "1"),
        ("decided-2", "2"),
        ("failed-1", "1"),
        ("failed-1", "tool_error"),
        ("idle-1 idle-2", "1"),
        ("idle-3", "2"),
        ("unread-1", "1"),
        ("waiting-1 waiting-2", "1"),
    ]
    turns = [[m["content"] for m in call.messages if m["role"] != "system"] for call in model.calls]
    assert sorted(turns) == [
        ["asked-1", "Re: asked-1", "asked-2"],
        ["burst-1 burst-2"],
        ["busy-1"],
        ["busy-1", "Re: busy-1", "busy-2 busy-3"],
        ["decided-1", "Re: decided-1", "decided-2"],
        ["idle-1 idle-2", "Re: idle-1 idle-2", "idle-3"],
        ["unread-1"],
    ]
    assert sorted((r["event_id"], r["status"]) for r in kafka.records(f"{name}.receipts")) == [
        ("burst-1", "merged"),
        ("busy-2", "merged"),
        ("idle-1", "merged"),
        ("waiting-2", "delivered"),
    ]
    closed = [each for each in kafka.records(f"{name}.escalations") if each["status"] != "open"]
    assert sorted((each["event_id"], each["status"]) for each in closed) == [
        ("asked-1", "cancelled"),
        ("decided-1", "decided"),
    ]
    ledger = cli.status(flow)
    assert {line: ledger[line] for line in (*LINES, "running", "waiting") if ledger[line]} == {
        "received": 13,
        "duplicates": 1,
        "merged": 3,
        "delivered": 1,
    }
