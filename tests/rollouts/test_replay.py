"""`replay`, as shadows and for real."""

import json
import time

from confluent_kafka import TopicPartition

from tests.support.rollouts import deploy, follow, send
from tests.support.servers import answer

FLOW = """
input: {topic: NAME-desk, path: data, id: id, dedupe: 1h}
nodes:
  classify:
    type: agent
    system: WORD
    prompt: "{{ $vars.start.output.text }}"
    outputs: {label: {type: string, enum: [card, other]}}
    next: file
  file: {type: http, method: POST, url: "${API}/file", next: end}
  end:
    type: script
    code: |
      if ('WORD' == 'old' && $vars.start.output.id == 3) throw new Error('a bug')
      return {label: $vars.classify.output.label, from: $metadata.headers.source, at: $metadata.timestamp}
"""
TEXTS = ["gone", "my card", "a lost wallet", "hello"]


def script(request):
    is_new = request.messages[0]["content"].startswith("new")
    is_card = "card" in request.prompt or (is_new and "wallet" in request.prompt)
    return answer({"label": "card" if is_card else "other"}, prompt_tokens=20 if is_new else 10)


def test_replay_of_a_flow_that_was_never_deployed(
    cli, kafka, model, api, flow_file, name, tmp_path
):
    def edit(word):
        body = FLOW.replace("WORD", word).replace("NAME", name)
        return flow_file(body, price={"input": 1000, "output": 0})

    model.script = script
    worker = cli.start("worker", edit("old")).ready()
    records = [{"data": {"id": n, "text": text}} for n, text in enumerate(TEXTS)]
    long_ago = int(time.time() - 86_400) * 1000
    kafka.produce(f"{name}-desk", records, headers={"source": "mail"}, timestamp=long_ago)
    old = {each["event_id"]: each for each in kafka.wait_for(f"{name}.results", 4)}
    for future in kafka.admin.delete_records([TopicPartition(f"{name}-desk", 0, 1)]).values():
        future.result()

    replay = ["replay", edit("new"), "--since", "2h"]
    done = cli(*replay, "--shadow", "--compare", "--add-to", "cases.yaml", "--expect", "new")
    assert "Found 4 finished runs" in done.stderr
    assert "1 event of those has expired" in done.stderr
    changed, mended, summary = done.stdout.split("\n\n")
    assert changed.splitlines()[:2] == [
        f"{old[2]['run_id']} (event 2)",
        '  input  {"id":2,"text":"a lost wallet"}',
    ]
    assert [line[:24] for line in changed.splitlines()[2:]] == [
        '  old    {"label":"other',
        '  new    {"label":"card"',
    ]
    assert "old    failed at 'end'" in mended
    assert "3 runs: 2 changed, 1 the same, 0 not comparable." in summary
    assert "Their cost: 0.0300 -> 0.0600 (+100.0%)." in summary
    assert "`$metadata.headers`" in done.stderr  # which no case can be given from a trace
    (only,) = cli.json(*replay, "--shadow", "--status", "failed", "--json")
    assert (only["event_id"], only["new"]["status"]) == (3, "succeeded")
    assert "2 of 3 runs were not run" in cli(*replay, "--shadow", "--budget", "0.01").stderr
    assert (len(api.calls), len(kafka.records(f"{name}.results"))) == (4, 4)

    assert "Restart them with this file first" in cli(*replay, "--yes", expect=2).stderr
    assert worker.stop() == 0
    assert "Start 3 runs under version" in cli(*replay, stdin="n\n", expect=2).stderr
    assert "Nothing was started" in cli(*replay, expect=2).stderr
    assert len(api.calls) == 4
    assert "3 runs: 2 changed" in cli(*replay, "--compare", stdin="y\n").stdout
    again = {
        each["event_id"]: each for each in kafka.records(f"{name}.results") if "replay_of" in each
    }
    assert {n: each["replay_of"] for n, each in again.items()} == {
        n: old[n]["run_id"] for n in (1, 2, 3)
    }
    assert again[1]["output"] == old[1]["output"]
    assert len({request.headers["idempotency-key"] for request in api.calls}) == 7
    assert "Found 4 finished runs" in cli(*replay, "--shadow").stderr  # no replay of a replay


CHAT = """
input: {id: id}
conversation: {key: "{{ $vars.start.output.ticket }}", state: {turns: 0}, debounce: 1s}
nodes:
  reply:
    type: agent
    system: WORD
    history: 3
    prompt: "{{ $conversation.state.turns }}: {{ $conversation.events.map(e => e.id).join('+') }}"
    remember: {turns: "{{ $conversation.state.turns + 1 }}"}
    next: hold
  hold: {type: wait, when: "$event.id == 'thanks'", timeout: 4s, on_timeout: end, next: end}
  end: {type: script, code: "return [$vars.reply.output.content, $vars.hold.output?.id ?? null]"}
"""


def test_replay_gives_a_conversations_run_its_burst_state_history_and_events(
    cli, kafka, model, flow_file, name
):
    def events(*ids):
        return [{"id": each, "ticket": 7} for each in ids]

    model.script = lambda request: answer(" | ".join(m["content"] for m in request.messages[1::2]))
    deploy(cli, flow := flow_file(CHAT.replace("WORD", "old")))
    follow(cli, flow)
    kafka.produce(f"{name}.input", events("a", "b"))
    while not model.calls:
        time.sleep(0.1)
    send(kafka, name, events("thanks"), 1)
    results = send(kafka, name, events("c"), 2)
    assert [results[each]["output"] for each in "bc"] == [
        ["0: a+b", "thanks"],
        ["0: a+b | 1: c", None],
    ]

    replay = ["replay", flow_file(CHAT.replace("WORD", "new")), "--since", "1h"]
    found = cli.json(*replay, "--shadow", "--json")
    assert [(each["event_id"], each["verdict"]) for each in found] == [("b", "same"), ("c", "same")]
    assert "Deploy it first" in cli(*replay, "--yes", expect=2).stderr
    canary = deploy(cli, flow, "--share", "0.01%")
    done = cli(*replay, "--yes", "--json")
    assert "Left out: 1 run that took several events" in done.stderr
    again = json.loads(done.stdout)["new"]
    assert (again["flow_version"], again["output"][0]) == (canary, "0: a+b | 1: c | 2: c")
