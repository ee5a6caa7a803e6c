"""Typed outputs, whose schemas a real server must take and its model must fill."""

import pytest


def agent(prompt, outputs):
    return f"nodes: {{a: {{type: agent, prompt: '{prompt}', outputs: {outputs}}}}}"


async def test_the_model_answers_in_plain_text(run):
    result = await run("nodes: {a: {type: agent, prompt: 'What is the capital of France?'}}")
    assert result.status == "succeeded", result.error
    assert "Paris" in result.output["content"]
    assert result.usage.input_tokens > 0
    assert result.usage.output_tokens > 0


async def test_the_model_picks_from_an_enum(run):
    outputs = "{capital: {type: string, enum: [Berlin, Paris, Rome]}}"
    result = await run(agent("What is the capital of France?", outputs))
    assert result.status == "succeeded", result.error
    assert result.output["capital"] == "Paris"


async def test_the_model_gives_an_integer_within_bounds(run):
    outputs = "{stars: {type: integer, minimum: 1, maximum: 5}}"
    result = await run(agent("Ada gave the hotel 4 stars. How many stars did she give?", outputs))
    assert result.status == "succeeded", result.error
    assert result.output["stars"] == 4


async def test_the_model_fills_nested_definitions(run):
    result = await run("""
        nodes:
          a:
            type: agent
            prompt: Ada lives in the city of Paris. Give her name and her address.
            outputs:
              customer:
                type: object
                properties: {name: {type: string}, address: {$ref: "#/$defs/Address"}}
                required: [name, address]
                $defs:
                  Address: {type: object, properties: {city: {$ref: "#/$defs/City"}}, required: [city]}
                  City: {type: string, enum: [Berlin, Paris, Rome]}
    """)
    assert result.status == "succeeded", result.error
    assert result.output["customer"] == {"name": "Ada", "address": {"city": "Paris"}}


async def test_the_model_fills_an_array_that_declares_no_items(run):
    prompt = "The flag is red and white. List its two colours, in that order and in lower case."
    result = await run(agent(prompt, "{colours: array}"))
    assert result.status == "succeeded", result.error
    assert result.output["colours"] == ["red", "white"]


@pytest.mark.parametrize(
    "limit",
    [
        pytest.param("pattern: '^[A-Z]{2}-[0-9]{3}$'", id="anchored"),
        pytest.param("pattern: '[A-Z]{2}-[0-9]{3}'", id="unanchored"),
        pytest.param(r"pattern: '^[A-Z]{2}-\d{3}$'", id="digits"),
        pytest.param(r"pattern: '^\w+-\w+$'", id="words"),
        pytest.param(r"pattern: '^[A-Z0-9\-]+$'", id="escaped-hyphen"),
        pytest.param("pattern: '^(?=.*[0-9])[A-Z0-9-]{6}$'", id="lookahead"),
        pytest.param("pattern: '^[0-9]{6}$|^[A-Z]{2}-[0-9]{3}$'", id="anchored-alternatives"),
        pytest.param("maxLength: 5000", id="long-max-length"),
    ],
)
async def test_the_model_gives_a_string_within_its_limit(run, limit):
    outputs = f"{{code: {{type: string, {limit}}}}}"
    result = await run(agent("My booking code is KX-482. What is my booking code?", outputs))
    assert result.status == "succeeded", result.error
    assert result.output["code"] == "KX-482"
