"""Tool calls that a real model makes, and that a real server parses."""

import pytest


def agent(order="string", outputs="{}"):
    return f"""
        nodes:
          a:
            type: agent
            prompt: What is the status of order A17?
            outputs: {outputs}
            tools:
              get_order:
                type: http
                description: Looks up the status of an order.
                parameters: {{id: {order}}}
                url: ${{API}}/orders/{{{{ $args.id }}}}
                max_result_chars: 100000000
    """


def requests(api):
    return [(request.method, request.path) for request in api.seen]


@pytest.mark.parametrize(
    "order",
    [
        pytest.param("string", id="plain"),
        pytest.param("{type: string, pattern: '[A-Z][0-9]+'}", id="unanchored"),
        pytest.param(r"{type: string, pattern: '^\w\d+$'}", id="classes"),
        pytest.param("{$ref: '#/$defs/Id', $defs: {Id: {type: string}}}", id="definitions"),
    ],
)
async def test_a_call_reaches_the_api_and_its_result_the_answer(run, api, order):
    api.reply_with({"status": "quarantined"})
    result = await run(agent(order))
    assert result.status == "succeeded", result.error
    assert requests(api) == [("GET", "/orders/A17")]
    assert "quarantined" in result.output["content"].lower()


@pytest.mark.parametrize("status", ["lost", "shipped"])
async def test_the_model_calls_a_tool_and_then_gives_typed_outputs(run, api, status):
    api.reply_with({"status": status})
    result = await run(agent(outputs="{status: {type: string, enum: [pending, lost, shipped]}}"))
    assert result.status == "succeeded", result.error
    assert requests(api) == [("GET", "/orders/A17")]
    assert result.output["status"] == status


async def test_a_call_that_is_cut_off_is_not_made(run, api):
    result = await run(agent(), max_tokens=16)
    assert (result.status, requests(api)) == ("failed", []), result.output
    assert result.error.code == "output_truncated", result.error


async def test_a_result_that_overflows_the_context_fails_the_run(run, api, overlong):
    api.reply_with({"status": "shipped", "history": overlong})
    result = await run(agent())
    assert requests(api) == [("GET", "/orders/A17")]
    assert result.status == "failed", result.output
    assert result.error.code == "input_too_long", result.error


async def test_a_template_without_tools_gives_no_made_up_answer(run, api, server_without_tools):
    result = await run(agent(), on=server_without_tools)
    assert (result.status, requests(api)) == ("failed", []), result.output
    assert "tool" in result.error.message, result.error
