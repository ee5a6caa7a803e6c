import json
import time

import pytest

from agents_stream.engine.wait_state import waiting_runs
from tests.support.servers import answer, call, calls

NODE = """
nodes:
  ask:
    type: escalation
    args: {question: "Refund {{ $vars.start.output.n ?? 1 }}?"}
    fields: {amount: {type: number, maximum: 100}, note: {type: string, default: none}}
    assignee: leads
    priority: high
    timeout: 2d
"""
AGENT = """
nodes:
  a:
    type: agent
    prompt: hi
    tools:
      look: {type: http, url: "${API}/look"}
      pay: {type: http, method: POST, url: "${API}/pay"}
      ask: {type: escalation, outcomes: {yes: continue, no: continue}}
"""


async def test_a_person_decides_and_the_trace_says_who(bench):
    flow = await bench(NODE)
    await flow.start({"n": 30})
    assert flow.results == []
    (asked,) = flow.escalations
    assert (asked.details, asked.assignee, asked.priority) == (
        {"question": "Refund 30?"},
        "leads",
        "high",
    )
    await flow.decide(asked, "approve", fields={"amount": 25}, by="lead-1")
    assert flow.results[0].output == {
        "outcome": "approve",
        "fields": {"amount": 25, "note": "none"},
        "by": "lead-1",
        "comment": None,
        "timed_out": False,
    }
    assert [t.output["by"] for t in flow.traces if t.status == "resumed"] == ["lead-1"]
    assert (flow.all_escalations[asked.id].status, flow.waits) == ("decided", [])


async def test_an_outcome_that_ends_blocks_the_run_and_needs_no_fields(bench):
    flow = await bench(NODE)
    await flow.start()
    await flow.decide(flow.escalations[0], "reject", by="lead-1", comment="Too old.")
    result = flow.results[0]
    assert (result.status, result.error.message) == ("blocked", "lead-1 chose 'reject': Too old.")


@pytest.mark.parametrize(
    ("outcome", "more", "words"),
    [
        ("aprove", {}, "Did you mean 'approve'?"),
        ("approve", {}, '"amount" is a required property'),
        ("approve", {"fields": {"amount": 500}}, "greater than the maximum"),
        ("reject", {"at": time.time() + 3 * 86400}, "came late"),
    ],
)
async def test_a_bad_decision_is_refused_and_changes_nothing(bench, outcome, more, words):
    flow = await bench(NODE)
    await flow.start()
    before = flow.states
    flow.send_decision(flow.escalations[0], outcome, **more)
    await flow.settle()
    assert words in flow.refusals[0].reason
    assert (flow.states, len(flow.escalations), flow.results) == (before, 1, [])


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ("", "failed"),
        ("    on_timeout: reject", "blocked"),
        ("    on_timeout: approve", "succeeded"),
    ],
)
async def test_a_timeout_fails_the_run_or_takes_its_declared_outcome(bench, more, status):
    flow = await bench(NODE + more)
    await flow.start()
    (asked,) = flow.escalations
    await flow.advance(2 * 86400 + 1)
    assert (flow.results[0].status, flow.all_escalations[asked.id].status) == (status, "timed_out")


async def test_a_decision_racing_its_timeout_has_one_winner(bench):
    flow = await bench(NODE + "    on_timeout: reject")
    for _ in range(20):
        await flow.start()
    for asked in flow.escalations:
        flow.send_decision(asked, "approve", fields={"amount": 1})
    await flow.queue_timeouts(3 * 86400)
    await flow.settle()
    endings = {each.run_id: each.status for each in flow.all_escalations.values()}
    pairs = [(endings[result.run_id], result.status) for result in flow.results]
    assert (len(pairs), set(pairs)) == (20, {("decided", "succeeded"), ("timed_out", "blocked")})
    assert len(flow.refusals) == pairs.count(("timed_out", "blocked"))


async def test_resuming_repeats_no_finished_call(bench, model, api):
    model.reply_with(
        calls(call("pay", {})),
        calls(call("look", {}), call("ask", {"question": "More?"}), call("pay", {})),
        answer("done"),
    )
    flow = await bench(AGENT)
    await flow.start()
    await flow.decide(flow.escalations[0], "yes")
    assert sorted(request.path for request in api.seen) == ["/look", "/pay", "/pay"]
    assert (len(model.calls), flow.results[0].usage.model_calls) == (3, 3)


async def test_each_decision_reaches_its_own_question(bench, model):
    turn = calls(call("ask", {"question": "A?"}, "a"), call("ask", {"question": "B?"}, "b"))
    model.reply_with(turn, answer("done"))
    flow = await bench(AGENT)
    await flow.start()
    first, second = flow.escalations
    await flow.decide(second, "no")
    flow.send_decision(second, "yes")
    await flow.settle()
    assert (flow.results, flow.escalations) == ([], [first])
    assert "not open" in flow.refusals[0].reason
    await flow.decide(first, "yes")
    told = {
        m["tool_call_id"]: json.loads(m["content"])["outcome"] for m in model.calls[1].messages[2:]
    }
    assert told == {"a": "yes", "b": "no"}


async def test_a_run_counts_as_waiting_only_when_all_of_it_waits(bench, flow_file):
    flow_file(NODE, "child.yaml", flow="child")
    flow = await bench("""
        nodes:
          fork: {type: script, code: return 1, next: [each, quick]}
          each: {type: for_each, items: [1, 2], nodes: {call: {type: flow, path: child.yaml}}}
          quick: {type: script, code: return 2, next: both}
          both: {type: merge}
        """)
    run_id = await flow.enqueue({})
    while flow.pending:
        assert waiting_runs(flow.waits) == {}
        await flow.runtime.deliver(flow.pending.popleft())
    assert list(waiting_runs(flow.waits)) == [run_id]
    assert {each.root_run_id for each in flow.escalations} == {run_id}
