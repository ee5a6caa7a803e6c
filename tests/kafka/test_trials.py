"""`run` and the studio never answer live events with a version that workers don't serve."""

import pytest

from tests.support.kafka import eventually
from tests.support.servers import after, answer

FLOW = "input: {id: n}\nnodes: {reply: {type: agent, prompt: '%s {{ $vars.start.output.n }}'}}"


@pytest.fixture
def live(flow_file, model):
    model.script = lambda request: answer(request.prompt)
    return flow_file(FLOW % "live", "live.yaml", partitions=2)


@pytest.fixture
def draft(flow_file):
    return flow_file(FLOW % "draft", "draft.yaml", partitions=2)


def answers_to_live_events(kafka, name, count):
    def found():
        results = [r for r in kafka.records(f"{name}.results") if not r["origin"]["row"]]
        return len(results) == count and {r["output"]["content"].split()[0] for r in results}

    return eventually(found, 90)


def test_beside_a_worker_a_draft_is_refused_and_a_backfill_runs(
    cli, kafka, write, name, live, draft
):
    cli.start("worker", live).ready()
    rows = write("in.jsonl", [{"n": -1}])
    said = cli("run", draft, "--input", rows, expect=2).stderr
    assert "live workers serve version" in said
    assert "another `name`" in said
    assert kafka.records(f"{name}.input") == []

    studio = cli.start("studio", draft, "--workers", "--no-monitor", "--port", 0)
    eventually(lambda: "live workers serve version" in studio.output, 60, lambda: studio.output)
    kafka.produce(f"{name}.input", [{"n": n} for n in range(50)])
    assert cli.json("run", live, "--input", rows)[0]["output"] == {"content": "live -1"}
    assert answers_to_live_events(kafka, name, 50) == {"live"}
    studio.stop()


def test_a_run_gives_way_to_a_worker_that_starts_later(cli, kafka, model, write, name, live, draft):
    model.script = lambda r: after(300 if r.prompt == "draft -1" else 0, answer(r.prompt))
    trial = cli.start("run", draft, "--input", write("in.jsonl", [{"n": -1}]))
    eventually(lambda: model.calls)
    # The trial keeps `reply` to itself, so only a look at each record can stop it in time.
    first = cli.start("worker", live, "--node=start")
    eventually(lambda: trial.running and "worker started" in first.output)
    eventually(lambda: len(members(kafka, f"{name}.all-nodes")) == 2 or not trial.running)
    kafka.produce(f"{name}.input", [{"n": n} for n in range(50)])
    assert trial.popen.wait(60) == 2
    assert "live workers serve version" in trial.output

    worker = cli.start("worker", live)
    assert answers_to_live_events(kafka, name, 50) == {"live"}
    kafka.wait_for(f"{name}.results", 51)
    first.stop(), worker.stop()
    resumed = cli("run", draft, "--input", "in.jsonl")
    assert "live -1" in resumed.stdout
    assert "1 row changed version midway" in resumed.stderr


def test_a_studio_that_has_met_a_worker_leaves_it_its_events(offline, write, name, live, draft):
    """On the embedded broker, where a studio otherwise takes over from stopped workers."""
    worker = offline.start("worker", live).ready()
    studio = offline.start("studio", draft, "--no-monitor", "--port", 0)
    eventually(lambda: "live workers serve version" in studio.output, 60, lambda: studio.output)
    worker.stop()
    offline("send", live, "--input", write("in.jsonl", [{"n": 1}]))
    eventually(lambda: "waiting for stopped workers" in studio.output, 90, lambda: studio.output)
    assert offline.status(live)["backlog"] == 1
    studio.stop()


def members(kafka, group):
    return kafka.admin.describe_consumer_groups([group])[group].result().members


def test_live_events_wait_for_workers_that_are_down(cli, kafka, model, write, name, live, draft):
    cli.start("worker", live).ready().stop()
    rows = write("in.jsonl", [{"n": -1}])
    assert cli.json("run", draft, "--input", rows)[0]["output"] == {"content": "draft -1"}

    model.script = lambda r: after(300 if r.prompt == "draft -1" else 0, answer(r.prompt))
    trial = cli.start("run", draft, "--input", rows)
    eventually(lambda: len(model.calls) == 2)
    kafka.produce(f"{name}.input", [{"n": n} for n in range(10)])
    assert trial.popen.wait(60) == 2
    assert "waiting for stopped workers" in trial.output
    assert "waiting for stopped workers" in cli("run", draft, "--input", rows, expect=2).stderr

    cli.start("worker", live)
    assert answers_to_live_events(kafka, name, 10) == {"live"}
