"""The rows are those of the field reports on model providers."""

import asyncio
import json
import time

import pytest

from agents_stream.steps.step import Driver
from tests.support.gates import when
from tests.support.servers import Status, answer, call, calls, refusal

TYPED = """
nodes:
  a:
    type: agent
    system: You sort tickets.
    prompt: "Ticket: {{ $vars.start.output.text ?? '' }}"
    outputs:
      category: {type: string, enum: [billing, card]}
      note: {type: string, default: none}
"""
WITH_TOOL = (
    TYPED
    + """
    tools:
      find:
        type: http
        description: Look up an order.
        parameters: {id: string}
        url: ${API}/orders/{{ $args.id }}
"""
)
CARD = answer({"category": "card"})


async def test_a_plain_agent_answers_with_content(bench, model):
    flow = await bench("nodes: {a: {type: agent, system: Be brief., prompt: Hello}}")
    result = await flow.run()
    assert result.output == {"content": "fine"}
    assert model.calls[0].json == {
        "model": "scripted",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hello"},
        ],
    }
    assert (result.usage.model_calls, result.usage.input_tokens) == (1, 10)


async def test_typed_outputs_need_no_content_from_the_model(bench, model):
    model.reply_with(answer({"category": "card", "unasked": 1}))
    output = (await (await bench(TYPED)).run({"text": "x"})).output
    assert json.loads(output.pop("content"))["category"] == "card"
    assert output == {"category": "card", "note": "none"}
    schema = model.calls[0].json["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["category"]


async def test_typed_inputs_are_checked_before_any_call(bench, model):
    flow = await bench("""
        nodes:
          a:
            type: agent
            inputs: {amount: {type: number, value: "{{ $vars.start.output.n }}"}}
            prompt: "Twice is {{ $inputs.amount * 2 }}"
        """)
    assert (await flow.run({"n": "four"})).error.code == "invalid_input"
    await flow.start({"n": 4})
    assert [request.prompt for request in model.calls] == ["Twice is 8"]


async def test_invalid_output_goes_back_for_repair(bench, model):
    model.reply_with(answer("It is a card."), answer({"category": "cards"}), answer(""), CARD)
    result = await (await bench(TYPED)).run()
    assert result.output["category"] == "card"
    assert "not JSON" in model.calls[1].messages[-1]["content"]
    assert "\"cards\" is not one of ['billing', 'card']" in model.calls[2].messages[-1]["content"]
    assert result.usage.model_calls == 4


async def test_repair_is_bounded(bench, model):
    result = await (await bench(TYPED)).run()
    assert (result.error.code, len(model.calls)) == ("invalid_output", 4)
    assert result.usage.model_calls == 4


async def test_the_loop_stops_at_25_iterations(bench, model):
    model.reply_with(calls(call("find", {"id": "1"})))
    result = await (await bench(WITH_TOOL)).run()
    assert (result.error.code, len(model.calls)) == ("max_iterations", 25)


async def test_parallel_calls_run_together_and_are_answered_in_order(bench, model, api):
    api.script = lambda r: when(lambda: len(api.seen) == 2, r.path, 0.4 * ("slow" in r.path))
    model.reply_with(calls(call("find", {"id": "slow"}), call("find", {"id": "quick"})), CARD)
    await (await bench(WITH_TOOL)).run()
    assert api.most_in_flight == 2
    assert model.calls[1].tool_results == ["/orders/slow", "/orders/quick"]


async def test_a_tools_error_goes_back_to_the_model(bench, model, api):
    api.reply_with(Status(404, "no such order"))
    model.reply_with(calls(call("find", {"id": "1"})), CARD)
    assert (await (await bench(WITH_TOOL)).run()).status == "succeeded"
    assert "answered 404: no such order" in model.calls[1].tool_results[0]


async def test_an_oversized_result_is_cut_with_a_note(bench, model, api):
    api.reply_with("x" * 50_000)
    model.reply_with(calls(call("find", {"id": "1"})), CARD)
    await (await bench(WITH_TOOL)).run()
    (result,) = model.calls[1].tool_results
    assert result.count("x") == 20_000
    assert "first 20,000 of 50,000 characters" in result


async def test_broken_arguments_run_no_tool_and_leave_a_valid_history(bench, model, api):
    model.reply_with(calls(call("find", '{"id": "1', "c1")))
    result = await (await bench(WITH_TOOL)).run()
    assert (result.error.code, len(model.calls), api.seen) == ("tool_error", 4, [])
    asked, told = model.calls[1].messages[-2:]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {}
    assert "not valid JSON" in told["content"]


async def test_every_call_id_is_answered(bench, model, api):
    turn = calls(call("find", {"id": 5}, "a"), call("fnd", {}, "b"), call("find", {"id": "7"}, "c"))
    model.reply_with(turn, CARD)
    await (await bench(WITH_TOOL)).run()
    told = {m["tool_call_id"]: m["content"] for m in model.calls[1].messages if m["role"] == "tool"}
    assert 'is not of type "string"' in told["a"]
    assert "Did you mean 'find'?" in told["b"]
    assert told["c"] == '{"ok":true}'
    assert [request.path for request in api.seen] == ["/orders/7"]


@pytest.mark.parametrize(
    "wrap", ["{}", "<think>Hm.</think>\n{}", "```json\n{}\n```", "\n```\n{}```\n"]
)
async def test_a_code_fence_inside_a_string_survives(bench, model, wrap):
    note = "Run:\n```sh\nls\n```"
    model.reply_with(answer(wrap.format(json.dumps({"category": "card", "note": note}))))
    assert (await (await bench(TYPED)).run()).output["note"] == note
    assert len(model.calls) == 1


async def test_no_response_format_on_a_turn_that_offers_tools(bench, model):
    model.reply_with(calls(call("find", {"id": "1"})), answer("A card, I think."), CARD)
    assert (await (await bench(WITH_TOOL)).run()).output["category"] == "card"
    offered = [("tools" in r.json, "response_format" in r.json) for r in model.calls]
    assert offered == [(True, False), (True, False), (False, True)]


async def test_an_input_budget_is_kept(bench, model):
    result = await (await bench(TYPED, max_input_tokens=1000)).run({"text": "word " * 2000})
    assert (result.error.code, model.calls) == ("input_too_long", [])
    assert "max_input_tokens" in result.error.message


async def test_far_too_few_prompt_tokens_draw_a_warning(bench, model):
    flow = await bench(TYPED)
    for counted in (9000, 2048):
        model.reply_with(answer({"category": "card"}, prompt_tokens=counted))
        await flow.start({"text": "word " * 8000})
    whole, cut = flow.spans("chat")
    assert "agents_stream.warning" not in whole.attributes
    assert "may have cut the prompt" in cut.attributes["agents_stream.warning"]


async def test_arguments_in_any_form_and_missing_ids(bench, model, write):
    write("clock.py", "def now(zone: str = 'utc'): return zone")
    forms = [{"zone": "a"}, '{"zone": "b"}', "", None]
    turn = [{"id": "", "function": {"name": "now", "arguments": form}} for form in forms]
    model.reply_with(calls(*turn), answer("done"))
    flow = await bench("""
        nodes:
          a: {type: agent, prompt: hi, tools: {now: {type: python, function: "clock:now"}}}
        """)
    await flow.start()
    asked, *told = model.calls[1].messages[1:]
    ids = [each["id"] for each in asked["tool_calls"]]
    assert len(set(filter(None, ids))) == 4
    assert [message["tool_call_id"] for message in told] == ids
    assert model.calls[1].tool_results == ["a", "b", "utc", "utc"]


@pytest.mark.parametrize(
    "reply",
    [
        refusal(400, "The response was filtered; rate limit rules apply", "content_filter"),
        answer(None, "content_filter"),
        answer(None, refusal="I can't help with that."),
    ],
)
async def test_a_content_filter_blocks_with_no_retry(bench, model, reply):
    model.reply_with(reply)
    result = await (await bench(TYPED + "    retry: 3")).run()
    assert (result.status, result.error.code, len(model.seen)) == ("blocked", "content_filter", 1)


async def test_unknown_fields_go_back_unchanged_after_a_wait_too(bench, model):
    signature = {"google": {"thought_signature": "c2ln"}}
    turn = calls(
        call("ask", {"question": "?"}, "c1", extra_content=signature), reasoning_details=[1]
    )
    model.reply_with(turn, answer("done"))
    flow = await bench("nodes: {a: {type: agent, prompt: hi, tools: {ask: {type: escalation}}}}")
    await flow.start()
    assert flow.results == []
    await flow.decide(flow.escalations[0], "approve")
    returned = model.calls[1].messages[1]
    assert returned["tool_calls"][0]["extra_content"] == signature
    assert returned["reasoning_details"] == [1]


@pytest.mark.parametrize("content", ["", None, "The answer begins"])
async def test_a_reply_cut_by_the_token_cap_is_no_result(bench, model, content):
    model.reply_with(answer(content, "length"))
    result = await (await bench("nodes: {a: {type: agent, prompt: hi}}")).run()
    assert result.error.code == "output_truncated"
    assert "Raise its `max_tokens`" in result.error.message


PAYING = """
nodes:
  a:
    type: agent
    prompt: hi
    tools:
      pay: {type: http, method: POST, url: "${API}/pay", parameters: {n: integer}}
"""


async def test_progress_is_saved_around_a_tool_that_is_not_idempotent(bench, model, api):
    model.script = lambda r: answer("paid") if r.tool_results else calls(call("pay", {"n": 1}))
    flow = await bench(PAYING)
    await flow.start()
    before, behind = flow.saves
    executor = flow.engine.executors["a"]

    await executor.handle(before, {}, Driver())  # as if it had crashed during the call
    first, repeated = (request.headers["idempotency-key"] for request in api.seen)
    assert first == repeated
    await executor.handle(behind, {}, Driver())  # and after it
    assert len(api.seen) == 2
    assert [bool(request.tool_results) for request in model.calls] == [False, True, True, True]


async def test_a_retry_of_the_node_repeats_no_finished_call(bench, model, api):
    model.reply_with(calls(call("pay", {"n": 1})), refusal(400, "bad request"), answer("paid"))
    result = await (await bench(PAYING + "    retry: {attempts: 2, delay: 10ms}")).run()
    assert (result.output, len(api.seen)) == ({"content": "paid"}, 1)


async def test_a_nodes_timeout_does_not_count_an_outage(bench, model):
    flow = await bench("nodes: {a: {type: agent, prompt: hi, timeout: 2s}}")
    model.reply_with(refusal(429, "slow down", retry_after=3), answer("late but fine"))
    assert (await flow.run()).status == "succeeded"
    model.script = lambda _: asyncio.sleep(30)
    began = time.monotonic()
    assert (await flow.run()).error.code == "timeout"
    assert time.monotonic() - began < 4.5


async def test_a_retry_gets_a_new_budget_of_repairs(bench, model, api):
    api.reply_with(Status(409), Status(409), {"paid": True})
    model.script = lambda r: (
        answer("paid") if "paid" in "".join(r.tool_results) else calls(call("pay", {"n": 1}))
    )
    result = await (
        await bench(PAYING + "    max_repairs: 1\n    retry: {attempts: 2, delay: 10ms}")
    ).run()
    assert (result.output, len(api.seen)) == ({"content": "paid"}, 3)
