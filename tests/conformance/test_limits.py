"""A reply or a prompt that doesn't fit fails its run."""

import pytest


@pytest.mark.parametrize("outputs", ["{}", "{story: string}"], ids=["text", "typed"])
async def test_a_cut_reply_fails_as_output_truncated(run, outputs):
    prompt = "Tell a story of 300 words about a lighthouse, beginning with Once upon a time."
    flow = f"nodes: {{a: {{type: agent, prompt: '{prompt}', outputs: {outputs}}}}}"
    result = await run(flow, max_tokens=16)
    assert result.status == "failed", result.output
    assert result.error.code == "output_truncated", result.error


async def test_an_overlong_prompt_fails_as_input_too_long(run, overlong):
    flow = "nodes: {a: {type: agent, prompt: '{{ $vars.start.output.text }} On which day?'}}"
    result = await run(flow, {"text": overlong})
    assert result.status == "failed", result.output
    assert result.error.code == "input_too_long", result.error
