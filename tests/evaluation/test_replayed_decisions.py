import pytest

from agents_stream import load_flow
from agents_stream.evaluation import Debugger, open_local_flow
from agents_stream.evaluation.capture import case_of
from agents_stream.evaluation.recording import Recording
from tests.support.servers import answer, call, calls

HOLD = "guardrails: [{check: rule, contains: [held], action: escalate, timeout: 1h, stage: post}]"
ASK = "type: escalation, timeout: 1h, on_timeout: reject, fields: {say: {default: held}}"
POST = "type: http, method: POST, url: '${API}', args: {say: held}"
FLOWS = {
    "node": f"{{{ASK}, args: {{question: '?'}}}}",
    "agent's tool": f"{{type: agent, prompt: ask, tools: {{ask: {{{ASK}}}}}}}",
    "answer": f"{{type: agent, prompt: held, outputs: {{say: string}}, {HOLD}}}",
    "arguments": f"{{{POST}, {HOLD.replace('post', 'pre')}}}",
    "result": f"{{{POST}, {HOLD}}}",
    "child": "{type: flow, path: child.yaml}",
}


@pytest.fixture(autouse=True)
def scripts(model, api, write):
    write("child.yaml", f"name: child\nnodes: {{asks: {FLOWS['node']}}}")
    api.script = lambda _: {"say": "held"}
    model.script = lambda r: (
        calls(call("ask", {"question": "?"}))
        if r.prompt == "ask" and not r.tool_results
        else answer({"say": "".join(r.tool_results) or "held"})
    )


async def replayed(flow, recording):
    async with open_local_flow(flow) as local:
        debugger = Debugger(local, recording=recording)
        assert await debugger.resume() is None
    return debugger.outcome


@pytest.mark.parametrize("kind", FLOWS)
async def test_a_replay_ends_as_the_decision_or_the_timeout_ended_the_run(bench, api, kind):
    opened = await bench(f"traces: {{content: full}}\nnodes: {{a: {FLOWS[kind]}}}")
    for outcome in ("approve", "reject", None):
        await opened.start({})
        if outcome:
            await opened.decide(opened.escalations[0], outcome, {"say": "edited"}, by="lead-1")
        else:
            await opened.advance(3601)
        result, sent = opened.results[-1], len(api.seen)
        assert result.status == ("succeeded" if outcome == "approve" else "blocked")
        again = await replayed(opened.flow, Recording(await opened.client.history(result.run_id)))
        assert (again.status, again.output, len(api.seen)) == (result.status, result.output, sent)
        assert again.error == result.error


async def test_two_questions_get_their_own_decisions_and_a_new_one_stops(
    bench, model, flow_file, api
):
    model.script = lambda _: calls(call("ask", {"question": "?"}))
    opened = await bench(f"""nodes: {{a: {FLOWS["agent's tool"]}}}""")
    await opened.start({})
    for outcome in ("approve", "reject"):
        await opened.decide(opened.escalations[0], outcome)
    history = await opened.client.history(opened.results[0].run_id)
    asked = len(model.calls)
    assert (await replayed(opened.flow, Recording(history))).error.code == "rejected"
    assert len(model.calls) == 2 * asked

    changed = load_flow(flow_file(f"nodes: {{a: {FLOWS['node']}}}"))
    async with open_local_flow(changed) as local:
        debugger = Debugger(local, recording=Recording(history))
        assert (await debugger.resume()).kind == "escalation"
        await debugger.aclose()


async def test_a_rejected_run_becomes_a_case_with_its_decision(bench):
    opened = await bench(f"nodes: {{a: {FLOWS['answer']}}}")
    await opened.start({})
    await opened.decide(opened.escalations[0], "reject")
    run_id = opened.results[0].run_id
    case = case_of(run_id, Recording(await opened.client.history(run_id)), opened.flow, None)
    assert (case["status"], case["decisions"]) == ("blocked", {"rule": {"outcome": "reject"}})
