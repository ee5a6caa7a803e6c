"""A run ends under the version that it began with, whatever is deployed meanwhile."""

import time

from tests.support.kafka import eventually
from tests.support.rollouts import deploy, follow, send, versions
from tests.support.servers import after, refusal

OLD = """
input: {id: id}
nodes:
  ask: {type: escalation, args: {question: "Pay?"}, timeout: 2d, next: call}
  call: {type: flow, path: child.yaml, next: pay}
  pay: {type: python, function: "tools:pay", args: {child: "{{ $vars.call.output }}"}}
"""
NEW = """
input: {id: id}
nodes:
  review: {type: script, code: return 1, next: pay}
  pay: {type: python, function: "tools:pay", args: {child: none}}
"""
TOOLS = """
import os
def pay(child: str):
    import helpers
    return [helpers.WORD, child, os.environ["PAY_KEY"]]
"""


def decide(cli, kafka, flow, name, event_id):
    (asked,) = [e for e in kafka.records(f"{name}.escalations") if e["event_id"] == event_id]
    cli("review", "decide", flow, asked["id"], "--outcome", "approve")


def test_a_waiting_run_outlives_a_rename_a_restart_and_the_loss_of_its_files(
    cli, kafka, flow_file, write, name, tmp_path
):
    child = "nodes: {sign: {type: script, code: \"return 'old child'\"}}"
    flow_file(child, "child.yaml", f"{name}_child")
    write("tools.py", TOOLS)
    write("helpers.py", "WORD = 'old'")
    old = deploy(cli, flow := flow_file(OLD))
    worker = follow(cli, flow, PAY_KEY="k")
    kafka.produce(f"{name}.input", [{"id": "first"}, {"id": "second"}])
    kafka.wait_for(f"{name}.escalations", 2)

    write("helpers.py", "WORD = 'new'")
    (tmp_path / "child.yaml").unlink()
    began = time.monotonic()
    new = deploy(cli, flow_file(NEW))
    assert send(kafka, name, [{"id": "third"}], 1)["third"]["output"] == ["new", "none", "k"]
    assert time.monotonic() - began < 20  # of which the command's own start is some seconds
    assert "No open run" in cli("check", flow, "--live").stdout
    decide(cli, kafka, flow, name, "first")
    kafka.wait_for(f"{name}.results", 2)
    found = {each["version"]: each for each in versions(cli, flow)["versions"]}
    assert [found[old][key] for key in ("role", "open_runs", "loaded_by")] == ["earlier", 1, 1]
    assert not worker.events("version unloaded")

    worker.kill()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    worker = follow(cli, write("elsewhere/flow.yaml", f"name: {name}"), PAY_KEY="k")
    assert [each["version"] for each in worker.events("version loaded")] == [new]
    decide(cli, kafka, flow, name, "second")
    results = {each["event_id"]: each for each in kafka.wait_for(f"{name}.results", 3)}
    for result in (results["first"], results["second"]):
        assert (result["flow_version"], result["continued_under"]) == (old, None)
        assert result["output"] == ["old", "old child", "k"]
    (unloaded,) = eventually(lambda: worker.events("version unloaded"), 60, lambda: worker.output)
    assert unloaded["version"] == old
    assert [each.name for each in elsewhere.iterdir()] == ["flow.yaml"]

    assert f"{old} takes all new runs" in cli("rollback", flow).stdout
    assert "no version before" in cli("rollback", flow, expect=2).stderr
    kafka.produce(f"{name}.input", [{"id": "fourth"}])
    kafka.wait_for(f"{name}.escalations", 5)


WAITING = """
input: {id: id}
conversation: {key: "{{ $vars.start.output.ticket }}"}
nodes:
  NODE: {type: wait, when: "$event.id == 'thanks'", timeout: 25s, on_timeout: end, next: end}
  end: {type: script, code: "return ['NODE', $vars.NODE.output?.id ?? null]"}
"""


def test_a_wait_takes_its_event_or_times_out_under_a_version_that_was_not_loaded(
    cli, kafka, flow_file, name
):
    deploy(cli, flow := flow_file(WAITING.replace("NODE", "hold")))
    worker = follow(cli, flow)
    kafka.produce(f"{name}.input", [{"id": "a", "ticket": 1}, {"id": "b", "ticket": 2}])
    eventually(lambda: cli.status(flow)["waiting"] == 2)
    assert worker.stop() == 0
    deploy(cli, flow_file(WAITING.replace("NODE", "linger")))
    follow(cli, flow)
    results = send(kafka, name, [{"id": "thanks", "ticket": 1}], 2)
    assert [results[each]["output"] for each in "ab"] == [["hold", "thanks"], ["hold", None]]


FAILING = """
input: {id: id}
nodes:
  first: {type: script, code: "return 'WORD'", next: NODE}
  NODE: {type: http, url: "${API}/WORD"}
"""


def test_a_retry_gets_the_current_version_or_the_one_that_it_names(
    cli, kafka, api, flow_file, name
):
    def edit(node, word):
        return deploy(cli, flow_file(FAILING.replace("NODE", node).replace("WORD", word)))

    def retry(run, *options, total):
        cli("dead", "retry", flow, "--run", run["run_id"], *options)
        results = kafka.wait_for(f"{name}.results", total)
        return next(each for each in results if each["retry_of"] == run["run_id"])

    api.reply_with(refusal(400, "no"))
    old, flow = edit("call", "old"), cli.folder / "flow.yaml"
    follow(cli, flow)
    failed = send(kafka, name, [{"id": n} for n in range(3)], 3)
    api.script = lambda request: {"path": request.path}
    new = edit("call", "new")
    assert retry(failed[0], total=4)["output"] == {"path": "/new"}
    named = retry(failed[1], "--version", old[:6], total=5)
    assert (named["flow_version"], named["output"]) == (old, {"path": "/old"})

    edit("renamed", "newest")
    stranded = retry(failed[2], total=6)
    assert stranded["error"]["code"] == "flow_changed"
    assert f"--version {old}" in stranded["error"]["message"]
    assert (
        "names no deployed version"
        in cli("dead", "retry", flow, "--version", "abcd", expect=2).stderr
    )
    assert retry(stranded, "--version", new, total=7)["output"] == {"path": "/new"}


ASKING = """
input: {id: id}
nodes:
  ask: {type: escalation, args: {question: "Go?"}, next: call}
  call: {type: http, url: "${API}/WORD", headers: {x-api-key: "${WORD_KEY}"}}
"""


def test_runs_wait_for_a_version_that_cannot_be_loaded_until_it_is_retired(
    cli, kafka, api, flow_file, name
):
    keys = {"OLD_KEY": "the-old-key", "NEW_KEY": "the-new-key"}
    old = deploy(cli, flow := flow_file(ASKING.replace("WORD", "OLD")), **keys)
    worker = follow(cli, flow, **keys)
    kafka.produce(f"{name}.input", [{"id": "held"}])
    kafka.wait_for(f"{name}.escalations", 1)
    assert worker.stop() == 0
    new = deploy(cli, flow_file(ASKING.replace("WORD", "NEW")), **keys)
    worker = follow(cli, flow, NEW_KEY="the-new-key")
    (asked,) = kafka.records(f"{name}.escalations")
    kafka.produce(f"{name}.decisions", [{"id": asked["id"], "outcome": "approve"}])
    eventually(lambda: worker.health() == "paused")
    assert f"Runs wait for version {old}" in worker.get("/healthz")[1]
    assert "${OLD_KEY} is not set" in cli("versions", flow).stdout
    assert "${OLD_KEY} is not set" in cli("rollback", flow, expect=2).stderr
    assert "is live" in cli("retire", flow, new, expect=2).stderr
    assert not api.calls

    cli("retire", flow, old)
    (result,) = kafka.wait_for(f"{name}.results", 1)
    assert (result["flow_version"], result["continued_under"]) == (old, new)
    assert [(call.path, call.headers["x-api-key"]) for call in api.calls] == [
        ("/NEW", "the-new-key")
    ]


QUEUED = """
input: {id: id}
conversation: {key: "{{ $vars.start.output.ticket }}"}
nodes:
  ask: {type: escalation, args: {question: "Go?"}, next: end}
  end: {type: script, code: CODE}
"""


def test_a_queued_event_gets_the_version_of_its_turn_whatever_that_reads(
    cli, kafka, flow_file, name
):
    old = deploy(cli, flow := flow_file(QUEUED.replace("CODE", "return $metadata.headers.from")))
    bad = deploy(cli, flow_file(QUEUED.replace("CODE", "return 'bad'")))
    follow(cli, flow)
    events = [{"id": each, "ticket": 1} for each in ("begun", "queued")]
    kafka.produce(f"{name}.input", events, headers={"from": "mail"})
    eventually(lambda: cli.status(flow)["queued"] == 1)
    cli("rollback", flow)
    for count, event in zip((1, 3), events, strict=True):
        kafka.wait_for(f"{name}.escalations", count)
        decide(cli, kafka, flow, name, event["id"])
    results = kafka.wait_for(f"{name}.results", 2)
    assert [(each["flow_version"], each["output"]) for each in results] == [
        (bad, "bad"),
        (old, "mail"),
    ]


def test_retiring_a_version_with_a_stuck_step_leaves_the_canary_alone(
    cli, kafka, api, flow_file, name
):
    def edit(word, *options):
        body = f'input: {{id: id}}\nnodes: {{call: {{type: http, url: "${{API}}/{word}"}}}}'
        return deploy(cli, flow_file(body), *options)

    api.script = lambda request: after(50 if request.path == "/stuck" else 0, {"at": request.path})
    stuck, flow = edit("stuck"), cli.folder / "flow.yaml"
    worker = follow(cli, flow, "--grace", "11s")
    kafka.produce(f"{name}.input", [{"id": "held"}])
    eventually(lambda: api.calls)
    edit("current")
    canary = edit("canary", "--share", "100%")
    cli("retire", flow, stuck)
    results = send(kafka, name, [{"id": "new"}], 2)
    assert [results[each]["output"] for each in ("held", "new")] == [
        {"at": "/current"},
        {"at": "/canary"},
    ]
    assert canary not in [each["version"] for each in worker.events("version unloaded")]
