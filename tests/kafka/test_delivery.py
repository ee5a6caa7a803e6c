"""Exactly one result for each event. The rows are those of the field reports on consumers."""

import json
import signal
import threading
import time
from collections import Counter

from confluent_kafka import ConsumerGroupTopicPartitions

from agents_stream.runtime.kafka.worker.consumer import MAX_POLL_INTERVAL_MS
from tests.support.gates import until, when
from tests.support.kafka import eventually
from tests.support.servers import after, answer, call, calls

CHAIN = """
input: {id: n}
nodes:
  first: {type: agent, prompt: "{{ $vars.start.output.n }}", next: second}
  second: {type: agent, prompt: "{{ $vars.first.output.content }}", next: third}
  third: {type: script, code: "return {n: Number($vars.second.output.content)}"}
"""
ONE = "input: {id: n}\nnodes: {ask: {type: agent, prompt: '{{ $vars.start.output.n }}'}}"


def events(numbers):
    return [{"n": n} for n in numbers]


async def held(gate, reply):
    await until(gate.is_set, seconds=None)
    return reply


def group_offset(kafka, flow, node):
    (listing,) = kafka.admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(f"{flow}.all-nodes")]
    ).values()
    partitions = listing.result().topic_partitions
    (offset,) = (each.offset for each in partitions if each.topic == f"{flow}.node.{node}")
    return offset


def test_1000_events_survive_a_sigkill_with_one_result_each(
    cli, kafka, model, flow_file, write, name
):
    model.script = lambda request: after(0.1, answer(request.prompt))
    flow = flow_file(CHAIN, partitions=3, max_in_flight=40)
    cli("send", flow, "--input", write("events.jsonl", events(range(1000))))
    doomed = cli.start("worker", flow)
    eventually(lambda: len(model.calls) > 1000)
    doomed.kill()
    assert len(model.calls) < 2000
    survivor = cli.start("worker", flow)
    kafka.wait_for(f"{name}.results", 1000)
    assert survivor.stop() == 0

    messages = kafka.messages(f"{name}.results")
    results = [json.loads(message.value()) for message in messages]
    assert sorted(result["event_id"] for result in results) == list(range(1000))
    assert all(result["output"] == {"n": result["event_id"]} for result in results)
    assert [message.key().decode() for message in messages] == [r["run_id"] for r in results]
    assert len({result["run_id"] for result in results}) == 1000

    steps = {(t["run_id"], t["node"]): t for t in kafka.records(f"{name}.traces")}
    for result in results:
        first, second, third = (steps[result["run_id"], n] for n in ("first", "second", "third"))
        assert third["output"] == result["output"]
        assert third["duration_ms"] > 0
        for step in (first, second):
            assert step["duration_ms"] >= step["spans"][1]["duration_ms"] >= 100
            assert step["spans"][1]["attributes"]["gen_ai.usage.output_tokens"] == 5
            assert step["output"] == {"content": str(result["event_id"])}
    assert max(step["attempt"] for step in steps.values()) == 2
    ledger = cli.status(flow)
    assert (ledger["received"], ledger["succeeded"], ledger["running"]) == (1000, 1000, 0)


def test_500_slow_calls_are_in_flight_on_one_partition(cli, model, flow_file, write):
    gate = threading.Event()
    model.script = lambda _: held(gate, answer("fine"))
    file = write("events.jsonl", events(range(600)))
    batch = cli.start(
        "run", flow_file(ONE, max_in_flight=500), "--input", file, "--output", "out.jsonl"
    )
    eventually(lambda: model.in_flight == 500)
    gate.set()
    assert batch.popen.wait(60) == 0
    assert (model.most_in_flight, len(model.calls)) == (500, 600)


def test_a_call_longer_than_the_poll_interval_causes_no_rebalance(
    cli, kafka, model, flow_file, name
):
    # Enough are queued behind the slow ones that the partition is paused as well.
    seconds = MAX_POLL_INTERVAL_MS / 1000 + 3
    model.script = lambda r: after(seconds if len(model.seen) <= 2 else 0, answer("fine"))
    worker = cli.start("worker", flow_file(ONE, max_in_flight=2)).ready()
    assignments = worker.metric("agents_stream_rebalances_total")
    kafka.produce(f"{name}.input", events(range(600)))
    kafka.wait_for(f"{name}.results", 600, seconds + 60)
    assert worker.metric("agents_stream_rebalances_total") == assignments
    assert len(model.calls) == 600


def test_a_rolling_deploy_does_not_wait_for_slow_calls(cli, kafka, model, flow_file, name):
    gate = threading.Event()
    model.script = lambda r: held(gate, answer("fine")) if int(r.prompt) < 40 else answer("fine")
    flow = flow_file(ONE, partitions=2)
    old = cli.start("worker", flow, "--grace", "1s").ready()
    kafka.produce(f"{name}.input", events(range(40)))
    eventually(lambda: model.in_flight == 40)

    began, new = time.monotonic(), cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", events(range(40, 80)))
    kafka.wait_for(f"{name}.results", 40)
    assert time.monotonic() - began < 15
    # The old worker has kept the calls of the partition that came back to it.
    repeats = Counter(
        Counter(request.prompt for request in model.calls if int(request.prompt) < 40).values()
    )
    assert repeats.keys() == {1, 2}

    began = time.monotonic()
    assert old.stop() == 0
    assert time.monotonic() - began < 10
    gate.set()
    assert sorted(r["event_id"] for r in kafka.wait_for(f"{name}.results", 80)) == list(range(80))
    assert new.stop() == 0


def test_an_offset_moves_only_with_its_output(cli, kafka, model, flow_file, name):
    gate = threading.Event()
    model.script = lambda r: held(gate, answer("late")) if r.prompt == "0" else answer("fine")
    flow = flow_file(ONE)
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", events(range(20)))
    kafka.wait_for(f"{name}.results", 19)
    ledger = cli.status(flow)
    assert (ledger["succeeded"], ledger["running"], ledger["nodes"]["ask"]["lag"]) == (19, 1, 1)
    assert ledger["oldest_unfinished_seconds"] > 0
    assert group_offset(kafka, name, "ask") == 0

    worker.kill()
    gate.set()
    cli.start("worker", flow)
    assert sorted(r["event_id"] for r in kafka.wait_for(f"{name}.results", 20)) == list(range(20))
    assert Counter(request.prompt for request in model.calls).most_common(2) == [("0", 2), ("1", 1)]
    assert eventually(lambda: group_offset(kafka, name, "ask") >= 20)


def test_sigterm_lets_running_calls_finish(cli, kafka, model, flow_file, name):
    worker = cli.start("worker", flow_file(ONE)).ready()
    model.script = lambda _: when(lambda: worker.events("worker stopping"), answer("fine"), 1)
    kafka.produce(f"{name}.input", events(range(10)))
    eventually(lambda: model.in_flight == 10)
    assert worker.stop(signal.SIGTERM) == 0
    assert len(kafka.wait_for(f"{name}.results", 10, 5)) == len(model.calls)
    assert all(json.loads(line)["level"] == "info" for line in worker.output.splitlines())


def test_a_tool_sees_the_same_idempotency_key_after_a_crash(
    cli, kafka, model, api, flow_file, name
):
    def spender(request):
        if len(request.tool_results) == 2:
            return answer("done")
        return calls(call("pay", {"n": len(model.calls)}))  # never the same twice

    model.script = spender
    api.reply_with({}, lambda _: after(60, {}), {})
    tool = "{type: http, method: POST, url: '${API}/{{ $args.n }}', parameters: {n: integer}}"
    flow = flow_file(f"nodes: {{a: {{type: agent, prompt: hi, tools: {{pay: {tool}}}}}}}")
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{}])
    eventually(lambda: len(api.seen) == 2)
    worker.kill()
    cli.start("worker", flow)
    (result,) = kafka.wait_for(f"{name}.results", 1)
    first, second, repeated = ((r.path, r.headers["idempotency-key"]) for r in api.seen)
    assert first != second == repeated
    assert len(model.calls) == result["usage"]["model_calls"] == 3


def test_workers_can_split_the_nodes_between_them(cli, kafka, model, flow_file, write, name):
    model.script = lambda request: answer(request.prompt)
    flow = flow_file(CHAIN)
    cli("send", flow, "--input", write("events.jsonl", events(range(5))))
    assert cli.status(flow)["backlog"] == 5
    cli.start("worker", flow, "--node", "start", "--node", "first")
    kafka.wait_for(f"{name}.node.second", 5)
    ledger = cli.status(flow)
    assert (ledger["backlog"], ledger["running"], ledger["nodes"]["second"]["lag"]) == (0, 5, 5)
    cli.start("worker", flow, "--node", "second", "--node", "third")
    kafka.wait_for(f"{name}.results", 5)
    assert "Did you mean 'first'" in cli("worker", flow, "--node", "frist", expect=2).stderr
