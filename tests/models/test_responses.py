"""OpenAI's Responses API."""

import pytest

from tests.support.providers.responses import function_call, message, reasoning, reply, required
from tests.support.servers import answer, refusal

AGENT = "nodes: {a: {type: agent, system: Sort., prompt: hi, outputs: {ok: boolean}}}"
WITH_TOOLS = """
nodes:
  a:
    type: agent
    prompt: hi
    tools:
      find:
        type: http
        parameters: {id: string, page: {type: integer, default: 1}}
        url: "${API}/{{ $args.id }}"
      ask: {type: escalation, outcomes: {approve: continue}}
"""


async def test_the_responses_api_gives_a_typed_answer_and_its_usage(bench, model):
    model.reply_with(reply(reasoning(), message({"ok": True}), input_tokens=30, cached=20))
    options = {"reasoning_effort": "low", "reasoning": {"summary": "auto"}, "verbosity": "low"}
    result = await (await bench(AGENT, api="responses", max_tokens=99, options=options)).run()
    sent = model.seen[0].json
    assert (model.seen[0].path, result.output["ok"]) == ("/v1/responses", True)
    assert (result.usage.input_tokens, result.usage.cached_tokens) == (30, 20)
    assert (sent["store"], sent["max_output_tokens"]) == (False, 99)
    assert sent["reasoning"] == {"effort": "low", "summary": "auto"}
    assert (sent["text"]["verbosity"], sent["text"]["format"]["strict"]) == ("low", True)


async def test_reasoning_goes_back_in_its_place_after_a_wait_too(bench, model, api):
    first = reply(
        reasoning("one") | {"status": None},
        message("I'll look.", phase="commentary"),
        function_call("find", {"id": "7"}),
    )
    second = reply(
        reasoning("two") | {"status": "completed"}, function_call("ask", {"question": "?"})
    )
    model.reply_with(first, second, reply(message("So.", phase="commentary"), message("Done.")))
    flow = await bench(WITH_TOOLS, api="responses")
    await flow.start()
    assert flow.results == []
    await flow.decide(*flow.escalations, "approve")
    assert (flow.results[0].output, model.refused) == ({"content": "Done."}, [])
    sent = model.seen[2].json
    assert [item.get("encrypted_content") or item.get("type") for item in sent["input"][1:]] == [
        *("one", "message", "function_call", "function_call_output"),
        *("two", "function_call", "function_call_output"),
    ]
    assert (required(sent["tools"][0]), api.seen[0].path) == (["id"], "/7")


async def test_reasoning_that_the_server_did_not_hand_over_is_left_out(bench, model):
    model.reply_with(
        reply(reasoning(None), function_call("find", {"id": "7"})), reply(message("A"))
    )
    assert (await (await bench(WITH_TOOLS, api="responses")).run()).output == {"content": "A"}


async def test_reasoning_from_another_account_is_dropped(bench, model):
    foreign = refusal(400, "The encrypted content for item rs_1 could not be verified.")
    model.reply_with(
        reply(reasoning(), function_call("find", {"id": "7"})),
        lambda request: foreign if b"gAAAA" in request.body else reply(message("A")),
    )
    assert (await (await bench(WITH_TOOLS, api="responses")).run()).output == {"content": "A"}


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("/v1", "/v1/responses"),
        ("/openai/v1", "/openai/v1/responses"),
        ("/openai/deployments/d?api-version=1", "/openai/responses?api-version=1"),
    ],
)
async def test_a_model_that_needs_it_for_tools_gets_it_unasked(bench, model, base, path):
    model.reply_with(reply(message("A")))
    flow = await bench(WITH_TOOLS, model="gpt-5.6", base_url=model.url + base, api_key="k")
    assert [(await flow.run()).output for _ in range(2)] == [{"content": "A"}] * 2
    assert [request.path for request in model.seen[1:]] == [path] * 2


async def test_a_tool_choice_is_written_as_this_api_takes_it(bench, model):
    model.reply_with(reply(message("A")))
    options = {"tool_choice": {"type": "function", "function": {"name": "find"}}}
    await (await bench(WITH_TOOLS, api="responses", options=options)).run()
    assert model.seen[0].json["tool_choice"] == {"type": "function", "name": "find"}


async def test_an_explicit_chat_api_is_not_switched_to_responses(bench, model):
    model.reply_with(answer("A"))
    error = (await (await bench(WITH_TOOLS, model="gpt-5.6", api="chat")).run()).error
    assert (error.code, "/v1/responses" in error.message) == ("model_rejected", True)


FAILED = reply() | {"status": "failed"}


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (reply(reasoning(), incomplete="max_output_tokens"), "output_truncated"),
        (reply(message("Half"), incomplete="content_filter"), "content_filter"),
        (reply(message("I can't.", refused=True)), "content_filter"),
        (FAILED | {"error": {"code": "invalid_image", "message": "Bad."}}, "model_rejected"),
        (FAILED | {"error": {"code": "server_error", "message": "Oops."}}, None),
        (reply(message({"ok": False}, status="incomplete")), None),
        (reply(message({"ok": False})) | {"status": "in_progress"}, None),
        (reply(message({"ok": False})) | {"status": "incomplete"}, None),
    ],
)
async def test_a_response_that_is_not_completed_is_no_result(bench, model, first, code):
    model.reply_with(first, reply(message({"ok": True})))
    result = await (await bench(AGENT, api="responses")).run()
    assert result.error.code == code if code else result.output["ok"] is True
