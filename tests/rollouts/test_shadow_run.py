"""One past run under an edited flow. Both run in this process."""

import pytest

from agents_stream import load_flow
from agents_stream.engine.engine import open_engines
from agents_stream.engine.records import Escalation, Result, Trace
from agents_stream.engine.tracing import counted_steps
from agents_stream.engine.version import SharedServices
from agents_stream.rollouts.past_runs import PastRun, parsed
from agents_stream.rollouts.shadow_run import ShadowRun
from agents_stream.testing import FlowTester
from tests.support.servers import answer, refusal


@pytest.fixture
def compare(flow_file, api, name):
    async def compare(
        body, *edit, event=None, outcome="approve", masked=False, after_live=lambda: None
    ):
        def load(text):
            return load_flow(flow_file(text), {"API": api.url})

        old, new = load(body), load(body.replace(*edit) if edit else body)
        async with FlowTester(old, real_tools=True) as tester:
            handle = await tester.start(event or {})
            while outcome and tester.escalations:
                await tester.decide(tester.escalations[0], outcome)
            await handle.result()
            records = tester.runtime.topics.records
        (result,) = parsed(records(f"{name}.results"), Result)
        steps = [s for each in old.family() for s in parsed(records(f"{each.name}.traces"), Trace)]
        closed = [
            e for e in parsed(records(f"{name}.escalations"), Escalation) if e.status != "open"
        ]
        past = PastRun(
            result, {result.run_id: records(f"{name}.input")[0]}, counted_steps(steps), closed
        )
        made = [request.path for request in api.calls if request.method != "GET"]
        after_live()
        async with open_engines(new.family(), SharedServices()) as engines:
            found = await (
                run := ShadowRun({e.flow.name: e.current for e in engines}, past)
            ).compare()
        assert [request.path for request in api.calls if request.method != "GET"] == made
        return run.masked(found) if masked else found

    return compare


def differences(found):
    return [(each.what, each.old, each.new) for each in found.differences]


PAY = """
nodes:
  amount: {type: script, code: return 10, next: pay}
  pay: {type: http, method: POST, url: "${API}/pay", args: {amount: "{{ $vars.amount.output }}"}, next: end}
  end: {type: script, code: return 'done'}
"""


async def test_other_arguments_for_a_call_with_effects_are_a_change(compare):
    found = await compare(PAY, "return 10", "return 100")
    assert (found.verdict, found.old.output, found.new.output) == ("changed", "done", "done")
    assert differences(found) == [("the call of 'pay'", {"amount": 10}, {"amount": 100})]


async def test_a_call_that_is_left_out_is_a_change(compare):
    found = await compare(PAY, PAY, "nodes: {end: {type: script, code: return 'done'}}")
    assert differences(found) == [("the call of 'pay'", {"amount": 10}, None)]


async def test_a_new_call_is_not_comparable_even_with_retry_and_on_error(compare):
    again = 'next: again}\n  again: {type: http, method: DELETE, url: "${API}", retry: {attempts: 3}, on_error: end, next: end}'
    found = await compare(PAY, "next: end}", again)
    assert (found.verdict, found.new.status) == ("not_comparable", "unfinished")
    assert found.note.startswith("It calls 'again', which may have effects")


async def test_a_recorded_failure_is_repeated_for_each_retry(compare, api):
    api.reply_with(refusal(400, "no"))
    found = await compare(
        PAY.replace("next: end}", "retry: {attempts: 2}, next: end}"), "attempts: 2", "attempts: 4"
    )
    assert (found.verdict, found.new.error.code) == ("same", "tool_error")


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ("method: GET", "changed"),
        ("method: GET, read_only: false", "same"),
        ("method: PUT, idempotent: true", "same"),
    ],
)
async def test_only_a_read_is_made_again(compare, api, keys, verdict):
    body = f'nodes: {{a: {{type: http, url: "${{API}}", {keys}}}}}'
    found = await compare(body, after_live=lambda: api.reply_with({"later": True}))
    assert found.verdict == verdict


async def test_a_python_tool_runs_only_if_it_is_read_only(compare, write):
    write(
        "tools.py",
        "import itertools\nCOUNT = itertools.count()\ndef count() -> int: return next(COUNT)",
    )
    body = "nodes: {a: {type: python, function: 'tools:count', idempotent: true}}"
    assert (await compare(body)).new.output == 0
    assert (await compare(body, "idempotent", "read_only")).new.output == 2


ASK = (
    "nodes: {ask: {type: escalation, args: {question: 'Pay 10?'}, timeout: 2d, on_timeout: reject}}"
)


@pytest.mark.parametrize(
    ("outcome", "edit", "verdict", "status"),
    [
        ("approve", ("{ask:", "{renamed:"), "same", "succeeded"),
        ("reject", (), "same", "blocked"),
        (None, ("on_timeout: reject", "on_timeout: approve"), "changed", "succeeded"),
        ("approve", ("Pay 10", "Pay 100"), "not_comparable", "unfinished"),
        (None, (", timeout: 2d, on_timeout: reject", ""), "not_comparable", "unfinished"),
        (
            "approve",
            ("on_timeout: reject", "outcomes: {go: continue}"),
            "not_comparable",
            "unfinished",
        ),
    ],
)
async def test_a_persons_answer_holds_only_for_their_question(
    compare, outcome, edit, verdict, status
):
    found = await compare(ASK, *edit, outcome=outcome)
    assert (found.verdict, found.new.status) == (verdict, status)


async def test_asking_nobody_is_a_change(compare):
    body = "output: 1\n" + ASK
    found = await compare(body, ASK, "nodes: {ask: {type: script, code: return 1}}")
    assert differences(found) == [("the escalation 'ask'", {"question": "Pay 10?"}, None)]


async def test_a_childs_calls_and_a_loops_are_recorded_too(compare, flow_file, api, name):
    api.script = lambda request: {"paid": request.path}
    flow_file(
        'nodes: {pay: {type: http, method: POST, url: "${API}/{{ $vars.start.output.n }}"}}',
        "child.yaml",
        f"{name}_child",
    )
    body = """
    nodes:
      each:
        type: for_each
        items: "{{ [1, 2, 3] }}"
        nodes: {call: {type: flow, path: child.yaml, args: {n: "{{ $item }}"}}}
    """
    found = await compare(body)
    assert (found.verdict, len(api.calls)) == ("same", 3)


async def test_a_masked_recording_is_no_change_and_a_missing_one_is_not_comparable(compare, api):
    api.reply_with({"note": "Sent to ada@example.org today."})
    body = 'nodes: {mail: {type: http, method: POST, url: "${API}"}}'
    found = await compare(body)
    assert (found.verdict, found.new.output) == ("same", {"note": "Sent to <EMAIL> today."})
    assert "masked" in found.note
    assert (await compare("traces: {content: none}\n" + body)).verdict == "not_comparable"
    api.reply_with({"note": "long " * 5000})
    assert (await compare(body)).note == "The traces don't hold all of what 'mail' gave."


async def test_the_spelling_of_a_typed_answer_is_no_change(compare, model):
    model.reply_with(answer('{"urgent": true}'), answer('{ "urgent":true }'))
    found = await compare("nodes: {a: {type: agent, prompt: x, outputs: {urgent: boolean}}}")
    assert (found.verdict, len(model.calls)) == ("same", 2)


async def test_a_renamed_read_is_no_change(compare):
    found = await compare('nodes: {look: {type: http, url: "${API}"}}', "look", "lookup")
    assert (found.verdict, found.note) == ("same", None)


async def test_what_masks_or_cuts_could_hide_is_said(compare):
    found = await compare(PAY.replace("return 10", "return 'ada@example.org'"), "ada@", "bob@")
    assert found.note.startswith("What a tool is given has masked values")
    found = await compare(PAY.replace("return 10", "return 'long '.repeat(5000)"))
    assert (found.verdict, found.note) == (
        "not_comparable",
        "The traces don't show what 'pay' is given.",
    )


async def test_other_items_for_a_call_with_effects_are_a_change(compare):
    body = """
    output: done
    nodes:
      list: {type: script, code: "return [1, 2]", next: each}
      each:
        type: for_each
        items: "{{ $vars.list.output }}"
        nodes: {close: {type: http, method: POST, url: "${API}/{{ $item }}"}}
    """
    found = await compare(body, "[1, 2]", "[8, 9]")
    assert differences(found) == [("$vars.list.output, which 'close' sends", [1, 2], [8, 9])]


async def test_a_stored_comparison_hides_what_guardrails_matched(compare, model):
    body = """
    input: {id: id}
    nodes:
      a: {type: agent, prompt: "{{ $vars.start.output.text }}", next: b, guardrails: [{check: pii, entities: [URL], scope: llm, stage: pre, action: mask}]}
      b: {type: script, code: return 'nothing'}
    """
    event = {"id": "planted@example.org", "text": "See https://planted.example.org/me"}
    found = await compare(body, "'nothing'", "$vars.start.output.text", event=event, masked=True)
    assert found.verdict == "changed"
    assert "planted" not in found.model_dump_json()


async def test_a_stored_comparison_shows_a_label_that_a_rule_matched(compare, model):
    model.script = lambda request: answer({"topic": "fraud" if request.prompt == "New" else "card"})
    body = """
    nodes:
      a:
        type: agent
        prompt: Old
        outputs: {topic: {type: string, enum: [card, fraud]}}
        guardrails: [{check: rule, scope: agent, stage: post, field: topic, matches: "^f.*", action: log}]
        next: b
      b: {type: script, code: return $vars.a.output.topic}
    """
    found = await compare(body, "Old", "New", masked=True)
    assert (found.old.output, found.new.output) == ("card", "fraud")


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        (("POST", "DELETE"), "not_comparable"),
        (("/pay", "/pay?twice"), "not_comparable"),
        (("method: POST", "description: Pays., timeout: 5s, method: POST"), "same"),
    ],
)
async def test_an_edited_tool_has_no_recording(compare, edit, verdict):
    assert (await compare(PAY, *edit)).verdict == verdict


async def test_what_a_child_sends_of_its_event_is_compared(compare, flow_file, name):
    child = 'nodes: {pay: {type: http, method: POST, url: "${API}", body: "{{ $vars.start.output.amount }}"}}'
    flow_file(child, "child.yaml", f"{name}_child")
    found = await compare(
        "nodes: {call: {type: flow, path: child.yaml, args: {amount: 10}}}", "10", "99"
    )
    assert differences(found) == [("$vars.start.output.amount, which 'pay' sends", 10, 99)]
