"""What gets a score and what doesn't, and what is stored, compared, rerun and exported."""

import asyncio
import csv
import json
import signal
from xml.etree import ElementTree

import pytest

from agents_stream import AgentsStreamError, load_flow
from agents_stream.cli.eval import score_text
from agents_stream.evaluation import History, compare, evaluate, load_data_set
from agents_stream.evaluation.differences import differences
from agents_stream.evaluation.junit import junit_xml
from agents_stream.evaluation.listing import Row, export
from agents_stream.evaluation.reruns import unscored_cases
from agents_stream.evaluation.snapshots import changes_between, with_changes
from agents_stream.evaluation.stored_cases import stored_case
from tests.support.gates import when
from tests.support.kafka import eventually
from tests.support.servers import Status, answer, call, calls, refusal

AGENT = """
nodes:
  a:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {topic: string, urgent: {type: boolean, default: false}}
"""
PLAIN = "nodes: {a: {type: agent, prompt: hi}}"
PASSED_ON = AGENT + "    next: b\n  b: {type: script, code: return $vars.a.output}"
SORRY = "  sorry: {type: script, code: \"return {topic: 'none'}\"}"
LOOKUP = "nodes:\n  a: {type: http, url: '${API}/look', on_error: sorry}\n" + SORRY
CARD = "- {name: one, input: {text: card}, expected: {topic: card}}\n"


@pytest.fixture
def run(flow_file, write, api):
    async def run(body, data, environment=None, **options):
        flow = load_flow(flow_file(body, max_attempts=1), {"API": api.url, **(environment or {})})
        return await evaluate(flow, load_data_set(write("set.yaml", data), flow), **options)

    return run


@pytest.mark.parametrize(
    ("body", "evaluator", "expected", "reply", "score"),
    [
        (AGENT, "exact_match", {"topic": "card"}, {"topic": "card"}, 1),
        (AGENT, "exact_match", {"topic": "fee"}, {"topic": "card"}, 0),
        (AGENT, "exact_match, negated: true", {"topic": "card"}, {"topic": "card"}, 0),
        (PASSED_ON, "exact_match", {"topic": "card", "urgent": False}, {"topic": "card"}, 1),
        (AGENT, "judge_strict_json", {"topic": "card", "urgent": False}, {"topic": "card"}, 1),
        (PLAIN, "contains", 'say "no"', 'We say "no".', 1),
        (PLAIN, "contains", "content", "Nothing of the kind.", 0),
    ],
)
async def test_an_agents_content_spoils_no_score(
    run, model, body, evaluator, expected, reply, score
):
    ruling = {"justification": "The same.", "labels": {"topic": "same", "urgent": "same"}}
    model.reply_with(answer(reply), answer(ruling))
    case = json.dumps({"input": {"text": "x"}, "expected": expected})
    done = await run(body, f"evaluators: {{e: {{type: {evaluator}}}}}\ncases: [{case}]")
    assert done.score == score


@pytest.mark.parametrize(
    ("body", "reply", "score"),
    [
        (AGENT, refusal(500, "Oops"), None),
        (AGENT + "    on_error: sorry\n" + SORRY, refusal(500, "Oops"), None),
        (LOOKUP, Status(503, "Oops"), None),
        (LOOKUP, Status(404, "No such order"), 0),
        (AGENT, refusal(400, "Bad request"), 0),
        (AGENT, answer("no JSON"), 0),
        (AGENT, answer("{", finish="length"), 0),
    ],
)
async def test_an_outage_has_no_score_and_the_flows_own_failure_has(
    run, model, api, body, reply, score
):
    model.script = api.script = lambda request: answer("OK") if request.is_probe else reply
    done = await run(body, CARD)
    is_error = score is None
    assert (done.score, done.counts["errors"], done.passes()) == (score, is_error, not is_error)
    assert ElementTree.fromstring(junit_xml(done, 0)).get("errors") == str(int(is_error))
    assert bool(done.confusion("topic")) != is_error


async def test_a_simulated_tools_error_is_scored_and_its_case_is_stored_whole(run, model, tmp_path):
    model.script = lambda r: answer({"topic": "card"}) if r.tool_results else calls(call("pay", {}))
    body = AGENT + "    tools: {pay: {type: http, method: POST, url: '${API}/pay'}}"
    done = await run(body, "tools: {pay: {rules: [{when: 'true', error: Down.}]}}\ncases:\n" + CARD)
    (history := History("f", tmp_path)).add(done)
    found = stored_case(history, done.id, "one")
    assert (done.score, found.case.input) == (1, {"text": "card"})
    assert found.case.tools["pay"].rules[0].when.source == "true"
    assert [step["node"] for step in found.details.traces] == ["start", "a"]


async def test_a_result_says_which_case_it_is_and_why_it_has_no_full_score(run, model):
    model.reply_with(answer("No ruling."))
    done = await run(
        "nodes: {a: {type: script, code: \"return {topic: 'card', reply: 'Hi'}\"}}",
        "evaluators: {e: {type: exact_match}, j: {type: judge_trajectory}}\ncases:\n"
        f"{CARD}- {{input: {{}}, behaviour: Is polite.}}",
    )
    named, judged = done.cases
    assert (named.number, named.score, judged.number) == (None, 0, 2)
    assert "the output also has reply" in named.grades["e"].note
    assert judged.errors[0].startswith("j: The judge's model 'default' gave no valid answer")
    assert Row(judged).holds("polite") and b"Is polite." in export([Row(judged).as_json()], "csv")


async def test_a_field_that_a_case_leaves_out_is_not_compared_unless_it_is_misspelt(run, model):
    model.reply_with(answer({"topic": "card"}))
    evaluators = {k: {"type": "exact_match", "target_output_key": k} for k in ("topic", "urgent")}
    full = "- {input: {text: fee}, expected: {topic: card, urgent: true}}\n"
    data = f"evaluators: {json.dumps(evaluators)}\ncases:\n{full}"
    assert (await run(AGENT, data + CARD)).grades == {"topic": [1, 1], "urgent": [0]}
    with pytest.raises(AgentsStreamError, match="has no 'urgent'"):
        await run(AGENT, data + full.replace("urgent", "urgnt"))


def test_a_score_below_1_is_never_printed_as_1():
    assert list(map(score_text, (0.9996, 1, 2 / 3))) == ["0.999", "1.000", "0.667"]


async def test_a_total_outage_is_told_and_can_be_stopped(run, model):
    model.reply_with(refusal(429, "Slow down"))
    stop = asyncio.Event()
    done = await run(
        AGENT, CARD, stop=stop, on_outage=lambda why: "Slow" in str(why) and stop.set()
    )
    assert (done.counts, done.passes()) == ({"scored": 0, "errors": 0, "stopped": 1}, False)


async def test_nothing_stored_holds_a_credential(run, model, tmp_path):
    pasted = "sk-proj-" + "Zx8Kq2Lm9Np4Rt6Vw1Yb3Cd5Fg7Hj0" * 2
    given = {"CRM_TOKEN": "correct-horse-battery", "TONE": "kind"}
    body = (
        AGENT.replace('"{{', f'"Be ${{TONE}}. Use {pasted} or ${{CRM_TOKEN}}. {{{{')
        + "    tools: {crm: {type: http, url: '${API}', headers: {X-Api-Key: written-in-the-file}}}"
    )
    model.script = lambda request: answer({"topic": request.prompt})
    first, second = await run(body, CARD, given), await run(body, CARD, given | {"TONE": "brief"})
    (history := History("f", tmp_path)).add(first)
    stored = "".join(path.read_text() for path in history.folder.iterdir())
    assert pasted in model.calls[0].prompt
    assert not [s for s in (pasted, "correct-horse", "written-in-the-file") if s in stored]
    assert "Be ${TONE}. Use [secret] or ${CRM_TOKEN}." in stored
    assert "Be kind. Use [secret] or [secret]. card" in stored
    assert [(each.path, each.pieces) for each in differences(first, second)] == [
        (["variables", "TONE"], [("delete", "kind"), ("insert", "brief")])
    ]


@pytest.mark.parametrize(
    "new",
    [
        {"nodes": {"a": {"x": True, "y": None}, "c": {}}},
        {"nodes": {"b": {}, "a": {"x": 1}}},
    ],
)
def test_changes_turn_one_flow_into_the_other(new):
    old = {"nodes": {"a": {"x": 1}, "b": {}}, "output": [1]}
    assert json.dumps(with_changes(old, changes_between(old, new))) == json.dumps(new)


async def test_a_rerun_is_refused_if_a_scored_case_has_changed(run, model, write, tmp_path):
    model.reply_with(answer({"topic": "card"}))
    broken = "- {name: two, generate: A ticket., expected: {topic: card}}"
    done, flow = await run(AGENT, CARD + broken), load_flow(tmp_path / "flow.yaml")

    def unscored(data):
        data_set = load_data_set(write("set.yaml", data), flow)
        return [each.name for each in unscored_cases(done, flow, data_set).cases]

    assert unscored(CARD + CARD.replace("one", "two")) == ["two"]
    with pytest.raises(AgentsStreamError, match=r"set\.yaml has changed .* such as 'one'"):
        unscored(CARD.replace("topic: card", "topic: fee") + broken)
    assert compare(done, await run(AGENT, CARD.replace("topic: card", "topic: fee"))).edited == 1


def test_the_commands_keep_count_rerun_and_export(offline, model, flow_file, write, name, tmp_path):
    cases = [{"input": {"text": t}, "expected": {"topic": "card"}} for t in ("=ok", "bad", "slow")]
    flow = flow_file(AGENT, max_attempts=1)
    command, right = ("eval", flow, "--set", write("set.jsonl", cases)), answer({"topic": "card"})
    replies = {"bad": lambda: answer("?", finish="odd"), "slow": lambda: when(bool, right)}
    model.script = lambda request: replies.get(request.prompt, lambda: right)()
    process = offline.start(*command, "--parallel", 1)
    eventually(lambda: len(model.calls) == 3, 60, lambda: process.output)
    assert process.stop(signal.SIGINT) == 130
    assert "1.000  over 1 of 3 cases" in process.output
    assert "No score for 2 of 3 cases: 1 with errors, 1 stopped" in process.output

    (partial,) = offline.json("evals", "list", flow, "--json")
    assert partial["counts"] == {"scored": 1, "errors": 1, "stopped": 1}
    model.reply_with(right)
    (whole,) = offline.json(*command, "--rerun", partial["id"], "--min-score", 1, "--json")
    assert (whole["counts"]["scored"], whole["rerun_of"], len(model.calls)) == (3, partial["id"], 5)
    offline("eval", flow, "--set", write("other.jsonl", cases), "--node", "a")
    compared = offline("evals", "compare", flow).stdout
    assert f"{whole['id']} is of set.jsonl on the whole flow" in compared
    exported = offline("evals", "export", flow, whole["id"], "--before", partial["id"]).stdout
    assert [
        (r["input.text"], r["before.score"]) for r in csv.DictReader(exported.splitlines())
    ] == [
        ("'=ok", "1.0"),
        ("bad", ""),
        ("slow", ""),
    ]
