"""A tool's result is checked whole before it is cut to `max_result_chars`."""

import pytest

from tests.support.servers import answer, call, calls

EMAIL = "dana@example.org"
PII = "check: pii, entities: [email]"
LONG = {"owner": EMAIL, "desk": "help@example.org", "notes": "word " * 200}


@pytest.fixture
def agent(bench, model, api):
    async def agent(guardrail, result, limit=100):
        api.script = lambda request: result
        model.script = lambda request: (
            answer("Done.") if request.tool_results else calls(call("get", {}))
        )
        tool = f"{{type: http, url: '${{API}}', max_result_chars: {limit}}}"
        rest = f"guardrails: [{guardrail}], tools: {{get: {tool}}}"
        flow = await bench(f"nodes: {{a: {{type: agent, prompt: Go., {rest}}}}}")
        await flow.start()
        return flow

    return agent


def kept(model):
    text, note = model.calls[-1].tool_results[0].rsplit("\n", 1)
    assert note.startswith("[Cut:")
    return text


async def test_a_guardrail_with_paths_sees_its_field(agent, model):
    await agent(f"{{{PII}, scope: llm, stage: pre, action: mask, paths: [owner]}}", LONG)
    assert kept(model).startswith('{"owner":"<EMAIL_1>","desk":"help@example.org"')


async def test_a_value_across_the_cut_is_masked(agent, model):
    text = "x" * 87 + f" {EMAIL} " + "word " * 50
    await agent(f"{{{PII}, scope: llm, stage: pre, action: mask}}", text)
    assert kept(model) == "x" * 87 + " <EMAIL_1> wo"


async def test_the_cut_splits_no_placeholder(agent, model):
    text = "x" * 94 + f" {EMAIL} " + "word " * 50
    await agent(f"{{{PII}, scope: llm, stage: pre, action: mask}}", text)
    assert kept(model) == "x" * 94 + " "


async def test_a_filter_makes_room_for_the_other_fields(agent, model):
    result = {"notes": "word " * 200 + EMAIL, "state": "open"}
    await agent(f"{{{PII}, scope: tool, stage: post, action: filter}}", result)
    assert model.calls[-1].tool_results == ['{"state":"open"}']


async def test_a_match_beyond_the_cut_blocks(agent, model):
    flow = await agent(f"{{{PII}, scope: llm, stage: pre}}", "word " * 200 + EMAIL)
    assert (flow.results[0].status, len(model.calls)) == ("blocked", 1)


@pytest.mark.parametrize(
    ("outcome", "fields", "owner"),
    [("approve", {}, EMAIL), ("edit", {"owner": "nobody"}, "nobody")],
)
async def test_a_long_result_that_is_held_goes_on_cut(agent, model, api, outcome, fields, owner):
    flow = await agent(f"{{{PII}, scope: llm, stage: pre, action: escalate}}", LONG)
    assert (flow.escalations[0].details["content"], len(model.calls)) == (LONG, 1)
    await flow.decide(flow.escalations[0], outcome, fields=fields)
    assert kept(model).startswith(f'{{"owner":"{owner}","desk"')
    assert (len(kept(model)), flow.results[0].status) == (100, "succeeded")
    assert (len(api.seen), len(flow.all_escalations)) == (1, 1)


async def test_two_long_results_are_each_held_masked_and_fetched_once(bench, model, api):
    api.script = lambda request: LONG | {"owner": f"{request.path[1:]}@example.org"}
    model.reply_with(calls(call("get", {"n": "a"}), call("get", {"n": "b"})), answer("Done."))
    flow = await bench(f"""
        nodes:
          a:
            type: agent
            prompt: Go.
            guardrails:
              - {{{PII}, scope: llm, stage: pre, action: mask, paths: [owner]}}
              - {{check: rule, scope: llm, stage: pre, contains: word, action: escalate}}
            tools:
              get: {{type: http, url: "${{API}}/{{{{ $args.n }}}}", parameters: {{n: string}}, max_result_chars: 100}}
        """)
    await flow.start()
    for _ in range(2):
        await flow.decide(flow.escalations[0], "approve")
    owners = sorted(text[:20] for text in model.calls[-1].tool_results)
    assert owners == ['{"owner":"<EMAIL_1>"', '{"owner":"<EMAIL_2>"']
    assert (flow.results[0].status, len(api.seen), len(flow.all_escalations)) == ("succeeded", 2, 2)
