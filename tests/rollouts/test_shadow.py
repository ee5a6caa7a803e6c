"""Deployed shadows: what they compare, and all that they must leave alone."""

import time

from tests.support.kafka import eventually
from tests.support.rollouts import deploy, follow, send, versions
from tests.support.servers import after, answer, call, calls

FLOW = """
input: {id: id}
conversation: {key: "{{ $vars.start.output.id }}", state: {label: none}}
nodes:
  classify:
    type: agent
    system: WORD
    prompt: "{{ $vars.start.output.text }}"
    outputs: {label: {type: string, enum: [old, new]}}
    memory: {learn_from_model: true}
    remember: {label: "{{ $vars.classify.output.label }}"}
    tools:
      refund: {type: http, method: POST, url: "${API}/refund", parameters: {amount: integer}}
      look: {type: http, url: "${API}/look"}
    next: ask
  ask: {type: escalation, args: {question: "{{ $vars.start.output.text }}"}, next: file}
  file: {type: http, method: PUT, idempotent: true, url: "${API}/file", body: "{{ $vars.classify.output.label }}", next: note}
  note: {type: python, function: "tools:note", next: tell}
  tell: {type: publish, topic: NAME.out, value: {told: true}}
"""
TOOLS = """
from pathlib import Path
def note() -> str:
    with Path(__file__).with_name("notes.txt").open("a") as file:
        return str(file.write("x"))
"""


def script(request):
    """The new prompt relabels one ticket, and refunds one that the old prompt doesn't."""
    is_new, text = request.messages[0]["content"].startswith("new"), request.messages[-1]["content"]
    if request.tool_results:
        return answer({"label": "old"})
    if text.endswith("money back") or (is_new and text.endswith("maybe")):
        return calls(call("refund", {"amount": 5}, "1"), call("look", {}, "2"))
    return answer({"label": "new" if is_new and text.endswith("borderline") else "old"})


def test_a_shadow_has_no_effects(cli, kafka, model, api, flow_file, write, name, tmp_path):
    def edit(word):
        return flow_file(FLOW.replace("WORD", word).replace("NAME", name))

    def shadowed():
        return {each["event_id"]: each for each in versions(cli, flow)["shadowed"]}

    model.script = script
    write("tools.py", TOOLS)
    old = deploy(cli, flow := edit("old"))
    follow(cli, flow)
    new = deploy(cli, edit("new"), "--shadow")
    texts = ["plain", "borderline", "money back", "maybe"]
    kafka.produce(f"{name}.input", [{"id": text, "text": text} for text in texts])
    asked = kafka.wait_for(f"{name}.escalations", 4)
    kafka.produce(f"{name}.decisions", [{"id": each["id"], "outcome": "approve"} for each in asked])
    kafka.wait_for(f"{name}.shadow", 4)

    found = shadowed()
    assert {text: each["verdict"] for text, each in found.items()} == {
        "plain": "same",
        "borderline": "changed",
        "money back": "same",
        "maybe": "not_comparable",
    }
    sent = {"what": "$vars.classify.output.label, which 'file' sends", "old": "old", "new": "new"}
    assert found["borderline"]["differences"] == [sent]
    assert "It calls 'refund', which may have effects" in found["maybe"]["note"]
    assert {each["new"]["flow_version"] for each in found.values()} == {new}

    with_effects = sorted(request.path for request in api.calls if request.method != "GET")
    assert with_effects == ["/file"] * 4 + ["/refund"]
    assert (tmp_path / "notes.txt").read_text() == "xxxx"
    results = kafka.records(f"{name}.results")
    assert [each["flow_version"] for each in results] == [old] * 4
    assert {each["flow_version"] for each in kafka.records(f"{name}.traces")} == {old}
    assert [len(kafka.records(f"{name}.{t}")) for t in ("escalations", "out", "dead")] == [8, 4, 0]
    assert [each["outputs"] for each in kafka.records(f"{name}.memory")] == [{"label": "old"}] * 4
    (conversation,) = cli.json("conversation", "show", flow, "borderline", "--json")
    assert (conversation["state"], len(conversation["runs"])) == ({"label": "old"}, 1)
    assert cli.status(flow)["received"] == 4
    shadows = [each for each in model.calls if each.messages[0]["content"].startswith("new")]
    assert {each.prompt for each in shadows} == set(texts)  # with no example that live runs taught
    assert "4 runs: 1 changed, 2 the same, 1 not comparable." in cli("versions", flow).stdout


ASK = "input: {id: id}\nnodes: {ask: {type: agent, system: WORD, prompt: Hi}}"


def test_a_shadow_yields_to_live_runs_and_stops_at_its_budget(cli, kafka, model, flow_file, name):
    def edit(word):
        return flow_file(
            ASK.replace("WORD", word), max_in_flight=2, price={"input": 1e5, "output": 0}
        )

    def words():
        return [request.messages[0]["content"] for request in model.calls]

    model.script = lambda request: after(0.1, answer("fine"))
    deploy(cli, flow := edit("live"))
    worker = follow(cli, flow)
    deploy(cli, edit("shadow"), "--shadow", "--budget", "4.5")
    send(kafka, name, [{"id": n} for n in range(80)], 80)
    eventually(lambda: worker.events("the shadow has spent its budget"), 60, lambda: worker.output)
    assert words() == ["live"] * 80 + ["shadow"] * 5

    assert worker.stop() == 0
    follow(cli, flow)
    send(kafka, name, [{"id": "later"}], 81)
    time.sleep(2)
    assert words().count("shadow") == 5
    assert "It has spent its budget" in cli("versions", flow).stdout
    cli("rollback", flow)
    assert versions(cli, flow)["history"][-1]["shadow"] is None
