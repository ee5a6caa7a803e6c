"""`conversation show`, and `trace` of an event that started no run."""

import asyncio
import re

from agents_stream import Client
from tests.support.kafka import eventually

FLOW = """
input: {id: id}
conversation: {key: "{{ $vars.start.output.t }}", state: {last: null}, debounce: DEBOUNCE}
nodes:
  chat:
    type: agent
    history: 2
    prompt: "{{ $vars.start.output.text }}"
    remember: {last: "{{ $vars.start.output.text }}"}
    next: hold
  hold: {type: wait, when: "$event.text == 'thanks'", timeout: 2d, next: nap}
  nap: {type: delay, for: "{{ $vars.hold.output.nap }}"}
"""
ESCAPES = "hi \x1b[2J\x9b\u202e\nQueue: forged"


def test_state_queue_runs_history_and_what_it_waits_for(cli, kafka, flow_file, write):
    flow = flow_file(FLOW.replace("DEBOUNCE", "1s"))
    cli.start("worker", flow).ready()

    def send(*rows):
        cli("send", flow, "--input", write("events.jsonl", list(rows)))

    def show(key, *options):
        return cli("conversation", "show", flow, key, *options).stdout

    def read(key):
        return cli.json("conversation", "show", flow, key, "--json")[0]

    async def result_of(run_id):
        async with Client(flow, kafka.bootstrap) as client:
            return await client.result_of(run_id)

    send({"id": "a1", "t": "A", "text": "x"}, {"id": "a2", "t": "A", "text": ESCAPES})
    send({"id": "b1", "t": 7, "text": "x"})
    eventually(lambda: cli.status(flow)["waiting"] == 2)
    send(
        {"id": "a3", "t": "A", "text": ESCAPES},
        {"id": "b2", "t": 7, "text": "thanks", "nap": "1d"},
    )
    found = eventually(lambda: (found := read("A"))["queued"] and found)
    assert (found["state"], found["waiting_at"]) == ({"last": ESCAPES}, "hold")

    said, run_id = show("A"), found["runs"][0]["run_id"]
    assert re.search(r"Waits for an event at 'hold', until .* UTC \(48.0 h left\)", said)
    assert f"{run_id}  waiting    event a2" in said
    assert "  answered  fine" in said
    assert re.findall("(?m)^Queue.*", said) == ["Queue: 1 event"]
    assert not set(said) & {"\x1b", "\x9b", "\u202e"}
    eventually(lambda: "Waits for a time at 'nap'." in show("7"))

    queued_id = found["queue"][0]["id"]
    assert "queued in a conversation" in cli("trace", flow, queued_id, expect=2).stderr
    send({"id": "a4", "t": "A", "text": "thanks", "nap": "1ms"})
    eventually(lambda: len(read("A")["runs"]) == 2)
    merged, delivered = (each.id for each in asyncio.run(result_of(run_id)).receipts)
    for event_id, how in (
        (merged, "merged into the burst of"),
        (delivered, "delivered to a `wait` of"),
    ):
        traced = cli("trace", flow, event_id).stdout
        assert traced.startswith(f"Event {event_id} started no run. It was {how} run {run_id}.\n")
        assert f"Run {run_id}: succeeded" in traced
        assert "Conversation A, 3 events: a1, a2, a4" in traced

    assert "nothing under the key 'B'" in cli("conversation", "show", flow, "B", expect=2).stderr
    refused = cli("evals", "add", flow, "--set", "set.yaml", "--run", run_id, expect=2).stderr
    assert "A case needs the history of 'chat', the event that 'hold' took" in refused
    replayed = cli("debug", flow, "--from-run", merged).stderr
    assert f"This replays run {run_id}" in replayed
    assert "doesn't give the replay the history of 'chat'" in replayed


def test_an_open_burst(cli, flow_file, write):
    flow = flow_file(FLOW.replace("DEBOUNCE", "1h"))
    cli.start("worker", flow).ready()
    cli("send", flow, "--input", write("events.jsonl", [{"id": "a1", "t": "A", "text": "x"}]))
    eventually(lambda: cli.status(flow)["queued"])
    assert "A burst is open until" in cli("conversation", "show", flow, "A").stdout


def test_a_flow_without_conversations_is_refused_before_a_broker_starts(offline, flow_file):
    flow = flow_file("nodes: {a: {type: script, code: 'return 1'}}")
    assert "has no `conversation`" in offline("conversation", "show", flow, "A", expect=2).stderr
    assert not (offline.folder / ".agents-stream").exists()
