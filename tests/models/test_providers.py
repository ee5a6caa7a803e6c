import random
from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image

from agents_stream import SetupError
from tests.support.providers import anthropic
from tests.support.servers import answer, call, calls, refusal

AGENT = "nodes: {a: {type: agent, prompt: hi}}"
TYPED = "nodes: {a: {type: agent, system: Sort., prompt: hi, outputs: {ok: boolean}}}"
WITH_TOOL = """
nodes:
  a:
    type: agent
    prompt: hi
    outputs: {ok: boolean}
    tools:
      find: {type: http, description: Find., parameters: {id: string}, url: "${API}/{{ $args.id }}"}
"""


@pytest.mark.parametrize(
    ("base", "path", "header"),
    [
        ("/v1", "/v1/chat/completions", ("authorization", "Bearer k")),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions", ("authorization", "Bearer k")),
        ("/v1/chat/completions", "/v1/chat/completions", ("authorization", "Bearer k")),
        (
            "/openai/deployments/d?api-version=2024-10-21",
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
            ("api-key", "k"),
        ),
    ],
)
async def test_an_openai_compatible_url_gets_its_path_and_key_header(
    bench, model, base, path, header
):
    await (await bench(AGENT, base_url=model.url + base, api_key="k\n")).run()
    assert model.seen[0].path == path
    assert header in model.seen[0].headers.items()


async def test_settings_reach_the_request(bench, model):
    settings = {
        "temperature": 0,
        "max_tokens": 9,
        "options": {"seed": 1},
        "headers": {"X-Org": "o"},
    }
    await (await bench(AGENT, **settings)).run()
    request = model.seen[0]
    assert request.json.items() >= {"temperature": 0, "max_tokens": 9, "seed": 1}.items()
    assert (request.headers["x-org"], "authorization" in request.headers) == ("o", False)


async def test_a_refused_field_is_adapted_and_remembered(bench, model):
    def fussy(request):
        if "max_tokens" in request.json:
            return refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        if "response_format" in request.json:
            return refusal(400, "This response_format type is unavailable")
        return answer({"ok": True})

    model.script = fussy
    flow = await bench(TYPED, max_tokens=50)
    assert [(await flow.run()).output["ok"] for _ in range(2)] == [True, True]
    assert len(model.seen) == 4
    assert model.seen[-1].json["max_completion_tokens"] == 50


async def test_a_key_that_a_provider_echoes_is_hidden(bench, model):
    model.reply_with(refusal(400, "Bad request for key sk-echoed-by-provider"))
    flow = await bench(AGENT, api_key="sk-echoed-by-provider")
    result = await flow.run()
    assert "key [secret]" in result.error.message
    assert "sk-echoed" not in flow.traces[-1].model_dump_json()


def claude(*blocks, stop="end_turn"):
    usage = {"input_tokens": 7, "cache_read_input_tokens": 100, "output_tokens": 3}
    return {"content": list(blocks), "stop_reason": stop, "usage": usage}


def text(content):
    return {"type": "text", "text": content}


async def test_anthropic_answers_in_a_schema(bench, model):
    model.reply_with(claude(text('{"ok": true}')))
    result = await (await bench(TYPED, provider="anthropic", api_key="k")).run()
    request = model.seen[0]
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "k")
    assert request.json["system"].startswith("Sort.")
    assert request.json["output_config"]["format"]["schema"]["required"] == ["ok"]
    assert result.output["ok"] is True
    assert (result.usage.input_tokens, result.usage.cached_tokens) == (107, 100)


LONG_RULES = "Follow the rules. " * 200
WITH_RUN_ID = f"""
nodes:
  ask:
    type: agent
    system: "{LONG_RULES}This is run {{{{ $metadata.run_id }}}}."
    prompt: Hello
    outputs: {{ok: boolean}}
"""


async def test_all_that_is_the_same_in_every_run_comes_first(bench, model):
    model.reply_with(answer({"ok": True}))
    flow = await bench(WITH_RUN_ID)
    runs = [await flow.run(), await flow.run()]
    first, second = (
        request.messages[0]["content"].partition(result.run_id)
        for request, result in zip(model.calls, runs, strict=True)
    )
    assert first[0] == second[0]
    assert first[2] == "."


async def test_anthropic_is_told_to_cache_only_that(bench, model):
    model.reply_with(claude(text('{"ok": true}')))
    price = {"input": 10_000, "cached": 1000, "output": 0}
    result = await (await bench(WITH_RUN_ID, provider="anthropic", price=price)).run()
    stable, rest = model.seen[0].json["system"]
    assert stable["cache_control"] == {"type": "ephemeral"}
    assert stable["text"].endswith("This is run")
    assert rest == {"type": "text", "text": f" {result.run_id}."}
    assert result.usage.cost == pytest.approx(0.17)


async def test_anthropic_tool_turns_keep_thinking_blocks_and_group_results(bench, model):
    turn = [
        {"type": "thinking", "thinking": "Both.", "signature": "c2ln"},
        {"type": "tool_use", "id": "t1", "name": "find", "input": {"id": "1"}},
        {"type": "tool_use", "id": "t2", "name": "find", "input": {}},
    ]
    model.reply_with(
        claude(*turn, stop="tool_use"), claude(text("Yes")), claude(text('{"ok": true}'))
    )
    assert (await (await bench(WITH_TOOL, provider="anthropic")).run()).output["ok"] is True
    _, asked, told = model.seen[1].messages
    assert asked == {"role": "assistant", "content": turn}
    assert [(b["tool_use_id"], b["is_error"]) for b in told["content"]] == [
        ("t1", False),
        ("t2", True),
    ]
    assert model.seen[2].json["tool_choice"] == {"type": "none"}


@pytest.mark.parametrize(
    ("stop", "code"), [("max_tokens", "output_truncated"), ("refusal", "content_filter")]
)
async def test_anthropics_stop_reasons_become_error_codes(bench, model, stop, code):
    model.reply_with(claude(text("Well"), stop=stop))
    assert (await (await bench(AGENT, provider="anthropic")).run()).error.code == code


async def test_options_are_merged_with_our_objects(bench, model):
    model.reply_with(claude(text('{"ok": true}')))
    options = {"output_config": {"effort": "low"}}
    await (await bench(TYPED, provider="anthropic", options=options)).run()
    sent = model.seen[0].json["output_config"]
    assert (sent["effort"], sent["format"]["type"]) == ("low", "json_schema")


@pytest.mark.parametrize(
    "theirs",
    [
        {"type": "json_object"},
        {"type": "json_schema", "json_schema": {"name": "mine", "schema": {"type": "object"}}},
    ],
)
async def test_an_option_with_another_type_or_schema_replaces_ours(bench, model, theirs):
    model.reply_with(answer({"ok": True}))
    await (await bench(TYPED, options={"response_format": theirs})).run()
    assert model.seen[0].json["response_format"] == theirs


async def test_a_refused_format_leaves_the_users_options_beside_it(bench, model):
    no_formats = anthropic.error("'claude-3-haiku' does not support output format.")
    model.reply_with(no_formats, claude(text('{"ok": true}')))
    options = {"output_config": {"effort": "low"}}
    await (await bench(TYPED, provider="anthropic", options=options)).run()
    assert model.seen[1].json["output_config"] == {"effort": "low"}


async def test_options_about_tools_go_only_with_tools(bench, model):
    model.reply_with(answer("Yes"), answer({"ok": True}))
    options = {"parallel_tool_calls": False, "tool_choice": "auto"}
    assert (await (await bench(WITH_TOOL, options=options)).run()).output["ok"] is True
    assert [len(request.json.keys() & options) for request in model.seen] == [2, 0]


@pytest.mark.parametrize("prompt", ["", " \n"])
async def test_anthropic_is_sent_no_empty_text(bench, model, prompt):
    model.reply_with(claude(text("How can I help?")))
    said = "'{{ $vars.start.output.text }}'"
    agent = f"nodes: {{a: {{type: agent, system: {said}, prompt: {said}}}}}"
    result = await (await bench(agent, provider="anthropic")).run({"text": prompt})
    assert (result.output, model.refused) == ({"content": "How can I help?"}, [])


async def test_thinking_that_anthropic_no_longer_takes_is_dropped(bench, model):
    stale = anthropic.error("messages.1.content.0: Invalid `signature` in `thinking` block")
    model.reply_with(
        anthropic.reply(anthropic.thinking("Hm."), anthropic.tool_use("find", {"id": "1"})),
        lambda request: stale if b"signature" in request.body else claude(text('{"ok": true}')),
    )
    assert (await (await bench(WITH_TOOL, provider="anthropic")).run()).output["ok"] is True


@pytest.mark.parametrize(
    ("size", "count", "sent_size"),
    [
        ((40, 30), 1, (40, 30)),
        ((10, 9000), 1, (9, 8000)),
        ((1500, 1500), 1, (1500, 1500)),
    ],
)
async def test_images_are_scaled_to_anthropics_limits(
    bench, model, tmp_path, size, count, sent_size
):
    noise = random.Random(1).randbytes(size[0] * size[1] * 3)
    names = [f"scan{number}.png" for number in range(count)]
    for name in names:
        Image.frombytes("RGB", size, noise).save(tmp_path / name, compress_level=1)
    model.reply_with(claude(text("Noise.")))
    node = f"{{type: analyze_files, args: {{files: {names}, task: Describe}}}}"
    result = await (
        await bench(f"files: {{roots: .}}\nnodes: {{a: {node}}}", provider="anthropic")
    ).run()
    assert (result.error, model.refused) == (None, [])
    data = model.seen[0].messages[0]["content"][0]["source"]["data"]
    assert len(data) <= 5 * 2**20
    assert Image.open(BytesIO(b64decode(data))).size == sent_size


async def test_a_fallback_is_not_sent_another_models_own_fields(bench, model, api):
    flow = await bench(f"""
        models:
          default: {{provider: openai, model: one, base_url: "{model.url}", fallback: spare}}
          spare: {{provider: anthropic, model: two, base_url: "{model.url}"}}
        nodes: {{a: {{type: agent, prompt: hi, tools: {{find: {{type: http, url: "{api.url}"}}}}}}}}
        """)
    turn = calls(call("find", {}, "c1", extra_content={"signature": "x"}))
    model.reply_with(turn, refusal(429, "busy", retry_after=60), claude(text("done")))
    assert (await flow.run()).output == {"content": "done"}
    use = {"type": "tool_use", "id": "c1", "name": "find", "input": {}}
    assert model.seen[-1].messages[1]["content"] == [use]


LOCAL = "models: {default: {provider: local, model: HuggingFaceTB/SmolLM2-360M-Instruct}}\n"


@pytest.mark.alone
async def test_the_real_local_model_keeps_to_a_schema(bench):
    flow = await bench(
        LOCAL
        + """nodes:
          a:
            type: agent
            prompt: What is the capital of France?
            outputs:
              city: {type: string, enum: [Berlin, Paris, Rome]}
              sure: boolean
        """
    )
    result = await flow.run()
    assert (result.output["city"], type(result.output["sure"])) == ("Paris", bool)
    assert result.usage.model_calls == 1
    assert result.usage.input_tokens > result.usage.output_tokens > 0


@pytest.mark.alone
async def test_the_real_local_model_calls_a_tool(bench, write):
    write(
        "parcels.py",
        '''
        def find_parcel(number: int) -> dict:
            """Look up which city a parcel is in."""
            return {"city": {4711: "Oslo"}[number]}
        ''',
    )
    flow = await bench(
        LOCAL
        + """nodes:
          a:
            type: agent
            prompt: Use the find_parcel tool to look up which city parcel 4711 is in.
            outputs: {city: {type: string, enum: [Berlin, Lima, Oslo]}}
            tools: {find_parcel: {type: python, function: "parcels:find_parcel"}}
        """
    )
    result = await flow.run()
    assert flow.spans("execute_tool")[0].attributes["gen_ai.tool.call.arguments"] == {
        "number": 4711
    }
    assert result.output["city"] == "Oslo"


async def test_a_folder_that_holds_no_model_is_explained(bench, tmp_path):
    (tmp_path / "weights").mkdir()
    with pytest.raises(SetupError, match=r"'weights' can't be loaded.*config\.json"):
        await bench("models: {default: {provider: local, model: weights}}\n" + AGENT)
