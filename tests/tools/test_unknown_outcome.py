"""A call with effects that got no answer is said to be that, and its repeat keeps the key."""

import json
import sys

import pytest

from tests.support.servers import Status, after, answer, call, calls
from tests.tools.test_connector import OPENAPI
from tests.tools.test_tool_outages import posts

UNKNOWN = "may have taken effect"
PAY = "type: http, method: POST, url: '${API}/pay', parameters: {n: number}"
PAYS = calls(call("pay", {"n": 5}))


def agent(tool, more_tools="", keys="on_error: b"):
    tools = f"{{pay: {{{tool}}}, {more_tools}}}"
    after_error = ", b: {type: script, code: return 1}" * ("on_error" in keys)
    return f"nodes: {{a: {{type: agent, prompt: hi, tools: {tools}, {keys}}}{after_error}}}"


def keys(api):
    """Each request's key, as the index of the first request that had it."""
    sent = [request.headers["idempotency-key"] for request in posts(api)]
    return [sent.index(key) for key in sent]


@pytest.mark.parametrize(
    ("first", "is_unknown"),
    [
        (lambda _: after(60, {}), True),
        (Status(502), True),
        (Status(504), True),
        (Status(400), False),
        (Status(429), False),
    ],
)
async def test_only_the_repeat_of_an_unknown_outcome_keeps_the_key(
    bench, api, model, first, is_unknown
):
    api.reply_with(first, {})
    model.reply_with(PAYS, calls(call("pay", {"n": 6})), PAYS, PAYS, answer("done"))
    await (await bench(agent(f"{PAY}, timeout: 500ms"))).run()
    assert (UNKNOWN in model.calls[1].tool_results[0]) == is_unknown
    assert keys(api) == [0, 1, 0 if is_unknown else 2, 3]


async def test_a_refused_repeat_leaves_the_outcome_unknown(bench, api, model, write, quick):
    write("shop.yaml", OPENAPI)
    api.reply_with(Status(504), Status(409, "in progress"), {})
    refund = calls(call("refund", {"customer": "c", "amount": 5}))
    model.reply_with(refund, refund, answer("done"))
    shop = "connections: {shop: {base_url: '${API}', openapi: shop.yaml}}\n"
    await (
        await bench(
            shop + agent("type: connector, connection: shop, operations: [refund]", keys="")
        )
    ).run()
    assert "409: in progress. The outcome is unknown" in model.calls[1].tool_results[0]
    assert keys(api) == [0, 0, 0]


async def test_the_models_own_repeat_that_is_refused_is_still_unknown(bench, api, model):
    api.reply_with(lambda _: after(60, {}), Status(409, "in progress"), Status(400), {})
    model.reply_with(PAYS, PAYS, calls(call("pay", {"n": 6})), PAYS, answer("done"))
    await (await bench(agent(f"{PAY}, timeout: 500ms", keys="on_error: b, max_repairs: 9"))).run()
    _, repeat, other, _ = model.calls[4].tool_results
    assert "409: in progress. The outcome is unknown" in repeat
    assert (UNKNOWN in other, keys(api)) == (False, [0, 0, 2, 0])


async def test_a_repeat_that_only_spells_its_arguments_otherwise(bench, api, model):
    api.reply_with(Status(504), {})
    model.reply_with(PAYS, calls(call("pay", {"n": 5.0})), answer("done"))
    await (await bench(agent(PAY))).run()
    assert keys(api) == [0, 0]


async def test_a_read_that_fails_has_only_failed(bench, api, model):
    api.reply_with(Status(504))
    model.reply_with(PAYS, answer("done"))
    await (await bench(agent(PAY.replace("POST", "GET")))).run()
    assert model.calls[1].tool_results[0].endswith("answered 504")


async def test_a_post_whose_result_page_is_missing(bench, api):
    api.reply_with(Status(303, "", {"location": "/receipt"}), Status(404))
    result = await (await bench(f"nodes: {{a: {{{PAY}, args: {{n: 1}}}}}}")).run()
    assert UNKNOWN in result.error.message


async def test_the_idempotency_key_outlasts_a_wait(bench, api, model):
    api.reply_with(Status(504), {})
    model.reply_with(PAYS, calls(call("lead", {"question": "Again?"})), PAYS, answer("done"))
    flow = await bench(agent(PAY, "lead: {type: escalation}"))
    await flow.start()
    await flow.decide(flow.escalations[0], "approve")
    assert (flow.results[0].status, keys(api)) == ("succeeded", [0, 0])


async def test_the_key_outlasts_a_guardrail_that_holds_the_error(bench, api, model):
    api.reply_with(Status(504, "ask a@example.com"), {"paid": True})
    model.reply_with(PAYS, PAYS, answer("done"))
    flow = await bench(agent(PAY + ", guardrails: [{check: pii, stage: post, action: escalate}]"))
    await flow.start()
    await flow.decide(flow.escalations[0], "approve")
    assert (model.calls[2].tool_results[1], keys(api)) == ('{"paid":true}', [0, 0])


async def test_the_key_goes_on_into_a_child_run(bench, flow_file, api, model):
    child = f"nodes: {{a: {{{PAY}, args: {{n: 1}}, retry_for: 1ms}}}}"
    flow_file(child, "child.yaml", "child")
    api.reply_with(Status(504), Status(409), {})
    model.reply_with(PAYS, PAYS, answer("done"))
    await (await bench(agent("type: flow, path: child.yaml", keys=""))).run()
    assert keys(api) == [0, 0, 0]


@pytest.mark.parametrize(
    ("code", "is_unknown"),
    [
        ("await asyncio.sleep(60)", True),
        ("raise KeyError from TimeoutError()", True),
        ("raise KeyError", False),
    ],
)
async def test_a_function_keeps_its_key_only_if_its_outcome_is_unknown(
    bench, write, model, tmp_path, name, code, is_unknown
):
    write(f"{name}.py", f"import asyncio\nasync def pay(n: int):\n    {code}\n")
    model.reply_with(PAYS, PAYS, answer("done"))
    flow = await bench(agent(f"type: python, function: '{name}:pay', timeout: 50ms"))
    await flow.start()
    first, second = [
        s.attributes["agents_stream.idempotency_key"] for s in flow.spans("execute_tool")
    ]
    assert (UNKNOWN in model.calls[1].tool_results[0], first == second) == (is_unknown, is_unknown)


async def test_a_nodes_retry_gives_a_program_the_same_key(bench, tmp_path):
    script = "import os; print(os.environ['IDEMPOTENCY_KEY'], file=open('keys', 'a'), flush=True); os.kill(os.getpid(), 9)"
    command = json.dumps([sys.executable, "-c", script])
    flow = await bench(
        f"nodes: {{a: {{type: process, command: {command}, retry: {{attempts: 2, delay: 1ms}}}}}}"
    )
    assert UNKNOWN in (await flow.run()).error.message
    first, second = (tmp_path / "keys").read_text().split()
    assert first == second
