import json
import time
from collections import Counter
from datetime import datetime

from tests.support.kafka import eventually
from tests.support.servers import answer, call, calls

ASK = "nodes: {ask: {type: escalation, args: {question: '{{ $vars.start.output.q }}'}, %s}}"


def test_every_kind_of_wait_outlives_every_worker(cli, kafka, model, api, flow_file, name):
    model.script = lambda r: (
        answer("done") if r.tool_results else calls(call("pay", {}), call("ask", {"question": "?"}))
    )
    child = """
        nodes:
          agent:
            type: agent
            prompt: hi
            tools:
              pay: {type: http, method: POST, url: "${API}/{{ $vars.start.output.n }}"}
              ask: {type: escalation}
        """
    flow_file(child, "child.yaml", flow=f"{name}_child", partitions=3)
    flow = flow_file(
        f"""
        input: {{id: n}}
        nodes:
          fork: {{type: script, code: return 1, next: [quick, nap, call]}}
          quick: {{type: connector, topic: {name}-told, args: {{n: "{{{{ $vars.start.output.n }}}}"}}}}
          nap: {{type: delay, for: 8s}}
          call: {{type: flow, path: child.yaml, args: {{n: "{{{{ $vars.start.output.n }}}}"}}, next: all}}
          all: {{type: merge}}
        """,
        partitions=2,
    )
    workers = [cli.start("worker", flow) for _ in range(2)]
    workers = [worker.ready() for worker in workers]
    kafka.produce(f"{name}.input", [{"n": n} for n in range(20)])
    eventually(lambda: cli.status(flow)["waiting"] == 20)
    for worker in workers:
        worker.kill()

    asked = cli.json("review", "list", flow, "--json")
    kafka.produce(
        f"{name}.decisions", [{"id": each["id"], "outcome": "approve"} for each in asked] * 2
    )
    cli.start("worker", flow)
    results = kafka.wait_for(f"{name}.results", 20)
    assert sorted((r["event_id"], r["status"]) for r in results) == [
        (n, "succeeded") for n in range(20)
    ]
    assert Counter(request.path for request in api.seen) == {f"/{n}": 1 for n in range(20)}
    assert len(model.calls) == 40
    assert sorted(told["n"] for told in kafka.records(f"{name}-told")) == list(range(20))
    assert len(kafka.wait_for(f"{name}.refusals", 20)) == 20
    assert kafka.records(f"{name}_child.results") == []
    ledger = cli.status(flow)
    assert (ledger["succeeded"], sum(node["waits"] for node in ledger["nodes"].values())) == (20, 0)
    shown = cli("trace", flow, results[0]["run_id"]).stdout
    assert "child run" in shown
    assert '"outcome":"approve"' in shown


def test_a_decision_racing_its_timeout_has_one_winner(cli, kafka, flow_file, name):
    cli.start("worker", flow_file(ASK % "timeout: 3s, on_timeout: reject", partitions=2)).ready()
    kafka.produce(f"{name}.input", [{"q": "?"}] * 60)

    def all_asked():  # the first may time out before the last is asked
        opened = [each for each in kafka.records(f"{name}.escalations") if each["status"] == "open"]
        return len(opened) == 60 and opened

    asked = eventually(all_asked)
    deadline = max(datetime.fromisoformat(each["deadline"]).timestamp() for each in asked)
    time.sleep(max(deadline - 0.6 - time.time(), 0))
    for each in asked:
        kafka.produce(f"{name}.decisions", [{"outcome": "approve"}], key=each["id"])
        time.sleep(0.01)
    results = {r["run_id"]: r["status"] for r in kafka.wait_for(f"{name}.results", 60)}
    closed = [
        each for each in kafka.wait_for(f"{name}.escalations", 120) if each["status"] != "open"
    ]
    pairs = Counter((each["status"], results[each["run_id"]]) for each in closed)
    assert pairs.keys() <= {("decided", "succeeded"), ("timed_out", "blocked")}
    assert pairs.total() == len(kafka.records(f"{name}.results")) == 60
    late = pairs["timed_out", "blocked"]
    assert len(kafka.wait_for(f"{name}.refusals", late)) == late


def test_a_batch_stops_for_people_and_is_finished_later(cli, flow_file, write):
    flow = flow_file(ASK % "fields: {amount: number}, priority: '{{ $vars.start.output.p }}'")
    rows = write("in.jsonl", [{"q": "Low\x1b[2J?", "p": "low"}, {"q": "Urgent?", "p": "urgent"}])
    assert "2 waiting" in cli("run", flow, "--input", rows, expect=3).stderr
    urgent, low = cli.json("review", "list", flow, "--json")
    assert urgent["details"] == {"question": "Urgent?"}
    shown = cli("review", "show", flow, low["id"][:12]).stdout
    assert "Low\\x1b[2J?" in shown
    assert "--field amount=" in shown

    def decide(escalation, *more, **expected):
        return cli("review", "decide", flow, escalation["id"], *more, **expected).stderr

    assert "Did you mean 'approve'" in decide(urgent, "--outcome=aprove", expect=2)
    assert "is not a number" in decide(urgent, "--outcome=approve", "--field=amount=x", expect=2)
    decide(urgent, "--outcome=approve", "--field=amount=12.5", "--by=lead-1")
    assert "already decided: lead-1" in decide(urgent, "--outcome=reject", expect=2)
    decide(low, "--outcome=reject")
    first, second = cli.json("run", flow, "--input", rows)
    assert (first["status"], second["output"]["fields"]) == ("blocked", {"amount": 12.5})


def test_a_batch_sits_out_a_short_delay(cli, flow_file, write):
    flow = flow_file("nodes: {nap: {type: delay, for: 3s}}")
    (result,) = cli.json("run", flow, "--input", write("in.jsonl", [{}]))
    assert result["status"] == "succeeded"


def test_decisions_that_make_no_sense_are_refused_with_the_reason(cli, kafka, flow_file, name):
    cli.start("worker", flow_file(ASK % "timeout: 1d")).ready()
    elsewhere = f"{'0' * 32}-{name}-absent-{'0' * 12}-0"
    bad = [
        b"approve",
        None,
        {"id": "x"},
        {"id": "x", "outcome": "a"},
        {"id": elsewhere, "outcome": "a"},
    ]
    kafka.produce(f"{name}.decisions", bad)
    reasons = [refusal["reason"] for refusal in kafka.wait_for(f"{name}.refusals", 5)]
    assert ["must be JSON" in reason for reason in reasons] == [True] * 3 + [False] * 2
    assert all("no escalation has this ID" in reason for reason in reasons[3:])


def test_a_published_agent_is_called_by_name_and_version(cli, kafka, model, flow_file, write, name):
    def agent(version, inputs):
        body = f"version: {version}\nagent: {{inputs: {inputs}, prompt: 'v{version} {{{{ $inputs.n }}}}'}}"
        return flow_file(body, f"agent{version}.yaml", flow=f"{name}_helper")

    model.script = lambda request: answer(request.prompt)
    caller = f"nodes: {{a: {{type: agent, name: {name}_helper, version: 1, args: {{n: 5}}}}}}"
    flow, rows = flow_file(caller), write("in.jsonl", [{}])
    assert "is not published" in cli("run", flow, "--input", rows, expect=2).stderr

    cli("publish", agent(1, "{n: integer}"))
    assert "Raise `version`" in cli("publish", agent(1, "{n: string}"), expect=2).stderr
    cli("publish", agent(2, "{n: string}"))
    cli.start("worker", agent(1, "{n: integer}"))
    assert cli.json("run", flow, "--input", rows)[0]["output"] == {"content": "v1 5"}
    assert "$inputs" not in json.dumps(kafka.records("agents-stream.registry"))
