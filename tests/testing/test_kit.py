"""`agents_stream.testing`, as users' own tests use it."""

import asyncio
import re
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest

from agents_stream import DecisionError
from agents_stream.testing import FlowTester, ScriptedModel, ToolError, model_error, tool_call

ROOT = Path(__file__).parents[2]
PYTEST = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "no:cacheprovider"]
HEAD = """
name: shop
models: {default: {provider: local, model: never/loaded}}
"""
AGENT = """
nodes:
  help:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    guardrails: [{check: pii, entities: [EMAIL], scope: llm, stage: pre, action: mask}]
    tools:
      order: {type: http, url: "https://shop.invalid/{{ $args.id }}", parameters: {id: integer}}
      docs: {type: mcp, command: [no-such-program], allow: [docs.search]}
      tell: {type: connector, topic: notes, parameters: {note: string}}
    on_error: sorry
  sorry: {type: script, code: "return $vars.help.error.code"}
"""


@pytest.fixture
def flow(write):
    return lambda body: write("flow.yaml", HEAD + body)


async def test_the_model_and_the_tools_see_what_real_ones_would(flow):
    model = ScriptedModel(
        [
            (tool_call("order", id=7), tool_call("docs_search", query="refunds")),
            tool_call("tell", note="seen"),
            lambda call: " | ".join(call.tool_results[:2]),
        ]
    )

    async def search(query):
        return f"All about {query}."

    tools = {"order": {"total": 5}, "docs_search": search}
    async with FlowTester(flow(AGENT), model=model, tools=tools) as tester:
        result = await tester.run({"text": "I am ann@example.com."})
    assert result.output == {"content": '{"total":5} | All about refunds.'}
    assert result.usage.model_calls == len(model.calls) == 3
    assert model.unused == []
    assert "ann@example.com" not in model.calls[0].prompt
    assert (model.calls[0].tools, model.calls[0].tool_results) == (
        ["order", "docs_search", "tell"],
        [],
    )
    assert [(call.node, call.name, call.args) for call in tester.tool_calls] == [
        ("help", "order", {"id": 7}),
        ("help", "docs_search", {"query": "refunds"}),
        ("help", "tell", {"note": "seen"}),
    ]
    assert tester.published == {"notes": [{"note": "seen"}]}


async def test_a_stand_in_gets_no_arguments_that_the_real_tool_would_refuse(flow):
    model = ScriptedModel([tool_call("order", id="seven"), lambda call: call.tool_results[0]])
    async with FlowTester(flow(AGENT), model=model, tools={"order": 1}) as tester:
        result = await tester.run({"text": "hi"})
    assert "Invalid arguments for 'order'" in result.output["content"]
    assert tester.tool_calls == []


async def test_a_tool_and_a_model_can_be_made_to_fail(flow):
    model = ScriptedModel([tool_call("order", id=1), model_error("too rude")])
    async with FlowTester(flow(AGENT), model=model, tools={"order": ToolError("gone")}) as tester:
        result = await tester.run({"text": "hi"})
    assert "gone" in model.calls[1].tool_results[0]
    assert result.output == "model_rejected"


@pytest.mark.parametrize(
    ("model", "tools", "error", "words"),
    [
        (ScriptedModel(), {}, AssertionError, "'help' asked .* it has none"),
        (ScriptedModel([tool_call("order", id=1)]), {"order": 1}, AssertionError, "all 1 have"),
        (
            ScriptedModel(tool_call("order", id=1)),
            {"ordr": 1},
            AssertionError,
            "no tool 'ordr'. Did you mean 'order'",
        ),
        (ScriptedModel(tool_call("order", id=1)), {"order": lambda: 1}, TypeError, "argument 'id'"),
        (
            ScriptedModel(tool_call("ordr", id=1)),
            {},
            AssertionError,
            "'ordr', which is not on offer",
        ),
        (ScriptedModel(tool_call("order", id=1)), {}, AssertionError, "which has no stand-in"),
        (ScriptedModel(tool_call("order", id=1)), {"order": OSError()}, AssertionError, "not JSON"),
        (ScriptedModel((tool_call("order", id=1), "hi")), {}, AssertionError, "script in a list"),
        (ScriptedModel(sorry="hi"), {}, AssertionError, "no such node calls a model"),
        (ScriptedModel("hi"), {"sorry": 1}, AssertionError, "no tool 'sorry'"),
        (ScriptedModel(lambda call: 1 / 0), {}, ZeroDivisionError, "by zero"),
        (ScriptedModel(hlep="hi"), {}, AssertionError, "'hlep', but .* Did you mean 'help'"),
    ],
)
async def test_a_mistake_in_a_test_is_raised_though_on_error_catches_it(
    flow, model, tools, error, words
):
    with pytest.raises(error, match=words):
        async with FlowTester(flow(AGENT), model=model, tools=tools) as tester:
            await tester.run({"text": "hi"})


async def test_a_tool_runs_for_real_only_if_it_is_named(flow, api):
    file = flow(f"nodes: {{fetch: {{type: http, url: '{api.url}'}}}}")
    async with FlowTester(file) as tester:
        with pytest.raises(AssertionError, match=re.escape("real_tools=['fetch']")):
            await tester.run({})
    assert api.seen == []
    async with FlowTester(file, real_tools=["fetch"]) as tester:
        assert (await tester.run({})).output == {"ok": True}


async def test_a_published_agent_needs_no_file_if_it_has_a_stand_in(flow):
    file = flow("nodes: {fraud: {type: agent, name: fraud_check, args: {n: 3}}}")
    async with FlowTester(file, tools={"fraud": lambda n: {"score": n}}) as tester:
        assert (await tester.run({})).output == {"score": 3}


async def test_the_clock_passes_each_deadline_in_turn(flow):
    file = flow("""
nodes:
  first: {type: delay, for: 1d, next: ask}
  ask: {type: escalation, args: {question: "Go?"}, timeout: 1d, on_timeout: reject}
""")
    async with FlowTester(file) as tester:
        began, handle = tester.now, await tester.start({})
        await tester.advance(timedelta(hours=47))
        (asked,) = tester.escalations
        assert (asked.opened_at - began).days == 1
        assert tester.results == []
        await tester.advance(3600 + 5)
        with pytest.raises(DecisionError, match="came late"):
            await tester.decide(asked, "approve")
        assert [await handle.result()] == tester.results


async def test_the_clock_jumps_over_retries_and_over_a_dedupe_window(flow):
    file = flow("""
input: {id: id, dedupe: 1h}
nodes:
  pay: {type: http, method: POST, url: "https://shop.invalid", retry: {attempts: 3, delay: 20s}}
""")
    answers = [ToolError("no"), ToolError("no"), "paid", "paid again"]
    async with (
        FlowTester(file, tools={"pay": lambda: answers.pop(0)}) as tester,
        asyncio.timeout(15),
    ):
        paid = await tester.run({"id": 1})
        assert (paid.output, (paid.finished_at - paid.started_at).seconds // 60) == ("paid", 1)
        assert len({call.idempotency_key for call in tester.tool_calls}) == 1
        assert (await tester.run({"id": 1})).error.code == "duplicate"
        await tester.advance("1h")
        assert (await tester.run({"id": 1})).output == "paid again"


async def test_a_run_that_can_never_end_fails_the_test_and_times_out_no_other(flow):
    file = flow("""
nodes:
  route: {type: switch, cases: [{when: "$vars.start.output.timed", next: timed}], default: ask}
  ask: {type: escalation, args: {question: "Go?"}}
  timed: {type: escalation, args: {question: "Go?"}, timeout: 1d, on_timeout: reject}
""")
    async with FlowTester(file) as tester:
        await tester.start({"timed": True})
        with pytest.raises(AssertionError, match="waits for a decision on 'ask', with no timeout"):
            await tester.run({"timed": False})
        assert (await tester.client.ledger()).waiting == 2


async def test_a_child_runs_timeout_is_jumped_to(flow, write):
    write("child.yaml", "name: child\nnodes: {pause: {type: delay, for: 5d}}")
    async with FlowTester(flow("nodes: {call: {type: flow, path: child.yaml}}")) as tester:
        result = await tester.run({})
    assert (result.status, (result.finished_at - result.started_at).days) == ("succeeded", 5)


async def test_a_mistake_that_the_code_under_test_swallows_is_raised_at_the_end(flow):
    model = ScriptedModel([tool_call("order", id=1), "never given"])
    with pytest.raises(AssertionError, match="no stand-in"):
        async with FlowTester(flow(AGENT), model=model) as tester:
            with suppress(Exception):
                await tester.client.run({"text": "hi"})
    assert model.unused == ["never given"]


async def test_an_escalation_takes_no_stand_in(flow):
    file = flow("nodes: {ask: {type: escalation, args: {question: Pay it}}}")
    with pytest.raises(AssertionError, match="Answer it with `decide`"):
        async with FlowTester(file, tools={"ask": {"outcome": "reject"}}):
            pass


async def test_a_tools_templates_are_rendered_though_it_has_a_stand_in(flow):
    body = "id {{ $vars.start.output.id }} {{ $metadata.idempotency_key }}"
    file = flow(
        f"nodes: {{pay: {{type: http, method: POST, url: 'https://a.invalid', body: '{body}'}}}}"
    )
    async with FlowTester(file, tools={"pay": lambda idempotency_key: idempotency_key}) as tester:
        assert (await tester.run({})).error.code == "expression_error"
        assert (await tester.run({"id": 1})).output == tester.tool_calls[-1].idempotency_key


async def test_a_wait_with_a_timeout_moves_the_clock_only_that_far(flow):
    async with FlowTester(flow("nodes: {a: {type: delay, for: 1h}}")) as tester:
        handle = await tester.start({})
        with pytest.raises(TimeoutError):
            await handle.result(timeout="59m")
        assert (await handle.result(timeout="2m")).status == "succeeded"


async def test_the_clock_refuses_to_go_back(flow):
    async with FlowTester(flow("nodes: {a: {type: delay, for: 1h}}")) as tester:
        with pytest.raises(AssertionError, match="can't go back"):
            await tester.advance(-5)


async def test_deciding_on_a_list_of_escalations_is_refused(flow):
    file = flow("nodes: {ask: {type: escalation, args: {question: Pay it}}}")
    async with FlowTester(file) as tester:
        await tester.start({})
        with pytest.raises(DecisionError, match="one escalation or its ID, not a list"):
            await tester.decide(tester.escalations, "approve")
        assert len(tester.escalations) == 1


async def test_a_stand_ins_error_names_its_tool(flow):
    file = flow("nodes: {pay: {type: http, url: 'https://a.invalid'}}")
    async with FlowTester(file, tools={"pay": lambda amount: amount}) as tester:
        with pytest.raises(TypeError, match="the stand-in for 'pay'"):
            await tester.run({})


def test_the_test_that_init_writes_passes(offline):
    offline("init", "desk")
    assert "2 passed" in offline("desk", command=PYTEST).stdout


def test_the_desk_examples_tests_pass_with_no_broker(offline):
    assert "5 passed" in offline(ROOT / "examples/desk", "-c", "/dev/null", command=PYTEST).stdout


def test_the_refund_examples_tests_pass_with_no_broker(offline):
    said = offline(ROOT / "examples/refund", "-c", "/dev/null", command=PYTEST).stdout
    assert "3 passed" in said
    assert not (offline.folder / ".agents-stream").exists()
    assert not (ROOT / "examples/refund/books.db").exists()
