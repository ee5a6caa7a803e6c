"""The command, on real Kafka."""

import itertools
import shutil
import signal
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.monitor.traces import ago, last, run_id, trace
from tests.support.kafka import eventually
from tests.support.servers import Status, answer

TRIAGE = """
input: {id: n, fields: {n: integer, text: string}}
nodes:
  sort:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {topic: {type: string, enum: [card, fee]}}
    guardrails: [{check: python, function: "checks:is_rude", stage: pre, action: block}]
    next: [file, ask]
  file: {type: script, code: "if ($vars.start.output.n % 10 == 1) throw 'no'; return 1", next: both}
  ask: {type: switch, cases: [{when: "$vars.start.output.n == 2", next: lead}], default: both}
  lead: {type: escalation, args: {question: "Refund?"}, next: both}
  both: {type: merge}
monitor:
  alerts:
    unanswered: {type: overdue_escalation, above: 1s, node: lead, clear_after: 1ms}
"""
FAILING = {"type": "error_rate", "above": 0.5, "min_count": 1, "clear_after": "1ms"}


def started(cli, *arguments, **variables):
    monitor = cli.start("monitor", *arguments, **variables)
    eventually(lambda: monitor.events("monitor started") or not monitor.running, 90)
    assert monitor.running, monitor.output
    return monitor


def read(store, count):
    def is_level():
        pulse = store.pulse()
        return pulse.read >= count and pulse.lag == 0

    eventually(is_level, 120, lambda: f"{store.pulse()}, not {count}")


def told(kafka, name):
    return [(alert["rule"], alert["status"]) for alert in kafka.records(f"{name}.alerts")]


def test_the_monitors_counts_match_the_ledger(cli, kafka, flow_file, write, model, store, name):
    write("checks.py", "def is_rude(subject):\n    return 'rude' in str(subject)")
    model.script = lambda request: answer({"topic": request.prompt})
    flow = flow_file(TRIAGE, api_key="${LLM_KEY}", price={"input": 2, "output": 4})
    texts = ["card", "fee", "card", "card", "rude"] * 8
    rows = [{"n": n, "text": text} for n, text in enumerate(texts)] + [{"n": 40}]
    monitor = cli.start("monitor", flow)  # with no key
    cli.start("worker", flow, LLM_KEY="key")
    eventually(lambda: kafka.partitions(f"{name}.input"), 90)
    kafka.produce(f"{name}.input", rows)
    kafka.wait_for(f"{name}.results", 40)

    (alert,) = kafka.wait_for(f"{name}.alerts", 1)
    assert (alert["rule"], alert["status"], alert["node"]) == ("unanswered", "firing", "lead")
    assert [run.event_id for run in store.runs(status="waiting").runs] == [2]
    (question,) = kafka.records(f"{name}.escalations")
    kafka.produce(f"{name}.decisions", [{"id": question["id"], "outcome": "approve"}])
    results = kafka.wait_for(f"{name}.results", 41)
    assert kafka.wait_for(f"{name}.alerts", 2)[1]["status"] == "cleared"
    read(store, len(kafka.records(f"{name}.traces")))

    ledger, totals = cli.status(flow), store.totals()
    flow_counts = (
        totals.flow.started,
        totals.flow.succeeded,
        totals.flow.blocked,
        totals.flow.failed,
    )
    assert flow_counts == (41, 28, 8, 5)
    assert flow_counts == tuple(ledger[k] for k in ("received", "succeeded", "blocked", "failed"))
    assert {run.run_id: run.status for run in store.runs().runs} == {
        result["run_id"]: result["status"] for result in results
    }
    for key in ("input_tokens", "output_tokens", "model_calls", "cost"):
        spent = sum(result["usage"][key] for result in results)
        assert getattr(totals.flow.usage, key) == pytest.approx(spent) != 0
    assert store.labels() == {"sort": {"topic": {"card": 24, "fee": 8}}}
    assert totals.nodes["sort"].guardrail_matches == {"python": 8}
    for series, value in {
        f'runs_total{{event="failed",flow="{name}"}}': 5,
        f'labels_total{{flow="{name}",node="sort",output="topic",value="fee"}}': 8,
        f'per_second{{flow="{name}",node="sort"}}': 40 / 300,
    }.items():
        assert monitor.metric(f"agents_stream_monitor_{series}") == pytest.approx(value)
    assert monitor.health() == "ok"

    assert monitor.stop() == 0
    assert monitor.events("monitor stopped")
    assert "Traceback" not in monitor.output
    assert not store.pulse().alive


def test_the_monitor_recovers_from_sigkill_and_counts_nothing_twice(
    cli, kafka, sorter, store, name
):
    flow, topic, runs = sorter(), f"{name}.traces", 3000
    kafka.create(topic, 2)
    usage = {"input_tokens": 3}
    for partition in (0, 1):
        firsts = [trace(n, "start") for n in range(partition, runs, 2)]
        crashed = [last(n, "failed", usage=usage) for n in range(partition, runs, 2)]
        again = [last(n, attempt=2, usage=usage) for n in range(partition, runs, 2)]
        records = [*firsts, b"{", None, *crashed, *again, *again]
        kafka.produce(topic, records, partition=partition)
    total = 4 * runs + 4

    monitor = cli.start("monitor", flow)
    eventually(lambda: store.pulse().read, 90, lambda: monitor.output)
    monitor.kill()
    assert store.pulse().read < total
    monitor = started(cli, flow)
    read(store, total)

    totals, pulse = store.totals(), store.pulse()
    assert (pulse.read, pulse.malformed) == (total, 4)
    assert (totals.flow.started, totals.flow.succeeded, totals.flow.failed) == (runs, runs, 0)
    assert (totals.flow.usage.input_tokens, totals.flow.repeats) == (3 * runs, runs)


def test_an_alert_fires_and_clears_when_traffic_stops(cli, kafka, sorter, store, name):
    flow, numbers = sorter(), itertools.count()
    monitor = started(cli, flow)
    sorter(alerts={"failing": FAILING | {"node": "no_such_node"}})
    eventually(lambda: monitor.events("the flow file has errors, so its last rules hold"))
    sorter(alerts={"failing": FAILING | {"window": "5s"}})

    def fail_until_it_fires():
        kafka.produce(f"{name}.traces", [last(next(numbers), "failed")])
        return store.alerts()

    eventually(fail_until_it_fires, 90, lambda: monitor.output)
    raised, cleared = kafka.wait_for(f"{name}.alerts", 2)[:2]
    assert (raised["v"], raised["status"], raised["value"]) == (1, "firing", 1)
    assert cleared == raised | {"status": "cleared", "cleared_at": cleared["cleared_at"]}
    assert {message.key() for message in kafka.messages(f"{name}.alerts")} == {b"failing"}
    assert eventually(lambda: store.alerts(firing=False))[-1].message == raised["message"]


def test_a_rebuild_raises_nothing_for_history_and_repeats_no_alert(cli, kafka, sorter, store, name):
    topic = f"{name}.traces"
    budget = {"type": "spending", "above": 1}
    rules = {"failing": FAILING | {"window": "20m"}, "budget": budget}
    flow = sorter(alerts=rules)
    kafka.create(topic)
    # Failures long past, then recent ones that only the last records outweigh.
    records = [last(n, "failed", at=ago(7200 if n < 100 else 60)) for n in range(2200)]
    records += [last(n, usage={"cost": 1}) for n in range(2200, 4500)]
    kafka.produce(topic, records)
    monitor = started(cli, flow)
    (alert,) = eventually(store.alerts, 90)
    before = store.totals(), store.runs()

    shutil.rmtree(store.path.parent.rename(store.path.parent.with_name("gone")))
    eventually(lambda: len(monitor.events("monitor started")) == 2, 90, lambda: monitor.output)
    assert eventually(store.alerts, 90) == [alert]
    assert (store.totals(), store.runs()) == before

    sorter(alerts={"failing": rules["failing"]})
    kafka.wait_for(f"{name}.alerts", 2)
    assert told(kafka, name) == [("budget", "firing"), ("budget", "cleared")]


def test_another_brokers_topic_is_read_from_its_start_and_a_rebuild_keeps_only_that(
    cli, kafka, sorter, store, writing, name
):
    # The store has read further than this topic goes, from another broker.
    writing.add(*(last(n) for n in range(5)))
    shutil.copytree(store.path.parent, cli.folder / "moved" / "monitor")
    store.path = cli.folder / "moved" / "monitor" / store.path.name
    kafka.create(f"{name}.traces")
    kafka.produce(f"{name}.traces", [last(7)])
    monitor = started(cli, sorter(), AGENTS_STREAM_HOME="moved")
    read(store, 6)
    assert monitor.stop(signal.SIGINT) == 0
    started(cli, sorter(), "--rebuild", AGENTS_STREAM_HOME="moved")
    read(store, 1)
    assert [run.event_id for run in store.runs().runs] == ["T-7"]


def test_spans_are_exported_once_the_receiver_takes_them(cli, kafka, sorter, store, api, name):
    taken = []

    def receive(request):
        taken.append(request)
        return Status(200, "")

    api.script = lambda request: Status(503, "")
    otlp = {"url": "${API}", "headers": {"api-key": "${OTLP_KEY}"}}
    monitor = started(cli, sorter(otlp=otlp), OTLP_KEY="planted-key")
    messages = [{"role": "user", "parts": []}]
    chat = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7, "said": messages}
    spans = [
        {"name": name, "started_at": ago(1).isoformat(), "duration_ms": 5, "attributes": given}
        for name, given in (("invoke_agent sort", {}), ("chat small", chat))
    ]
    ending = last(1, "failed", spans=spans)
    kafka.produce(f"{name}.traces", [trace(1, "start"), ending, ending], key=b"one")
    read(store, 3)
    eventually(lambda: monitor.health() == "paused")
    api.script = receive
    eventually(lambda: monitor.health() == "ok")

    (request,) = taken
    assert (request.path, request.headers["api-key"]) == ("/v1/traces", "planted-key")
    assert "503" in monitor.events("export paused")[0]["reason"]
    assert "planted-key" not in monitor.output
    (exported,) = ExportTraceServiceRequest.FromString(request.body).resource_spans
    sent = exported.scope_spans[0].spans
    names = {span.span_id: span.name for span in sent}
    assert Counter((span.name, names.get(span.parent_span_id)) for span in sent) == {
        ("run flow", None): 1,
        ("start", "run flow"): 1,
        ("invoke_agent sort", "run flow"): 1,
        ("chat small", "invoke_agent sort"): 1,
    }
    assert {span.trace_id.hex() for span in sent} == {run_id(1)}
    assert {span.name for span in sent if span.status.code == 2} == {
        "run flow",
        "invoke_agent sort",
    }
    (call,) = [span for span in sent if span.name == "chat small"]
    given = {each.key: each.value for each in call.attributes}
    assert given["gen_ai.usage.input_tokens"].int_value == 7
    assert given["said"].string_value == '[{"role":"user","parts":[]}]'
    assert call.end_time_unix_nano - call.start_time_unix_nano == 5_000_000
