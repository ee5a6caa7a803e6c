import csv
import statistics
from collections import Counter
from datetime import datetime

import pytest

from agents_stream.batch.budget import rows_affordable
from tests.support.kafka import eventually
from tests.support.servers import after, answer

FLOW = """
input: {id: n}
nodes:
  ask: {type: agent, prompt: "{{ $vars.start.output.n }}"}
"""
# Each call then costs 0.02: 10 tokens in, and 5 out.
PRICE = {"input": 1000, "output": 2000}


@pytest.fixture
def rows(write):
    return write("rows.jsonl", [{"n": n} for n in range(200)])


def test_an_estimate_predicts_the_rest_and_no_row_runs_twice(cli, flow_file, model, rows):
    model.script = lambda request: after(0.2, answer("fine"))
    command = ("run", flow_file(FLOW, price=PRICE, max_in_flight=5), "--input", rows)
    (found,) = cli.json(*command, "--estimate", "--sample", 20, "--json")
    assert (found["rows"], found["model_calls"], found["input_tokens"]) == (180, 180, 1800)
    assert found["cost"] == pytest.approx(3.6)
    assert found["seconds"] >= 180 * 0.2 / 5
    sampled = [int(request.prompt) for request in model.calls]
    assert len(sampled) == 20 < max(sampled)

    assert "for the other 170 rows" in cli(*command, "--estimate", "--sample", 10).stdout
    model.reply_with(answer("fine"))
    assert [result["event_id"] for result in cli.json(*command)] == list(range(200))
    assert sorted(int(request.prompt) for request in model.calls) == list(range(200))


def test_a_budget_stops_the_batch_which_resumes_later(cli, flow_file, model, rows, tmp_path):
    command = ("run", flow_file(FLOW, price=PRICE), "--input", rows, "--output", "out.csv")

    def statuses():
        table = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
        return Counter(row["status"] for row in table)

    done = cli(*command, "--budget", 0.99, expect=3)
    assert statuses() == {"succeeded": 50, "not_started": 150}
    assert "costing 1.00" in done.stderr
    assert "higher --budget" in done.stderr
    cli(*command, "--budget", 0.99, expect=3)
    assert len(model.calls) == 50
    cli(*command, "--budget", 100)
    assert (statuses(), len(model.calls)) == ({"succeeded": 200}, 200)


def test_lines_that_are_no_data_start_no_run_and_a_batch_still_resumes(
    cli, flow_file, model, write
):
    parts = ["".join(f"{n},é\n" for n in range(start, start + 10)) for start in (0, 10)]
    content = f"n,note\n{parts[0]}(10 rows)\nN,Note\n{parts[1]}(10 rows)\n"
    file = write("in.csv", content.encode("cp1252"))
    command = ("run", flow_file(FLOW, price=PRICE), "--input", file)
    said = cli(*command, "--budget", 0.29, expect=3).stderr
    assert ("read as cp1252" in said, "left out 3 lines" in said) == (True, True)
    assert "15 succeeded, 0 blocked, 0 failed, 5 not started" in said
    assert [result["event_id"] for result in cli.json(*command)] == list(map(str, range(20)))
    assert len(model.calls) == 20


def test_a_budget_needs_prices(offline, flow_file, rows):
    done = offline("run", flow_file(FLOW), "--input", rows, "--budget", 1, expect=2)
    assert "what model 'default' costs" in done.stderr


@pytest.mark.parametrize(
    ("spent", "finished", "under_way", "waiting", "more"),
    [
        (0, 0, 0, 0, 2),
        (0, 0, 0, 2, 2),
        (0, 30, 10, 0, 20),
        (5, 100, 40, 0, 60),
        (9, 900, 40, 50, 10),
        (9.999, 100, 0, 0, 1),
        (10, 100, 0, 0, 0),
    ],
)
def test_rows_start_only_as_far_as_the_budget_is_known_to_reach(
    spent, finished, under_way, waiting, more
):
    assert rows_affordable(10, spent, finished, under_way, waiting) == more


def test_live_events_do_not_queue_behind_a_backfill(cli, kafka, flow_file, model, name, write):
    model.script = lambda request: after(1, answer("fine"))
    flow = flow_file(FLOW, max_in_flight=20)
    cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{"n": "before"}] * 6)
    kafka.wait_for(f"{name}.results", 6)
    cli.start("run", flow, "--input", write("many.jsonl", [{"n": n} for n in range(4000)]))
    eventually(lambda: len(model.calls) > 60)
    kafka.produce(f"{name}.input", [{"n": "live"}] * 3)

    def live():
        found = [r for r in kafka.records(f"{name}.results") if r["event_id"] == "live"]
        return found if len(found) == 3 else None

    times = [
        (datetime.fromisoformat(r["finished_at"]) - datetime.fromisoformat(r["started_at"]))
        for r in eventually(live)
    ]
    # Behind all the rows, they would take over three minutes.
    assert statistics.median(times).total_seconds() < 10
    assert len(model.calls) < 1000
