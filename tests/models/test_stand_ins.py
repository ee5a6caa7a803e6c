import base64
import json
import struct

import aiohttp
import pytest

from tests.support import providers
from tests.support.providers import anthropic, gemini, responses
from tests.support.servers import Seen, Server, call

CHAT, RESPONSES, CLAUDE = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI = "/v1beta/openai/chat/completions"
AZURE = "/openai/deployments/d/chat/completions"
HI = {"role": "user", "content": "Hi"}
PLAIN = {
    CHAT: {"model": "m", "messages": [HI]},
    GEMINI: {"model": "gemini-3-flash", "messages": [HI]},
    RESPONSES: {"model": "gpt-5.6", "input": [HI], "store": False},
    CLAUDE: {"model": "m", "messages": [HI], "max_tokens": 2000},
}
TEXT, NULL = {"type": "string"}, {"type": "null"}


def seen(path, fields=(), headers=None):
    body = PLAIN.get(path, PLAIN[CHAT]) | dict(fields)
    text = json.dumps({name: value for name, value in body.items() if value is not ...})
    return Seen(
        "POST",
        path,
        {"anthropic-version": "2023-06-01"} if headers is None else headers,
        text.encode(),
    )


def closed(**fields):
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def tool(path, schema=None, name="find", **more):
    function = {"name": name, "parameters": schema or closed(), **more}
    shapes = {
        RESPONSES: {"type": "function", **function},
        CLAUDE: {"name": name, "input_schema": function["parameters"], **more},
    }
    return {"tools": [shapes.get(path, {"type": "function", "function": function})]}


def output(path, schema):
    named = {"name": "out", "schema": schema, "strict": True}
    return {
        RESPONSES: {"text": {"format": {"type": "json_schema", **named}}},
        CLAUDE: {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
    }.get(path, {"response_format": {"type": "json_schema", "json_schema": named}})


def then(*messages):
    return {"messages": [HI, *messages]}


def items(*more):
    return {"input": [HI, *more]}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def asks(id="c1", **more):
    return {"role": "assistant", "content": None, "tool_calls": [call("find", {}, id, **more)]}


def told(id="c1"):
    return {"role": "tool", "tool_call_id": id, "content": "ok"}


def uses(id="t1", arguments=()):
    return assistant(anthropic.tool_use("find", {} if arguments == () else arguments, id))


def result(id="t1"):
    return {"type": "tool_result", "tool_use_id": id, "content": "ok"}


def png(side=1, padding=0):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, 1) + bytes(padding)


def jpeg(side):
    return b"\xff\xd8\xff\xe0\0\x04..\xff\xc0\0\x11\x08" + struct.pack(">HH", 1, side)


def images(data, kind="png", count=1):
    source = {
        "type": "base64",
        "media_type": f"image/{kind}",
        "data": base64.b64encode(data).decode(),
    }
    return then(user(*[{"type": "image", "source": source}] * count))


def marks(count):
    return {"system": [anthropic.text("Rule.") | {"cache_control": {"type": "ephemeral"}}] * count}


def many(count, field):
    return closed(**{f"f{number}": field for number in range(count)})


def defined(schema):
    return closed(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": schema}}


THOUGHT, CALL = responses.reply(responses.reasoning(), responses.function_call("find", {}, "c1"))[
    "output"
]
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "ok"}
LIST = {"type": "array", "items": TEXT}
DANGLING = closed(a={"$ref": "#/$defs/A"})
FIND, EITHER = tool(CHAT), closed() | {"anyOf": [closed()]}
JSON = {"response_format": {"type": "json_object"}}
THINKS = {"thinking": {"type": "enabled", "budget_tokens": 1024}}

# What the refusal says, a request that earns it, and the nearest request that does not.
REQUESTS = {
    CHAT: [
        ("provide a model", {"model": ...}, {}),
        ("'messages': empty array", {"messages": []}, {}),
        ("argument supplied: top_k", {"top_k": 1}, {"seed": 1}),
        ("Unknown parameter: 'top_k'", {"model": "o3", "top_k": 1}, {"model": "o3"}),
        ("only allowed when", {"tool_choice": "none"}, FIND | {"tool_choice": "none"}),
        (
            "only allowed when",
            {"parallel_tool_calls": False},
            FIND | {"parallel_tool_calls": False},
        ),
        ("response messages: c1", then(asks()), then(asks(), told())),
        ("response messages: c1", then(asks(), HI, told()), then(asks(), told(), HI)),
        ("must be a response to", then(told()), {}),
        ("maximum length 40", then(asks("c" * 41), told("c" * 41)), {}),
        ("tool_calls': empty array", then(asks() | {"tool_calls": []}), {}),
        ("got null", then({"role": "assistant", "content": None}), {}),
        ("does not match pattern", tool(CHAT, name="a.b"), tool(CHAT, name="a-b")),
        ("maximum length 64", tool(CHAT, name="a" * 65), tool(CHAT, name="a" * 64)),
        ("maximum length 128", {"tools": FIND["tools"] * 129}, {}),
        ("'tools[0].function'", tool(RESPONSES), FIND),
        ("missing items", tool(CHAT, closed(a={"type": "array"})), tool(CHAT, closed(a=LIST))),
        ("missing properties", tool(CHAT, {"type": "object"}), FIND),
        ("at the top level", tool(CHAT, EITHER), tool(CHAT, closed(a=EITHER))),
        ("was not found", tool(CHAT, DANGLING), tool(CHAT, defined(TEXT))),
        ("'type' key", tool(CHAT, closed(a={}), strict=True), tool(CHAT, closed(a={}))),
        ("must be a JSON Schema of", output(CHAT, LIST), {}),
        ("the word 'json'", JSON, JSON | then(user(anthropic.text("As JSON.")))),
        ("max_completion_tokens", {"model": "gpt-5", "max_tokens": 9}, {"max_tokens": 9}),
        ("default (1)", {"model": "o3", "temperature": 0}, {"model": "gpt-5.4", "temperature": 0}),
        ("'stop' is not", {"model": "gpt-5.6", "stop": ["."]}, {"stop": ["."]}),
        ("use /v1/responses or", FIND | {"model": "gpt-6-astra"}, FIND | {"model": "gpt-5.5"}),
        ("Please use /v1/responses", FIND | {"model": "gpt-5.4", "reasoning_effort": "low"}, {}),
        (
            "support 'none'",
            {"model": "gpt-6-astra", "reasoning_effort": "none"},
            FIND | {"model": "gpt-5.6", "reasoning_effort": "none"},
        ),
        ("expected shape", {"messages": ["Hi"]}, {}),
    ],
    RESPONSES: [
        ("moved to 'text.format'", JSON, {}),
        ("Unknown parameter: 'seed'", {"seed": 1}, {}),
        ("parameter: 'input'", {"input": ...}, {"input": "Hi"}),
        (">= 16", {"max_output_tokens": 15}, {"max_output_tokens": 16}),
        ("'temperature'", {"temperature": 0}, {"temperature": 0, "reasoning": {"effort": "none"}}),
        ("'tools[0].name'", FIND, tool(RESPONSES)),
        ("'type' key", tool(RESPONSES, closed(a={}), strict=True), tool(RESPONSES, closed(a={}))),
        ("'text.format.name'", {"text": {"format": output(CHAT, closed())["response_format"]}}, {}),
        ("Invalid value: 'tool'", items(told()), {}),
        ("Invalid value: 'thinking'", items(anthropic.thinking()), {}),
        ("'input[1].tool_calls'", items(asks()), {}),
        ("'input[1].status'", items(THOUGHT | {"status": "completed"}, CALL, OUTPUT), {}),
        ("'input[1].summary'", items({"type": "reasoning"}), {}),
        (
            "Invalid value: 'text'",
            items(user(anthropic.text("Hi"))),
            items(responses.message("Hi")),
        ),
        ("an image URL", items(user({"type": "input_image", "image_url": {"url": "data:"}})), {}),
        ("No tool output found", items(THOUGHT, CALL), items(THOUGHT, CALL, OUTPUT)),
        ("No tool call found", items(OUTPUT), {}),
        ("not persisted", items(responses.reasoning(None), responses.message("Hi")), {}),
        ("required 'reasoning' item", items(CALL, OUTPUT), items(CALL | {"id": None}, OUTPUT)),
        ("required following item", items(THOUGHT, HI), {}),
    ],
    CLAUDE: [
        ("max_tokens: Field required", {"max_tokens": ...}, {}),
        ("seed: Extra inputs", {"seed": 1}, {"top_k": 1}),
        ("at least one message", {"messages": []}, {}),
        ("Unexpected role", then(told()), {}),
        ("name: Extra inputs", then(HI | {"name": "Ann"}), then(HI)),
        ("user messages must have", then(HI | {"content": ""}), {}),
        ("all messages must have", then(assistant(), HI), then(assistant())),
        ("must be non-empty", then(user(anthropic.text(""))), {}),
        ("non-whitespace", then(HI | {"content": " \n"}), {}),
        ("system: text", {"system": [anthropic.text(" ")]}, {"system": ""}),
        ("immediately after: t1", then(uses()), then(uses(), user(result()))),
        ("immediately after: t1", then(uses(), user(anthropic.text("So"), result())), {}),
        ("unexpected `tool_use_id`", then(user(result())), {}),
        ("tool_use.id: String", then(uses("a:1"), user(result("a:1"))), {}),
        ("valid dictionary", then(uses(arguments="{"), user(result())), {}),
        ("must be unique", then(*[uses(), user(result())] * 2), {}),
        ("name: String should", tool(CLAUDE, name="a.b"), tool(CLAUDE)),
        ("should be 'object'", tool(CLAUDE, LIST), {}),
        ("keys should match", tool(CLAUDE, closed(**{"$top": TEXT})), {}),
        ("at the top level", tool(CLAUDE, EITHER), tool(CLAUDE, closed(a=EITHER))),
        ("Empty schema", tool(CLAUDE, closed(a={}), strict=True), tool(CLAUDE, closed(a={}))),
        ("while providing tools", {"tool_choice": {"type": "any"}}, {}),
        ("range: 0..1", {"temperature": 1.5}, {"temperature": 0}),
        ("only be set to 1", THINKS | {"temperature": 0}, THINKS),
        ("greater than", THINKS | {"max_tokens": 1024}, {}),
        (
            "deprecated",
            {"model": "claude-sonnet-5", "temperature": 0},
            {"model": "claude-haiku-4-5", "temperature": 0},
        ),
        ("prefill", then(assistant()) | {"model": "claude-opus-4-6"}, {}),
        ("Found 5", marks(5), marks(4)),
        ("media_type", images(b"BM", "bmp"), images(png())),
        ("appears to be a image/png", images(png(), "jpeg"), {}),
        ("exceeds 10 MB", images(png(padding=8_000_000)), {}),
        ("8000 pixels", images(png(8001)), images(png(8000))),
        ("8000 pixels", images(jpeg(8001), "jpeg"), images(jpeg(8000), "jpeg")),
        ("2000 pixels", images(png(2001), count=21), images(png(2001), count=20)),
    ],
    GEMINI: [
        ('Unknown name "store"', {"store": False}, {"extra_body": {}}),
        ("contents is not specified", {"messages": [HI | {"role": "system"}]}, {}),
        ("mime type", FIND | JSON | {"model": "gemini-2.5-flash"}, FIND | JSON),
        ("Invalid function name", tool(GEMINI, name="1st"), tool(GEMINI, name="a.b")),
        ("undefined schema at properties.a", tool(GEMINI, DANGLING), tool(GEMINI, defined(TEXT))),
        ("unspecified property 'b'", output(GEMINI, closed() | {"required": ["b"]}), {}),
        ("thought_signature", then(asks(), told()), then(asks(), told(), HI)),
        (
            "thought_signature",
            then(asks(), told()),
            then(gemini.reply(None, call("find", {}, "c1"))["choices"][0]["message"], told()),
        ),
    ],
}
STRICT = [
    ("to be false", {"type": "object", "properties": {}}, closed()),
    ("Missing 'a'", closed(a=TEXT) | {"required": []}, closed(a={"type": ["string", "null"]})),
    ("'oneOf' is not permitted", {"oneOf": [TEXT]}, {"anyOf": [TEXT]}),
    ("'uniqueItems' is not", LIST | {"uniqueItems": True}, LIST | {"maxItems": 2}),
    ("not a valid format", TEXT | {"format": "uri"}, TEXT | {"format": "date"}),
    ("cannot have keywords", {"$ref": "#", "description": "More."}, {"$ref": "#"}),
    ("top level of the schema", {"$ref": "#/properties/a"}, TEXT),
]
# The same, for the schema of one field of the output.
FIELDS = {
    CHAT: STRICT,
    RESPONSES: STRICT,
    CLAUDE: [
        ("maximum, minimum are", {"type": "integer", "minimum": 1, "maximum": 5}, {"enum": [1, 5]}),
        ("'maxLength' is not", TEXT | {"maxLength": 5}, TEXT | {"pattern": "^a+$"}),
        ("'maxItems' is not", LIST | {"maxItems": 5}, LIST),
        ("other than 0 or 1", LIST | {"minItems": 2}, LIST | {"minItems": 1}),
        ("explicitly set to false", {"type": "object"}, closed()),
        ("format 'color'", TEXT | {"format": "color"}, TEXT | {"format": "uri"}),
        ("regex feature", TEXT | {"pattern": "^(?!a)"}, TEXT),
        ("'oneOf' is not", {"oneOf": [TEXT]}, {"anyOf": [TEXT]}),
        ("For 'anyOf', 'type'", TEXT | {"anyOf": [TEXT]}, {"anyOf": [TEXT], "description": "A."}),
        (
            "declared type",
            {"type": ["string", "null"], "enum": ["a", None]},
            {"anyOf": [TEXT, NULL]},
        ),
        ("non-existent definition", {"$ref": "#/$defs/B"}, TEXT),
        ("A -> A", closed(next={"$ref": "#/$defs/A"}), closed(next=TEXT)),
        (
            "optional parameters (25)",
            many(25, TEXT) | {"required": []},
            many(24, TEXT) | {"required": []},
        ),
        ("union types (17", many(17, {"anyOf": [TEXT, NULL]}), many(16, {"anyOf": [TEXT, NULL]})),
    ],
}
CASES = [(path, *case) for path, cases in REQUESTS.items() for case in cases] + [
    (path, says, output(path, defined(bad)), output(path, defined(good)))
    for path, cases in FIELDS.items()
    for says, bad, good in cases
]


@pytest.mark.parametrize(
    ("path", "says", "bad", "good"), CASES, ids=[f"{case[0]} {case[1]}" for case in CASES]
)
def test_a_rule_refuses_its_bad_request_and_passes_a_good_one(path, says, bad, good):
    refused = providers.refusal(seen(path, bad))
    body = refused.body[0] if path == GEMINI else refused.body
    assert says in body["error"]["message"]
    assert refused.code == (404 if says == "not persisted" else 400)
    assert providers.refusal(seen(path, good)) is None


@pytest.mark.parametrize(
    ("path", "headers", "code"),
    [
        (CHAT, {"authorization": "Bearer k"}, None),
        (CHAT, {"api-key": "k"}, 401),
        (AZURE, {"api-key": "k"}, 404),
        (f"{AZURE}?api-version=1", {"api-key": "k"}, None),
        (f"{AZURE}?api-version=1", {"authorization": "Bearer k"}, None),
        (f"{AZURE}?api-version=1", {"authorization": "Bearer expired"}, 401),
        ("/openai/v1/chat/completions", {}, 401),
        (CLAUDE, {"x-api-key": "k", "anthropic-version": "2023-06-01"}, None),
        (CLAUDE, {"x-api-key": "k"}, 400),
        (CLAUDE, {"anthropic-version": "2023-06-01"}, 401),
        (GEMINI, {}, 400),
    ],
)
def test_a_stand_in_refuses_a_wrong_path_or_header(path, headers, code):
    refused = providers.refusal(seen(path, headers=headers), key="k")
    assert (refused and refused.code) == code


def test_thinking_is_bound_to_all_that_came_before_it():
    later = then(assistant(anthropic.thinking(request=seen(CLAUDE)), anthropic.text("Yes")), HI)
    assert providers.refusal(seen(CLAUDE, later)) is None
    for change in ({"system": "Be brief."}, tool(CLAUDE)):
        assert "different conversation" in str(providers.refusal(seen(CLAUDE, later | change)))


def test_a_tool_that_does_not_say_is_made_strict():
    loose = closed(a=TEXT) | {"required": []}
    assert responses.required(tool(RESPONSES, loose)["tools"][0]) == ["a"]
    assert responses.required(tool(RESPONSES, loose, strict=False)["tools"][0]) == []


@pytest.mark.parametrize(
    ("path", "service", "body", "code"),
    [
        (CHAT, None, PLAIN[CHAT] | {"top_k": 1}, 400),
        (CHAT, "lenient", PLAIN[CHAT] | {"top_k": 1}, 200),
        (CHAT, None, PLAIN[CHAT] | {"seed": 1}, 200),
        (CHAT, "gemini", PLAIN[CHAT] | {"seed": 1}, 400),
        ("/rooms/7/messages", None, {"text": "Hi"}, 200),
    ],
)
async def test_a_server_refuses_before_its_script_runs(path, service, body, code):
    scripted = []
    with Server(scripted.append, service=service) as server:
        async with (
            aiohttp.ClientSession() as client,
            client.post(server.url + path, json=body) as reply,
        ):
            assert reply.status == code
    assert (len(server.seen), len(server.refused), len(scripted)) == (1, code == 400, code == 200)
