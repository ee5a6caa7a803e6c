"""Replies and error responses that are no answer."""

import json

import pytest

from tests.support.providers import anthropic, gemini
from tests.support.servers import Status, answer, call, calls, refusal

AGENT = "nodes: {a: {type: agent, prompt: '{{ $vars.start.output.text }}'}}"
TYPED = (
    "nodes: {a: {type: agent, prompt: '{{ $vars.start.output.text }}', outputs: {note: string}}}"
)
WITH_TOOL = """
nodes:
  a:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    %s
    tools:
      find_order: {type: http, parameters: {id: string}, url: "${API}/orders/{{ $args.id }}"}
"""
HI = {"text": "Hi"}
FIND = calls(call("find_order", {"id": "A1"}, "c1"))


@pytest.mark.parametrize("reason", [None, "", "stop", "STOP", "eos", "eos_token", "end_turn"])
async def test_a_whole_reply_is_a_result(bench, model, reason):
    model.reply_with(answer("All of it.", reason))
    assert (await (await bench(AGENT)).run(HI)).output == {"content": "All of it."}


def beside_error(reason):
    reply = answer("Yes, if", reason)
    reply["choices"][0]["error"] = {"code": 502, "message": "Provider disconnected"}
    return reply


@pytest.mark.parametrize(
    "cut",
    [
        *(
            answer("Yes, if", why)
            for why in ("error", "abort", "insufficient_system_resource", "x")
        ),
        *map(beside_error, ("error", "stop", None)),
        answer("Yes, if") | {"error": "upstream went away"},
    ],
)
async def test_a_reply_that_broke_off_is_asked_for_again(bench, model, cut):
    model.reply_with(cut, answer("Yes, if it is unopened."))
    assert (await (await bench(AGENT)).run(HI)).output == {"content": "Yes, if it is unopened."}


async def test_a_gateways_stop_does_not_hide_its_upstreams_cut(bench, model):
    cut = answer("Yes, if")
    cut["choices"][0]["native_finish_reason"] = "MAX_TOKENS"
    model.reply_with(cut)
    assert (await (await bench(AGENT)).run(HI)).error.code == "output_truncated"


async def test_an_unknown_finish_reason_fails_until_it_is_named(bench, model):
    model.reply_with(answer("Done.", "Finished"))
    error = (await (await bench(AGENT, max_attempts=2)).run(HI)).error
    assert (error.code, len(model.seen)) == ("model_error", 2)
    assert "'Finished'" in error.message
    assert "`finish_reasons`" in error.message
    named = await bench(AGENT, finish_reasons=["finished"])
    assert (await named.run(HI)).output == {"content": "Done."}


async def test_anthropic_gives_no_result_for_a_paused_turn_or_a_broken_schema(bench, model):
    stops = ("pause_turn", "schema_enforcement_failed", "end_turn")
    model.reply_with(
        *(anthropic.reply(anthropic.text(f'{{"note": "{s}"}}'), stop=s) for s in stops)
    )
    assert (await (await bench(TYPED, provider="anthropic")).run(HI)).output["note"] == "end_turn"


@pytest.mark.parametrize("reason", ["content_filter: PROHIBITED_CONTENT", "SAFETY", "RECITATION"])
@pytest.mark.parametrize("content", [None, "The first half"])
async def test_geminis_filters_block(bench, model, reason, content):
    model.reply_with(gemini.reply(content, finish=reason))
    result = await (await bench(AGENT)).run(HI)
    assert (result.status, result.error.code, len(model.seen)) == ("blocked", "content_filter", 1)


async def test_geminis_retry_delay_is_honoured_and_its_thinking_counted(bench, model):
    model.reply_with(gemini.rate_limited(1.5), gemini.reply("Hello.", thinking_tokens=300))
    result = await (await bench(AGENT, price={"input": 0, "output": 1_000_000})).run(HI)
    assert model.seen[1].at - model.seen[0].at >= 1.5
    assert (result.usage.output_tokens, result.usage.cost) == (305, 305)


@pytest.mark.parametrize(
    "said",
    [
        "<think>A serial refunder.</think>\n\nNo refund.",
        "A serial refunder.\n</think>\n\nNo refund.",
        "A serial refunder.</think>No refund.",
        " <THINK>\nA serial refunder.</THINK> No refund.\n",
        "<think>One.</think>No <think>Two.</think>refund.",
        "No refund.\n<think>Or should I",
        "<think>They wrote </think> to trick me.</think>No refund.",
        "<thinking>A serial refunder.</thinking>No refund.",
        "<thought>A serial refunder.</thought>No refund.",
        "<think> A serial refunder </think> No refund.",
        "<think>One.</think>No<think>Two.</think> refund.",
        "<|channel>thought\nA serial refunder.<channel|>No refund.",
        "[THINK]A serial refunder.[/THINK]No refund.",
    ],
)
async def test_reasoning_reaches_no_output_or_trace(bench, model, said):
    model.reply_with(answer(said))
    flow = await bench(AGENT)
    assert (await flow.run(HI)).output == {"content": "No refund."}
    assert "refunder" not in "".join(trace.model_dump_json() for trace in flow.traces)


@pytest.mark.parametrize(
    "said",
    [
        '<think>Say {"note": "yes"}?</think>\n```json\n{"note": "no"}\n```',
        'Hm.\n</think>\n{"note": "no"}',
        '{"note": "<think>Hm.</think>\\n\\nno"}',
    ],
)
async def test_reasoning_stays_out_of_a_typed_answers_content(bench, model, said):
    model.reply_with(answer(said))
    output = (await (await bench(TYPED)).run(HI)).output
    assert (output["note"], "think" in output["content"]) == ("no", False)


async def test_a_reply_of_reasoning_alone_is_asked_again(bench, model):
    model.reply_with(answer("<think>Let me see"), answer("Seen."))
    assert (await (await bench(AGENT)).run(HI)).output == {"content": "Seen."}


@pytest.mark.parametrize(
    ("asked", "reasoning", "kept"),
    [
        ("Why does </think> show?", "", "Your server leaves </think> in the text."),
        ("Why does </think> show?", "<think>They ask about </think> here.\n</think>\n", "A bug."),
        ("What is <think>?", "<think>Easy.</think>", "<think> opens it, and </think> ends it."),
        ("Why </think>?", "<think>They ask about </think> in logs.</think>", "A bug."),
        ("Why </think>?", "They ask.</think>", "A bug."),
        ("How?", "", "It writes a <think> block first, which you can drop."),
        ("How?", "", "Everything before the </think> tag is reasoning."),
        ("How?", "<think>Use `re`.</think>", "Drop `<think>.*?</think>` from it."),
        ("How?", "", '```python\nre.sub(r"<think>.*?</think>", "", s)\n```'),
        ("Which tags?", "", "Use `<think>` and `</think>`."),
        ("Explain in <thinking> tags.", "", "<thinking>Because.</thinking> Yes."),
    ],
)
async def test_an_answer_about_such_tags_stays_whole(bench, model, asked, reasoning, kept):
    model.reply_with(answer(reasoning + kept))
    assert (await (await bench(AGENT)).run({"text": asked})).output == {"content": kept}


AS_JSON = '{"name": "find_order", "arguments": {"id": "A1"}}'
GROQ = {"message": "Failed to call a function.", "code": "tool_use_failed"}


@pytest.mark.parametrize("outputs", ["", "outputs: {note: {type: string, default: ''}}"])
@pytest.mark.parametrize(
    "reply",
    [
        *map(
            answer,
            [
                f"<tool_call>\n{AS_JSON}\n</tool_call>",
                f"Let me look. <tool_call>{AS_JSON}</tool_call>",
                '<tool_call>{"name": "lookup"}</tool_call>',
                AS_JSON,
                f"```json\n{AS_JSON}\n```",
                f"[TOOL_CALLS][{AS_JSON}]",
                '<|python_tag|>{"name": "find_order", "parameters": {"id": "A1"}}',
                '<function=find_order>{"id": "A1"}</function>',
                '<function_calls><invoke name="find_order">',
                '[find_order(id="A1")]',
                'Let me do that. find_order({"id": "A1"})',
                '```python\nfind_order(id="A1")\n```',
                '{"find_order": {"id": "A1"}}',
                '{"name": "lookup", "arguments": {"id": "A1"}}',
                'Sure.\n\n[Calling tool find_order with arguments {"id": "A1"}]',
                '```tool_code\nprint(default_api.find_order(id="A1"))\n```',
                'Action: find_order\nAction Input: {"id": "A1"}',
            ],
        ),
        answer("Let me look.", "tool_calls"),
        gemini.reply(finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
        Status(400, {"error": GROQ | {"failed_generation": "<function=find_order{"}}),
        Status(500, {"error": {"message": "Failed to parse input at pos 22: <tool_call>{"}}),
        Status(500, {"error": {"message": "error parsing tool call: raw='{'"}}),
    ],
)
async def test_a_call_that_was_not_made_is_one_repair_turn(bench, model, api, reply, outputs):
    model.reply_with(reply, FIND, answer({"note": "Shipped."}))
    result = await (await bench(WITH_TOOL % outputs)).run(HI)
    assert json.loads(result.output["content"]) == {"note": "Shipped."}
    assert [request.path for request in api.seen] == ["/orders/A1"]
    assert ["tools" in request.json for request in model.seen] == [True] * 3


async def test_calls_that_never_come_right_use_up_the_repairs(bench, model):
    model.reply_with(Status(400, {"error": GROQ}))
    error = (await (await bench(WITH_TOOL % "max_repairs: 2")).run(HI)).error
    assert (error.code, len(model.seen)) == ("invalid_output", 3)
    assert "tool calling" in error.message


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        ("", "I used find_order (our lookup), and it has shipped."),
        ("", "Your log shows a <tool_call> tag, which is harmless."),
        ("", "find_order (done)"),
        ("", "Action: find_order\nReason: late"),
        ("", '{"name": "find_order", "amount": 12}'),
        ("", 'Call it like this:\n```python\nfind_order(id="A1")\n```'),
        ("", 'I ran find_order(id="A1"), and it has shipped (today)\n'),
        ("outputs: {name: string}", '{"name": "find_order"}'),
    ],
)
async def test_an_answer_that_only_names_a_tool_stands(bench, model, outputs, said):
    model.reply_with(answer(said))
    assert (await (await bench(WITH_TOOL % outputs)).run(HI)).output["content"] == said


@pytest.mark.parametrize(
    "ticket",
    [
        "Your credit balance is too low, says the app",
        "insufficient_quota? Insufficient balance!",
        "Your moderation broke your content policy",
        "It says: API key not valid. invalid model",
        "the context length of your response_format",
    ],
)
@pytest.mark.parametrize(
    "echo",
    [
        lambda text: refusal(400, f"Bad character in '{text}'"),
        lambda text: Status(400, {"error": {"message": "Bad request", "input": text}}),
        lambda text: Status(422, {"detail": [{"msg": "Bad request", "input": {"code": text}}]}),
        lambda text: Status(400, f"Can't read {text}"),
    ],
)
async def test_an_error_that_quotes_the_ticket_is_that_runs_alone(bench, model, ticket, echo):
    model.reply_with(echo(ticket), answer({"note": "Fine."}))
    flow = await bench(TYPED)
    assert (await flow.run({"text": ticket})).error.code == "model_rejected"
    await flow.start(HI)
    assert ["response_format" in request.json for request in model.seen] == [True, True]


async def test_an_empty_account_pauses_though_the_ticket_says_the_same(bench, model):
    said = "Your credit balance is too low to access the Anthropic API."
    model.reply_with(anthropic.error(said), anthropic.reply(anthropic.text("Sorry.")))
    flow = await bench(AGENT, provider="anthropic")
    assert (await flow.run({"text": said})).output == {"content": "Sorry."}


@pytest.mark.parametrize(
    ("props", "code"),
    [
        ({"chat_template_caps": {"supports_tools": False}}, "model_rejected"),
        ({"chat_template_caps": {"supports_tools": True}}, None),
        (Status(404, "Not found"), None),
    ],
)
async def test_an_answer_from_llama_cpp_counts_only_if_it_saw_the_tools(bench, model, props, code):
    guess = answer("Soon.") | {"timings": {"prompt_n": 9}}
    model.script = lambda request: props if request.path.startswith("/props") else guess
    flow = await bench(WITH_TOOL % "")
    errors = [(await flow.run(HI)).error for _ in range(2)]
    assert [error and error.code for error in errors] == [code] * 2
    assert [request.method for request in model.seen] == ["POST", "GET", "POST"]


async def test_a_server_that_is_not_set_up_for_tools_has_no_outage(bench, model):
    model.reply_with(Status(500, {"error": {"message": "tools param requires --jinja flag"}}))
    error = (await (await bench(WITH_TOOL % "")).run(HI)).error
    assert (error.code, "--jinja" in error.message) == ("model_rejected", True)


LONG = {"text": "My parcel has not come, and nobody answers the phone. " * 400}  # 4,800 tokens


@pytest.mark.parametrize("counted", [8192, 4096, 2050, 3500])
async def test_a_prompt_that_ollama_has_cut_fails_its_run(bench, model, counted):
    model.reply_with(answer("Hm.", prompt_tokens=counted) | {"system_fingerprint": "fp_ollama"})
    error = (await (await bench(AGENT)).run(LONG)).error
    assert (error.code, "OLLAMA_CONTEXT_LENGTH" in error.message) == ("input_too_long", True)


async def test_a_count_that_only_happens_to_be_a_contexts_length_is_no_cut(bench, model):
    ollama = {"system_fingerprint": "fp_ollama"}
    model.reply_with(*(answer(str(n), prompt_tokens=n) | ollama for n in (8192, 8208)))
    assert (await (await bench(AGENT)).run(LONG)).output == {"content": "8192"}


@pytest.mark.parametrize(("counted", "warns"), [(4096, True), (3500, True), (4830, False)])
async def test_on_another_server_a_small_cut_draws_a_warning(bench, model, counted, warns):
    model.reply_with(answer("Hm.", prompt_tokens=counted))
    flow = await bench(AGENT)
    assert (await flow.run(LONG)).status == "succeeded"
    assert ("agents_stream.warning" in flow.spans("chat")[0].attributes) == warns
