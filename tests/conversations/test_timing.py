"""Bursts, waits and cancels. Most tests run twice: on live traffic, and on a backlog of it."""

import pytest

from agents_stream.expressions.expression import Condition
from agents_stream.testing import ScriptedModel, tool_call
from tests.support.conversations import endings, event, lines, play

DAY = 86_400
BURST = 'nodes: {a: {type: script, code: "return $conversation.events.map(e => e.id)"}}'
HOLD = """
nodes:
  hold: {type: wait, when: "$event.thanks", timeout: 2d, on_timeout: nudge, next: close}
  nudge: {type: script, code: "return 'nudged'"}
  close: {type: script, code: "return $vars.hold.output.id"}
"""
both_ways = pytest.mark.parametrize("as_backlog", [False, True], ids=["live", "backlog"])


@both_ways
async def test_a_burst_ends_when_the_key_is_quiet_or_after_max_delay(desk, as_backlog):
    tester = await desk(BURST, "debounce: 30s, max_delay: 70s")
    times = (0, 20, 40, 100, 120, 140, 160, 180, 300)
    await play(tester, [(at, event(at)) for at in times], as_backlog=as_backlog)
    bursts = [[0, 20, 40], [100, 120, 140, 160], [180], [300]]
    assert endings(tester.results) == [(burst, burst) for burst in bursts]
    assert [result.event_id for result in tester.results] == [40, 160, 180, 300]
    assert lines(await tester.client.ledger()) == {"received": 4, "merged": 5}


async def test_the_handles_of_a_burst_all_get_its_result(desk):
    tester = await desk(BURST, "debounce: 1m")
    first, last = await tester.start(event(1)), await tester.start(event(2))
    assert (await first.history()).status == "queued"
    result = await first.result()
    assert (result.run_id, result.conversation_key) == (last.run_id, "T")
    assert [(r.id, r.status) for r in result.receipts] == [(first.run_id, "merged")]
    assert await tester.client.result_of(first.run_id) == result == (await first.history()).result


async def test_a_burst_has_a_limit_and_rows_are_never_in_one(desk):
    tester = await desk(BURST, "debounce: 1m")
    await tester.upstream(*(event(n) for n in range(102)))
    await tester.client.start(event("row"), live=False)
    assert [len(result.output) for result in tester.results] == [100, 2, 1]
    await tester.upstream(*(event(n, "big", text="x" * 100_000) for n in range(3)))
    await tester.advance("1m")
    assert [result.output for result in tester.results[3:]] == [[0, 1], [2]]


async def test_a_timestamp_in_the_future_counts_as_now(desk):
    tester = await desk(BURST, "debounce: 1m")
    await tester.upstream(event(1), timestamps=[tester.now.replace(year=2200)])
    await tester.advance("61s")
    assert endings(tester.results) == [([1], [1])]


@both_ways
async def test_a_wait_takes_the_first_match_and_a_late_one_starts_its_own_run(desk, as_backlog):
    tester = await desk(HOLD)
    timed = [
        (0, event("a")),
        (10, event("b")),
        (DAY, event("c", thanks=True)),
        (3.5 * DAY, event("d", thanks=True)),
        (4 * DAY, event("e", thanks=True)),
    ]
    await play(tester, timed, as_backlog=as_backlog)
    # b's run began when c came, so it waited until day 3.
    assert endings(tester.results) == [(["a", "c"], "c"), (["b"], "nudged"), (["d", "e"], "e")]
    assert lines(await tester.client.ledger()) == {"received": 3, "delivered": 2}


async def test_a_wait_takes_an_event_that_was_queued_before_it_began(desk):
    tester = await desk(HOLD.replace("nodes:", "nodes:\n  nap: {type: delay, for: 1h, next: hold}"))
    await tester.upstream(*(event(n) for n in range(120)))
    handle = await tester.start(event("yes", thanks=True))
    assert (await handle.result()).event_ids == [0, "yes"]
    assert (await tester.conversation("T")).queued == 118


async def test_when_reads_the_run_and_a_timeout_with_no_target_blocks(desk):
    body = """
        nodes:
          first: {type: script, code: "return $vars.start.output.id", remember: {x: 2}, next: hold}
          hold:
            type: wait
            when: "$event.re == $vars.first.output && $conversation.state.x == 2"
            timeout: 1h
            remember: {last: "{{ $vars.hold.output.id }}"}
        """
    tester = await desk(body, "state: {x: 1}")
    await tester.upstream(event("a"), event("b", re="z"), event("c", re="a"))
    await tester.advance("2h")
    assert endings(tester.results) == [(["a", "c"], event("c", re="a")), (["b"], "wait_timeout")]
    assert tester.results[1].status == "blocked"
    assert (await tester.conversation("T")).state == {"x": 2, "last": "c"}


async def test_a_when_that_throws_fails_the_wait_and_keeps_the_event(desk):
    tester = await desk('nodes: {hold: {type: wait, when: "$event.a.b", timeout: 1h}}')
    await tester.upstream(event(1), event(2))
    await tester.advance("2h")
    assert endings(tester.results) == [([1], "expression_error"), ([2], "wait_timeout")]


async def test_a_retry_keeps_the_event_that_its_wait_took(desk):
    body = """nodes: {hold: {type: wait, remember: {x: "{{ $vars.hold.output.a.b }}"}}}"""
    tester = await desk(body)
    await tester.upstream(event(1), event(2))
    (handle,) = await tester.client.retry(*[each async for each in tester.client.dead_letters()])
    retried = await handle.result()
    assert (retried.event_ids, retried.receipts) == ([1, 2], [])
    assert "`remember.x`" in retried.error.message


async def test_the_tester_says_why_a_run_cannot_end(desk):
    tester = await desk("nodes: {hold: {type: wait, when: 'false'}}")
    first, second = await tester.start(event(1)), await tester.start(event(2))
    with pytest.raises(AssertionError, match="it waits for an event at 'hold'"):
        await first.result()
    with pytest.raises(AssertionError, match=f"run {first.run_id} of its conversation waits"):
        await second.result()
    assert (await tester.client.ledger()).waiting == 1


@both_ways
async def test_under_cancel_an_event_that_the_wait_does_not_take_ends_the_run(desk, as_backlog):
    tester = await desk(HOLD, "while_waiting: cancel")
    timed = [(0, event("a")), (5, event("b")), (9, event("c", thanks=True))]
    timed += [(DAY, event("d")), (4 * DAY, event("e"))]
    await play(tester, timed, as_backlog=as_backlog)
    assert endings(tester.results) == [
        (["a"], "superseded"),
        (["b", "c"], "c"),
        (["d"], "nudged"),
        (["e"], "nudged"),
    ]


ASK = "{type: escalation, args: {question: '?'}}"
WAITING = {
    "escalation": ASK[:-1] + ", on_error: rescue, retry: 2, next: pay}",
    "delay": "{type: delay, for: 1d, next: pay}",
    "agent's tool": "{type: agent, prompt: hi, tools: {ask: {type: escalation}}, next: pay}",
    "guardrail": """{type: http, url: 'http://x/', args: {n: 5}, next: pay,
        guardrails: [{check: rule, stage: pre, field: n, above: 1, action: escalate}]}""",
    "loop": f"{{type: for_each, items: [1, 2, 3, 4, 5], parallel: 2, nodes: {{ask: {ASK}}}, next: pay}}",
    "child": "{type: flow, path: child.yaml, on_error: rescue, next: pay}",
    "fork": f"""{{type: script, code: return 1, next: [one, two, three]}}
  one: {ASK}
  two: {{type: wait, when: "false"}}
  three: {{type: script, code: return 1, next: all}}
  all: {{type: merge, next: pay}}""",
}


@pytest.mark.parametrize("older", [False, True], ids=["newer event", "older event"])
@pytest.mark.parametrize("kind", WAITING)
async def test_a_queued_event_cancels_every_kind_of_wait(desk, tmp_path, kind, older):
    (tmp_path / "child.yaml").write_text(f"name: child\nnodes: {{ask: {ASK}}}")
    body = f"""
nodes:
  route: {{type: switch, cases: [{{when: "$vars.start.output.id == 1", next: it}}], default: rescue}}
  it: {WAITING[kind]}
  pay: {{type: http, method: POST, url: "http://x/"}}
  rescue: {{type: script, code: "return 'next'"}}
"""
    model = ScriptedModel(tool_call("ask", question="?"))
    tester = await desk(body, "while_waiting: cancel", model=model if "agent" in kind else None)
    if older:
        await tester.upstream(event(1), event(2))
    else:
        await tester.upstream(event(1))
        assert (await tester.client.ledger()).waiting == 1
        await tester.upstream(event(2))
    assert endings(tester.results) == [([1], "superseded"), ([2], "next")]
    assert tester.results[0].status == "blocked"
    assert "pay" not in [call.node for call in tester.tool_calls]
    asked = await tester.client.escalations(closed_too=True)
    assert [each.status for each in asked] == ["cancelled"] * {"delay": 0, "loop": 2}.get(kind, 1)
    assert tester.runtime.waits() == []


async def test_under_cancel_timeouts_still_come_even_to_a_child_that_outlives_its_parent(
    desk, tmp_path
):
    asking = ASK[:-1] + ", timeout: 2d, on_timeout: reject}"
    (tmp_path / "child.yaml").write_text(f"name: child\nnodes: {{ask: {asking}}}")
    body = "nodes: {nap: {type: delay, for: 1h, next: call}, call: {type: flow, path: child.yaml, timeout: 1d}}"
    tester = await desk(body, "while_waiting: cancel")
    assert (await tester.run(event(1))).error.code == "tool_error"
    await tester.advance("2d")
    assert [each.status for each in await tester.client.escalations(closed_too=True)] == [
        "timed_out"
    ]
    assert tester.runtime.waits() == []


async def test_after_a_decision_a_wait_counts_from_now_even_in_a_backlog(desk):
    tester = await desk(HOLD.replace("nodes:", f"nodes:\n  ask: {ASK[:-1]}, next: hold}}"))
    await play(tester, [(0, event("a"))], as_backlog=True)
    await tester.decide(tester.escalations[0], "approve")
    await tester.advance("47h")
    await tester.upstream(event("b", thanks=True))
    assert endings(tester.results) == [(["a", "b"], "b")]


async def test_rows_and_retries_cancel_nothing(desk):
    body = f"""
        nodes:
          first: {{type: script, code: "if ($vars.start.output.id == 1) throw 1; return 1", next: ask}}
          ask: {ASK}
        """
    tester = await desk(body, "while_waiting: cancel")
    await tester.upstream(event(1), event(2))
    await tester.client.retry(*[each async for each in tester.client.dead_letters()], force=True)
    await tester.client.start(event(3), live=False)
    assert [each.event_id for each in tester.escalations] == [2]
    assert (await tester.conversation("T")).queued == 2


async def test_a_full_queue_still_lets_in_the_event_that_the_wait_wants(desk):
    tester = await desk(HOLD, "max_queued: 2", "id: id, topic: upstream, dedupe: 1h")
    await tester.upstream(event(0))
    await tester.upstream(*(event(n, thanks=n == 5) for n in range(1, 6)))
    assert endings(tester.results) == [(None, "queue_full"), (None, "queue_full"), ([0, 5], 5)]
    assert [trace.ends for trace in tester.traces if trace.status == "failed"] == ["failed"] * 2
    await tester.upstream(event(3))
    assert lines(await tester.client.ledger()) == {"received": 4, "delivered": 1, "queued": 2}


async def test_a_late_event_does_not_time_out_a_wait_whose_answer_is_behind_it(desk):
    tester = await desk(HOLD)
    timed = [(0, event("a")), (3 * DAY, event("late")), (60, event("b", thanks=True))]
    await play(tester, timed, as_backlog=True)
    assert endings(tester.results) == [(["a", "b"], "b"), (["late"], "nudged")]


async def test_a_long_queue_is_matched_once_and_not_for_each_run(desk, monkeypatch):
    tried, holds = [], Condition.holds
    monkeypatch.setattr(Condition, "holds", lambda *given: tried.append(1) or holds(*given))
    tester = await desk(HOLD)
    await play(tester, [(n, event(n)) for n in range(120)], as_backlog=True)
    await tester.advance("1d")
    assert len(tester.results) == 120
    assert len(tried) < 240


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("beside", ["{type: delay, for: 1d}", ASK])
async def test_a_run_that_an_event_has_superseded_does_not_take_it(desk, beside, seed):
    body = f"""
        nodes:
          fork: {{type: script, code: return 1, next: [one, slow]}}
          one: {beside}
          slow: {{type: script, code: return 1, next: hold}}
          hold: {{type: wait, next: all}}
          all: {{type: merge}}
        """
    tester = await desk(body, "while_waiting: cancel", seed=seed)
    await tester.upstream(event(1), event(2))
    is_taken = (await tester.client.ledger()).delivered == 1
    assert endings(tester.results) == ([] if is_taken else [([1], "superseded")])


@pytest.mark.parametrize(
    "nodes",
    [
        """first:
            type: for_each
            items: [0, 1]
            on_error: rescue
            nodes:
              try: {type: script, code: "if (!$item) throw 1; return 1", next: nap}
              nap: {type: delay, for: 1d}""",
        """first: {type: script, code: return 1, next: [try, nap]}
          try: {type: script, code: throw 1}
          nap: {type: delay, for: 1d, next: all}
          all: {type: merge, on_error: rescue}""",
    ],
    ids=["loop", "fork"],
)
async def test_another_items_failure_does_not_rescue_a_superseded_run(desk, nodes):
    body = f"""
        nodes:
          {nodes}
          rescue: {{type: script, code: return 1}}
        """
    tester = await desk(body, "while_waiting: cancel")
    await tester.upstream(event(1), event(2))
    assert endings(tester.results) == [([1], "superseded")]
