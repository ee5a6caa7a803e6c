"""Schemas in each provider's dialect. Replies are checked against the user's own."""

import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents_stream import FlowError
from agents_stream.core.fields import object_of, to_schema
from agents_stream.models.dialects import (
    ANTHROPIC_ANSWERS,
    ANY,
    MISTRAL_RS,
    OPENAI_STRICT,
    plain,
    portable,
)
from agents_stream.models.schemas import adapt
from tests.support.providers import anthropic, responses
from tests.support.servers import Status, answer, call, calls, refusal

LINE = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
NODE = {"type": "object", "properties": {"parts": {"type": "array", "items": {"$ref": "#"}}}}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"Line": LINE}}
# A schema, a value that fits it, and one that doesn't.
FIELDS = {
    "defs": (
        {"type": "array", "$defs": {"Line": LINE}, "items": {"$ref": "#/$defs/Line"}},
        [{"sku": "K1"}],
        [{}],
    ),
    "definitions": (
        DRAFT_7 | {"type": "array", "items": {"$ref": "#/definitions/Line"}},
        [{"sku": "K1"}],
        [{}],
    ),
    "reference at the top": ({"$defs": {"L": LINE}, "$ref": "#/$defs/L"}, {"sku": "K1"}, {}),
    "the same, as zod writes it": (DRAFT_7 | {"$ref": "#/definitions/Line"}, {"sku": "K1"}, {}),
    "recursive": (NODE, {"parts": [{"parts": []}]}, {"parts": [{"parts": 1}]}),
    "array without items": ({"type": "array"}, [1, "a"], "a"),
    "any object": ({"type": "object"}, {"a": 1}, []),
    "map": ({"type": "object", "additionalProperties": {"type": "integer"}}, {"a": 1}, {"a": "b"}),
    "bounds": ({"type": "integer", "minimum": 1, "exclusiveMaximum": 5}, 4, 5),
    "lengths": ({"type": "string", "maxLength": 3, "format": "slug"}, "abc", "abcd"),
    "unique": (
        {"type": "array", "items": {"type": "integer"}, "minItems": 2, "uniqueItems": True},
        [1, 2],
        [1, 1],
    ),
    "lookahead": ({"type": "string", "pattern": r"^(?!X)\w+\b"}, "A1", "X1"),
    "one of": ({"oneOf": [{"type": "integer"}, LINE]}, {"sku": "K1"}, "K1"),
    "all of": ({"allOf": [LINE, {"properties": {"sku": {"minLength": 2}}}]}, {"sku": "K1"}, {}),
    "any of, beside a type": (
        LINE | {"anyOf": [{"required": ["sku"]}, {"required": ["ean"]}]},
        {"sku": "K1"},
        {},
    ),
    "enum with null": ({"type": ["string", "null"], "enum": ["a", None]}, None, "b"),
    "keys like keywords": (
        {"type": "object", "properties": {k: {"type": "string"} for k in ("minimum", "items")}},
        {"minimum": "a", "items": "b"},
        {"minimum": 1},
    ),
}
PROVIDERS = {
    "openai": ({}, answer, lambda name, arguments: calls(call(name, arguments))),
    "gemini": ({}, answer, lambda name, arguments: calls(call(name, arguments))),
    "responses": (
        {"api": "responses"},
        lambda said: responses.reply(responses.message(said)),
        lambda name, arguments: responses.reply(responses.function_call(name, arguments)),
    ),
    "anthropic": (
        {"provider": "anthropic"},
        lambda said: anthropic.reply(anthropic.text(json.dumps(said))),
        lambda name, arguments: anthropic.reply(anthropic.tool_use(name, arguments)),
    ),
}


def agent(**keys):
    return f"nodes: {json.dumps({'a': {'type': 'agent', 'prompt': 'hi', **keys}})}"


def posting(parameters):
    body = "{{ $args }}"
    tool = {"type": "http", "method": "POST", "url": "${API}", "body": body}
    return {"send": tool | {"parameters": parameters}}


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("field", FIELDS)
async def test_every_provider_takes_it_and_the_users_own_decides(
    bench, model, api, provider, field
):
    (schema, right, wrong), (chosen, says, uses) = FIELDS[field], PROVIDERS[provider]
    model.service = provider if provider == "gemini" else None
    model.reply_with(
        *(uses("send", {"x": value}) for value in (wrong, right)),
        *(says({"x": value}) for value in (wrong, right)),
    )
    flow = await bench(agent(outputs={"x": schema}, tools=posting({"x": schema})), **chosen)
    result = await flow.run()
    assert [said.body for _, said in model.refused] == []
    assert (result.error, result.output["x"], len(model.seen)) == (None, right, 4)
    assert [request.json for request in api.seen] == [{"x": right}]


async def test_definitions_of_one_name_stay_apart_in_every_place_that_has_fields(bench, model):
    def listing(kind):
        return {"type": "array", "$defs": {"T": {"type": kind}}, "items": {"$ref": "#/$defs/T"}}

    fields = {"names": listing("string"), "counts": listing("integer"), "more": listing("string")}
    right = {"names": ["a"], "counts": [1], "more": []}
    model.reply_with(answer(right | {"counts": ["a"]}), answer(right))
    flow = await bench(f"input: {json.dumps({'fields': fields})}\n{agent(outputs=fields)}")
    assert (await flow.run(right)).output.items() >= right.items()
    assert len(model.seen) == 2


async def test_a_reference_to_nothing_is_refused_with_its_line(bench):
    with pytest.raises(FlowError, match=r"flow.yaml:4:.*not a valid JSON Schema"):
        await bench(agent(outputs={"x": {"$ref": "#/$defs/Gone"}}))


async def test_an_answer_must_have_the_declared_format(bench, model):
    model.reply_with(answer({"x": "next Tuesday"}), answer({"x": "2026-03-03"}))
    flow = await bench(agent(outputs={"x": {"type": "string", "format": "date"}}))
    assert (await flow.run()).output["x"] == "2026-03-03"


async def test_the_model_is_told_what_fails_within_a_choice(bench, model):
    cat = {"type": "object", "properties": {"lives": {"maximum": 9}}}
    model.reply_with(answer({"x": {"lives": 10}}), answer({"x": "none"}))
    await (await bench(agent(outputs={"x": {"oneOf": [{"type": "string"}, cat]}}))).run()
    assert "'x.lives': 10 is greater than the maximum of 9" in model.seen[1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("limit", "unmask", "output"),
    [
        ({"format": "email"}, True, "ann@example.org"),
        ({"pattern": "^[^@]+@[^@]+$"}, True, "ann@example.org"),
        ({"format": "email"}, False, "<EMAIL_1>"),
        ({"maxLength": 12}, False, "<EMAIL_1>"),
        ({"maxLength": 12}, True, None),
    ],
)
async def test_a_placeholder_fits_where_its_value_does(bench, model, limit, unmask, output):
    model.reply_with(answer({"x": "<EMAIL_1>"}))
    mask = {"check": "pii", "entities": ["EMAIL"], "scope": "llm", "stage": "pre", "action": "mask"}
    keys = {"outputs": {"x": {"type": "string"} | limit}, "guardrails": [mask], "unmask": unmask}
    result = await (await bench(agent(prompt="Mail ann@example.org", **keys))).run()
    assert (result.output or {}).get("x") == output
    assert not formats(model)[0]["x"].keys() & {"format", "pattern"}
    assert not any(b"ann@" in request.body for request in model.seen)


async def test_what_anthropic_cannot_enforce_is_put_into_words(bench, model):
    model.reply_with(anthropic.reply(anthropic.text('{"x": 3}')))
    field = {"type": "integer", "description": "Stars.", "minimum": 1, "maximum": 5}
    await (await bench(agent(outputs={"x": field}), provider="anthropic")).run()
    sent = model.seen[0].json["output_config"]["format"]["schema"]["properties"]["x"]
    assert sent == {"type": "integer", "description": 'Stars. {"minimum":1,"maximum":5}'}


async def test_anthropic_is_not_made_to_leave_an_open_object_empty(bench, model):
    model.reply_with(anthropic.reply(anthropic.text('{"x": {"a": 1}}')))
    await (await bench(agent(outputs={"x": "object"}), provider="anthropic")).run()
    assert "output_config" not in model.seen[0].json


async def test_keys_that_anthropic_refuses_reach_the_tool_as_they_were_declared(bench, model, api):
    keys = ["$top", "_top", "filter[status]", "名前", "住所", "k" * 70]

    def fills_in(request):
        offered = request.json["tools"][0]["input_schema"]["required"]
        return anthropic.reply(anthropic.tool_use("send", {k: n for n, k in enumerate(offered)}))

    model.reply_with(fills_in, anthropic.reply(anthropic.text("Sent.")))
    flow = await bench(agent(tools=posting(dict.fromkeys(keys, "integer"))), provider="anthropic")
    assert (await flow.run()).output == {"content": "Sent."}
    assert api.seen[0].json == {key: number for number, key in enumerate(keys)}
    again = model.seen[1].json
    offered = again["tools"][0]["input_schema"]["properties"]
    assert again["messages"][1]["content"][0]["input"].keys() == offered.keys()


@pytest.mark.parametrize(
    ("limit", "is_sent"),
    [
        *(({"pattern": each}, True) for each in ("^[A-Z]{2}-[0-9]+$", "^(ab|cd)$", "^[^x]$")),
        *(({"pattern": each}, False) for each in ("", "a$", "^a", r"^\d$", "^(?!a).$", "^a$|^b$")),
        *(({"pattern": each}, False) for each in ("^a|b$", "^a{1,5000}$")),
        ({"maxLength": 1999}, True),
        ({"maxLength": 2000}, False),
    ],
)
def test_a_server_that_may_be_llama_cpp_gets_only_limits_that_it_keeps(limit, is_sent):
    field = adapt(object_of({"x": {"type": "string"} | limit}), portable(ANY)).schema["properties"]
    assert (limit.items() <= field["x"].items(), "description" not in field["x"]) == (is_sent,) * 2


def test_a_choice_at_the_top_becomes_one_object():
    by_name = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    schema = adapt({"allOf": [{"required": []}], "anyOf": [LINE, by_name]}, ANY).schema
    assert (schema["type"], list(schema["properties"])) == ("object", ["sku", "name"])
    assert (schema["required"], schema.keys() & {"anyOf", "allOf"}) == ([], set())


def test_references_that_multiply_are_not_all_written_out():
    def pair(level):
        return {"type": "object", "properties": {k: {"$ref": f"#/$defs/d{level}"} for k in "ab"}}

    definitions = {f"d{level}": pair(level + 1) for level in range(30)} | {"d30": LINE}
    schema = adapt(pair(0) | {"$defs": definitions}, ANY).schema
    assert len(json.dumps(schema)) < 50_000
    assert not jsonschema_rs.is_valid(schema, {"b": {"b": 1}})


TWO_AGENTS = """
nodes:
  a: {type: agent, prompt: one, outputs: {code: {type: string, pattern: '^[0-9]$'}}, next: b}
  b: {type: agent, prompt: two, outputs: {count: {type: integer, minimum: 1}}}
"""


def formats(model):
    sent = [request.json.get("response_format") for request in model.seen]
    return [each and each["json_schema"]["schema"]["properties"] for each in sent]


async def test_a_refused_schema_is_simplified_for_its_own_agent_alone(bench, model):
    def no_patterns(request):
        if b'"pattern":' in request.body:
            return Status(500, {"error": {"message": "invalid JSON schema in format"}})
        return answer({"code": "7", "count": 1})

    model.script = no_patterns
    flow = await bench(TWO_AGENTS)
    assert [(await flow.run()).output["count"] for _ in range(2)] == [1, 1]
    simple = {"code": {"type": "string", "description": '{"pattern":"^[0-9]$"}'}}
    full = {"count": {"type": "integer", "minimum": 1}}
    assert formats(model)[1:] == [simple, full, simple, full]
    assert ["agents_stream.warning" in s.attributes for s in flow.spans("chat")] == [
        True,
        False,
    ] * 2


async def test_a_schema_that_is_refused_in_any_form_is_left_out(bench, model):
    def fussy(request):
        if "code" in str(request.json.get("response_format")):
            return refusal(400, "Invalid schema for response_format 'answer': it is too deep.")
        return answer({"code": "7", "count": 1})

    model.script = fussy
    flow = await bench(TWO_AGENTS)
    assert [(await flow.run()).output["count"] for _ in range(2)] == [1, 1]
    assert [bool(each) for each in formats(model)[2:]] == [False, True, False, True]


def _object(parts):
    fields, are_required = parts
    schema = {"type": "object", "properties": {key: each[0] for key, each in fields.items()}}
    value = {key: each[1] for key, each in fields.items()}
    return schema | {"required": list(fields) * are_required}, value


# Pairs of a schema and a value that fits it.
PAIRS = st.recursive(
    st.sampled_from([field[:2] for field in FIELDS.values() if "$ref" not in str(field[0])]),
    lambda inner: st.one_of(
        inner.map(lambda pair: ({"type": "array", "items": pair[0]}, [pair[1]])),
        st.tuples(inner, inner).map(lambda two: ({"anyOf": [two[0][0], two[1][0]]}, two[0][1])),
        st.tuples(st.dictionaries(st.sampled_from("abc"), inner), st.booleans()).map(_object),
    ),
    max_leaves=5,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(PAIRS)
def test_no_dialect_rules_out_a_value_that_the_users_schema_allows(pair):
    schema, value = object_of({"x": to_schema(pair[0])}), {"x": pair[1]}
    assert jsonschema_rs.is_valid(schema, value)
    for dialect in (ANY, OPENAI_STRICT, ANTHROPIC_ANSWERS, MISTRAL_RS):
        for each in (dialect, plain(dialect), portable(dialect)):
            if adapted := adapt(schema, each):
                assert jsonschema_rs.is_valid(adapted.schema, value)
