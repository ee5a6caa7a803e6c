"""Canaries on Kafka, with workers in processes of their own."""

import re
from collections import defaultdict

import pytest

from tests.support.kafka import eventually
from tests.support.rollouts import deploy, follow, send, versions
from tests.support.servers import after, answer

CHILD = "nodes: {sign: {type: script, code: return 'child WORD'}}"
FLOW = """
input: {id: id}
nodes:
  classify:
    type: agent
    system: WORD
    prompt: "{{ $vars.start.output.id }}"
    outputs: {label: {type: string, enum: [old, new]}}
    next: nap_WORD
  nap_WORD: {type: delay, for: 0.3s, next: call}
  call: {type: flow, path: child.yaml, next: join}
  join: {type: script, code: "return [$vars.classify.output.label, $vars.call.output, 'WORD']"}
"""


def by_system_prompt(request):
    return after(0.05, answer({"label": request.messages[0]["content"][:3]}))


def test_a_canary_takes_its_share_through_a_kill_and_none_after_a_rollback(
    cli, kafka, model, flow_file, name
):
    def edit(word):
        flow_file(CHILD.replace("WORD", word), "child.yaml", f"{name}_child", partitions=2)
        return flow_file(FLOW.replace("WORD", word), partitions=2, max_in_flight=8)

    model.script = by_system_prompt
    old = deploy(cli, flow := edit("old"))
    workers = [cli.start("worker", flow, "--follow") for _ in range(2)]
    assert [worker.ready().running for worker in workers] == [True, True]
    new = deploy(cli, edit("new"), "--share", "10%")

    kafka.produce(f"{name}.input", [{"id": n} for n in range(250)], partition=0)
    kafka.produce(f"{name}.input", [{"id": n} for n in range(250, 500)], partition=1)
    eventually(lambda: len(model.calls) > 150)
    workers[0].kill()
    assert len(kafka.records(f"{name}.results")) < 500
    results = kafka.wait_for(f"{name}.results", 500)

    assert sorted(result["event_id"] for result in results) == list(range(500))
    words = {old: "old", new: "new"}
    for result in results:
        word = words[result["flow_version"]]
        assert (result["output"], result["continued_under"]) == (
            [word, f"child {word}", word],
            None,
        )
    traced = defaultdict(set)
    for trace in kafka.records(f"{name}.traces"):
        traced[trace["run_id"]].add(trace["flow_version"])
    assert traced == {result["run_id"]: {result["flow_version"]} for result in results}
    taken = sum(result["flow_version"] == new for result in results)
    assert 22 <= taken <= 82  # 4.5 standard deviations

    stable, canary = versions(cli, flow)["sides"]
    assert [(s["version"], s["finished"]) for s in (stable, canary)] == [
        (old, 500 - taken),
        (new, taken),
    ]
    assert canary["labels"]["classify.label"]["new"]["value"] == 1
    assert canary["tokens"] == {"value": 15, "low": 15, "high": 15}
    assert re.search(
        r"classify.label = new +0% \(0% to 0\.\d+%\) +100% \(.*differs",
        cli("versions", flow).stdout,
    )

    assert f"Rolled back version {new}" in cli("rollback", flow).stdout
    later = send(kafka, name, [{"id": n} for n in range(500, 600)], 600)
    assert {later[n]["flow_version"] for n in range(500, 600)} == {old}
    ledger = cli.status(flow)
    assert (ledger["received"], ledger["succeeded"]) == (600, 600)


CHAT = """
input: {id: id}
conversation: {key: "{{ $vars.start.output.ticket }}", state: {turns: 0}}
nodes:
  count:
    type: script
    code: "return ['WORD', $conversation.state.turns]"
    remember: {turns: "{{ $conversation.state.turns + 1 }}"}
"""


def test_a_conversation_stays_on_one_side_and_keeps_its_state(cli, kafka, flow_file, name):
    def turn(number):
        events = [{"id": f"{ticket}/{number}", "ticket": ticket} for ticket in range(40)]
        results = send(kafka, name, events, 40 * (number + 1))
        outputs = [results[event["id"]]["output"] for event in events]
        assert {turns for _, turns in outputs} == {number}
        return {ticket for ticket, (word, _) in enumerate(outputs) if word == "new"}

    deploy(cli, flow := flow_file(CHAT.replace("WORD", "old")))
    follow(cli, flow)
    deploy(cli, flow_file(CHAT.replace("WORD", "new")), "--share", "40%")
    on_canary = turn(0)
    assert 2 < len(on_canary) < 32
    assert turn(1) == on_canary
    deploy(cli, flow, "--share", "90%")
    assert turn(2) > on_canary
    cli("rollback", flow)
    assert turn(3) == set()


PRICED = """
input: {id: id}
nodes:
  ask: {type: agent, prompt: PROMPT, next: check}
  check: {type: script, code: CODE}
"""


@pytest.mark.parametrize(
    ("prompt", "code", "limit", "reason"),
    [
        (
            "short",
            "throw 1",
            ["--max-failures", "50%"],
            "5 of 5 runs failed, and the limit is 50%.",
        ),
        (
            "a longer one",
            "return 1",
            ["--max-cost", "0.1"],
            "5 runs cost 0.12 each, and the limit is 0.1.",
        ),
    ],
)
def test_a_rule_rolls_a_canary_back(
    cli, kafka, model, flow_file, name, prompt, code, limit, reason
):
    def edit(prompt, code):
        body = PRICED.replace("PROMPT", prompt).replace("CODE", code)
        return flow_file(body, price={"input": 10_000, "output": 0})

    model.script = lambda request: answer("fine", prompt_tokens=len(request.prompt))
    old = deploy(cli, flow := edit("short", "return 1"))
    worker = follow(cli, flow)
    new = deploy(cli, edit(prompt, code), "--share", "100%", "--min-runs", "5", *limit)
    send(kafka, name, [{"id": n} for n in range(4)], 4)
    assert versions(cli, flow)["history"][-1]["canary"]["version"] == new
    send(kafka, name, [{"id": 4}], 5)
    eventually(lambda: len(worker.events("serving")) == 3, 30, lambda: worker.output)
    assert send(kafka, name, [{"id": 5}], 6)[5]["flow_version"] == old
    assert f"rollback {new}, by the rule: {reason}" in cli("versions", flow).stdout
