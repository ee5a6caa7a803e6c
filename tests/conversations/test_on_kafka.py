"""Conversations on real Kafka, with workers in processes of their own."""

import json
import time

import pytest

from tests.support.conversations import event
from tests.support.kafka import eventually

KEY = 'key: "{{ $vars.start.output.t }}"'
# Its first events take longest, so that any step which lets one overtake another shows.
SLOW_FIRST = "(() => { let n = 0; while (n < 300000 / ($event.id + 1)) n++; return true })()"
COUNT = """
nodes:
  count: {type: script, code: return $conversation.state.n + 1, remember: {n: "{{ $vars.count.output }}"}}
"""
HOLD = """
nodes:
  hold: {type: wait, when: "$event.thanks", timeout: %s, on_timeout: nudge, next: close}
  nudge: {type: script, code: "return 'nudged'"}
  close: {type: script, code: "return $vars.hold.output.id"}
"""
ASK = "nodes: {ask: {type: escalation, args: {question: '?'}}}"


@pytest.fixture
def keyed(flow_file, name, kafka):
    """Writes a flow that reads the topic `<name>-up`."""

    def keyed(body, conversation="", input="", partitions=2):
        head = f"input: {{id: id, topic: {name}-up, {input}}}\nconversation: {{{KEY}, {conversation}}}\n"
        return flow_file(head + body, partitions=partitions)

    kafka.create(f"{name}-up", 3)
    return keyed


def endings(results):
    found = [(r["event_ids"], r["error"]["code"] if r["error"] else r["output"]) for r in results]
    return sorted(found, key=lambda each: each[0])


def test_order_and_state_hold_across_workers_and_a_kill(cli, kafka, keyed, name):
    flow = keyed(COUNT, "state: {n: 0}", f'dedupe: 1h, when: "{SLOW_FIRST}"')
    workers = [cli.start("worker", flow) for _ in range(2)]

    def send(ids):
        for key in "ABCDE":
            kafka.produce(f"{name}-up", [event(n, key) for n in ids], key=key)

    send([*range(20), 3])
    kafka.wait_for(f"{name}.results", 100)
    workers[0].kill()
    send([7, *range(20, 30)])
    results = kafka.wait_for(f"{name}.results", 150)
    assert sorted((r["conversation_key"], r["event_id"], r["output"]) for r in results) == [
        (key, n, n + 1) for key in "ABCDE" for n in range(30)
    ]
    ledger = cli.status(flow)
    assert [ledger[line] for line in ("received", "duplicates", "queued")] == [150, 10, 0]


def test_a_backlog_gives_what_live_traffic_would_have(cli, kafka, keyed, name):
    first, day = time.time() - 30 * 86_400, 86_400
    timed = [(0, "a"), (20, "b"), (day, "c!"), (2 * day, "d"), (5 * day, "e!")]
    for seconds, text in timed:
        record = event(text[0], thanks="!" in text)
        kafka.produce(f"{name}-up", [record], key="T", timestamp=int((first + seconds) * 1000))
        # Other keys' events keep `start` busy, so a timer that passed no barrier would fire early.
        others = [{"id": 0, "other": True}] * 700
        kafka.produce(f"{name}-up", others, key="T")
    flow = keyed(HOLD % "2d", "debounce: 30s", 'when: "!$event.other"')
    cli.start("worker", flow)
    assert endings(kafka.wait_for(f"{name}.results", 3)) == [
        (["a", "b", "c"], "c"),
        (["d"], "nudged"),
        (["e"], "nudged"),
    ]
    receipts = kafka.records(f"{name}.receipts")
    assert sorted((r["event_id"], r["status"]) for r in receipts) == [
        ("a", "merged"),
        ("c", "delivered"),
    ]
    assert cli.status(flow)["skipped"] == 3500


def test_an_event_that_came_in_time_beats_a_timeout_that_passed_while_workers_were_down(
    cli, kafka, keyed, name
):
    flow = keyed(HOLD % "8s", input='when: "!$event.other"')
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}-up", [event("a")], key="T")
    sent = time.time()
    eventually(lambda: worker.metric("agents_stream_waits") == 1)
    worker.stop()
    kafka.produce(f"{name}-up", [{"other": True}] * 3000, key="T")
    kafka.produce(f"{name}-up", [event("b", thanks=True)], key="T", timestamp=int(sent * 1000) + 1)
    time.sleep(max(sent + 9 - time.time(), 0))
    # Two, so that the key's owner need not be the worker that reads its partition.
    for _ in range(2):
        cli.start("worker", flow)
    assert endings(kafka.wait_for(f"{name}.results", 1)) == [(["a", "b"], "b")]


def test_an_event_that_came_in_time_keeps_an_escalation_from_approving_itself(
    cli, kafka, keyed, name
):
    body = ASK.replace("args:", "timeout: 6s, on_timeout: approve, args:")
    flow = keyed(body, "while_waiting: cancel", 'when: "!$event.other"')
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}-up", [event(1)], key="T")
    kafka.wait_for(f"{name}.escalations", 1)
    worker.stop()
    kafka.produce(f"{name}-up", [*[{"other": True}] * 3000, event(2)], key="T")
    time.sleep(6)
    cli.start("worker", flow)
    results = kafka.wait_for(f"{name}.results", 2)
    assert sorted((r["event_id"], r["status"]) for r in results) == [
        (1, "blocked"),
        (2, "succeeded"),
    ]


def test_a_decision_already_made_wins_over_a_new_event(cli, kafka, keyed, name):
    flow = keyed(ASK, "while_waiting: cancel")
    worker = cli.start("worker", flow, "--node", "start", "--node", "ask").ready()
    kafka.produce(f"{name}-up", [event(1, "decided"), event(2, "open")])
    asked = {each["event_id"]: each["id"] for each in kafka.wait_for(f"{name}.escalations", 2)}
    kafka.produce(f"{name}.decisions", [{"id": asked[1], "outcome": "approve"}])
    kafka.produce(f"{name}-up", [event(3, "decided"), event(4, "open")])
    eventually(lambda: worker.events("timeouts wait"))
    assert kafka.records(f"{name}.results") == []
    cli.start("worker", flow, "--node", "decisions")
    results = kafka.wait_for(f"{name}.results", 2)
    assert sorted((r["event_id"], r["status"]) for r in results) == [
        (1, "succeeded"),
        (2, "blocked"),
    ]
    closed = [each for each in kafka.records(f"{name}.escalations") if each["status"] != "open"]
    assert sorted((e["event_id"], e["status"]) for e in closed) == [
        (1, "decided"),
        (2, "cancelled"),
    ]


def test_run_keeps_a_files_order_and_stops_when_its_rows_wait(cli, kafka, keyed, write, name):
    flow = keyed(HOLD % "2d", "debounce: 1h, while_waiting: cancel", partitions=4)
    rows = [event(n, f"K{n % 3}", thanks=n in (3, 4, 6, 9)) for n in range(11)]
    file = write("rows.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    done = cli("run", flow, "--input", file, expect=3)
    ended = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(r["event_id"], r["origin"]["row"]["number"], r["output"]) for r in ended] == [
        (0, 1, 3),
        (1, 2, 4),
        (3, 4, 3),
        (4, 5, 4),
        (6, 7, 9),
        (9, 10, 9),
    ]
    assert "6 succeeded, 0 blocked, 0 failed, 5 waiting" in done.stderr
    assert cli.status(flow)["queued"] == 3


def test_dead_retry_refuses_a_run_whose_key_has_run_since(cli, kafka, keyed, name):
    body = "nodes: {a: {type: script, code: 'if (!$conversation.state.ok && $vars.start.output.bad) throw 1; return 1', remember: {ok: true}}}"
    flow = keyed(body, "state: {ok: false}")
    cli.start("worker", flow)
    kafka.produce(f"{name}-up", [event(1, bad=True), event(2), event(3, "U", bad=True)], key="k")
    kafka.wait_for(f"{name}.results", 3)
    refused = cli("dead", "retry", flow, expect=2).stderr
    assert "key 'T' has moved on" in refused
    assert "retry 1 run" in refused
    assert [r["event_id"] for r in kafka.wait_for(f"{name}.results", 4) if r["retry_of"]] == [3]
    (stale,) = [each for each in cli.json("dead", "list", flow, "--json") if each["event_id"] == 1]
    cli("dead", "retry", flow, "--run", stale["run_id"], "--force")
    (forced,) = [
        r for r in kafka.wait_for(f"{name}.results", 5) if r["retry_of"] == stale["run_id"]
    ]
    assert forced["status"] == "succeeded"


def test_a_flow_that_drops_its_wait_and_its_conversation_works_off_its_queues(
    cli, kafka, keyed, flow_file, name
):
    worker = cli.start("worker", flow := keyed(HOLD % "2d"))
    kafka.produce(f"{name}-up", [event(n) for n in range(3)], key="T")
    eventually(
        lambda: worker.ready() and [cli.status(flow)[k] for k in ("waiting", "queued")] == [1, 2]
    )
    worker.stop()
    cli.start("worker", flow_file("input: {id: id}\nnodes: {a: {type: script, code: return 1}}"))
    assert endings(kafka.wait_for(f"{name}.results", 3)) == [
        ([0], "flow_changed"),
        ([1], 1),
        ([2], 1),
    ]


def test_a_misspelt_topic_and_a_row_with_no_key_are_reported(cli, keyed, write, name):
    flow = keyed(COUNT, "state: {n: 0}")
    flow.write_text(flow.read_text().replace(f"{name}-up", f"{name}-upp"))
    checked = cli("check", flow, "--live")
    assert f"Did you mean '{name}-up'?" in checked.stdout + checked.stderr
    sent = cli("send", flow, "--input", write("rows.csv", "id,t\n1,A\n2,\n"), expect=1).stderr
    assert "Line 3: The event has no usable conversation key" in sent
