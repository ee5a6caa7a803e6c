"""`webhooks_v1` has two messages that were delivered, and what that added to the monitor's store."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from agents_stream.monitor.config import load_config
from agents_stream.monitor.escalations import Opened
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.webhooks.messages import Message, of_alert, of_escalation
from agents_stream.monitor.webhooks.outbox import Outbox
from agents_stream.monitor.writer import StoreWriter
from tests.monitor.notices import escalation

FOLDER = Path(__file__).with_name("webhooks_v1")
LINES = (FOLDER / "messages.jsonl").read_text().splitlines()
RAISED, ASKED = map(Message.model_validate_json, LINES)


@pytest.fixture
def old_store(tmp_path):
    """The store of the first release."""
    with tarfile.open(FOLDER.with_name("v1") / "home.tar.xz") as archive:
        archive.extract(name := ".agents-stream/monitor/shop.sqlite", tmp_path, filter="data")
    return tmp_path / name


def test_a_store_from_before_webhooks_takes_them(old_store):
    before = RunStore(old_store).runs()
    with StoreWriter.open(old_store) as writer:
        (outbox := Outbox(writer, "ops")).subscribe(["alerts"])
        outbox.note_alerts([RAISED.data])
        outbox.finish(*outbox.pending.values())
        assert len(writer.sent("ops", "alerts")) == 1
    assert before.runs
    assert RunStore(old_store).runs() == before


def test_what_was_delivered_is_not_sent_again(old_store):
    with closing(sqlite3.connect(old_store)) as database:
        database.executescript((FOLDER / "store.sql").read_text())
    with StoreWriter.open(old_store) as writer:
        (outbox := Outbox(writer, "ops")).subscribe(["alerts", "escalations"])
        outbox.note_alerts([RAISED.data])
        opened = Opened("ask", ASKED.timestamp.timestamp())
        outbox.note_escalations({ASKED.data.id: opened, "another": opened})
        assert (list(outbox.pending), outbox.counts["delivered"]) == (["another"], 2)


def test_a_message_keeps_its_id_and_its_fields(write):
    flow = """
        name: desk
        traces: {content: full}
        monitor: {studio_url: "https://studio.example", webhooks: {ops: {url: ""}}}
    """
    config = load_config(write("flow.yaml", flow))
    assert of_alert(RAISED.data, config) == RAISED
    assert of_escalation(escalation(1, opened_at=ASKED.timestamp), None, config) == ASKED
