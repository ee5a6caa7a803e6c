"""`v1/` is what workers of format version 1 left on their topics. Those files never change."""

import json
from pathlib import Path

import pytest

from agents_stream.evaluation import History
from tests.formats.stored_topics import (
    assert_open_whole,
    holds_all_of,
    read_records,
    restore_topics,
)
from tests.support.kafka import eventually
from tests.support.servers import answer

FOLDER = Path(__file__).with_name("v1")
STORED = read_records(FOLDER)
KINDS = {
    "input": "event",
    "results": "result",
    "traces": "trace",
    "dead": "dead_letter",
    "escalations": "escalation",
    "decisions": "decision",
    "refusals": "refusal",
    "registry": "agent_card",
    "node": "node_message",
    "state": "state",
    "meta": "meta",
}


@pytest.mark.parametrize("topic", KINDS)
def test_every_record_opens_whole_and_fits_its_published_schema(topic):
    values = [r["value"] for r in STORED if r["topic"].split(".")[1] == topic and r["value"]]
    assert_open_whole(values, KINDS[topic])


def test_the_runs_that_it_left_open_are_finished(cli, kafka, model, api, write, name):
    restore_topics(kafka, STORED, name)
    model.script = lambda request: answer(request.prompt)
    flow = write(
        "flow.yaml", (FOLDER / "flow.yaml").read_text().replace("name: stored", f"name: {name}")
    )
    cli.start("worker", flow, MODEL_URL=model.url).ready()
    (asked,) = cli.json("review", "list", flow, "--json")
    cli("review", "decide", flow, asked["id"], "--outcome", "approve")
    cli("dead", "retry", flow, "--cause", "tool_error")
    kafka.produce(f"{name}.input", [{"id": "done", "text": "a duplicate"}])

    results = kafka.wait_for(f"{name}.results", 8)
    assert {r["event_id"]: r["output"] for r in results if r["status"] == "succeeded"} == {
        "done": "done",
        "failed": {"ok": True},
        "packed": 50_000,
        "saved": {"content": "pay"},
        "waits": [{"content": "nothing"}, {"content": "Write to a@example.com"}],
    }
    assert all(request.tool_results for request in model.calls)
    assert eventually(lambda: cli.status(flow)["duplicates"] == 1)


def test_a_stored_evaluation_opens_whole(tmp_path):
    stored, history = (FOLDER / "evaluation.json").read_text(), History("triage", tmp_path)
    history.folder.mkdir(parents=True)
    (history.folder / "old.json").write_text(stored)
    (evaluation,) = history.all()
    assert holds_all_of(json.loads(evaluation.model_dump_json()), json.loads(stored))
    assert evaluation.score == 15 / 16
