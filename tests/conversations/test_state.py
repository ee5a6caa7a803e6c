"""Order, state and history under a key."""

import random

import pytest

from agents_stream import AgentsStreamError
from agents_stream.core.errors import ToolError
from agents_stream.testing import FlowTester, ScriptedModel, tool_call
from tests.support.conversations import endings, event, lines

COUNT = """
nodes:
  count:
    type: script
    code: return $conversation.state.n + 1
    remember: {n: "{{ $vars.count.output }}"}
    next: show
  show:
    type: script
    code: |
      if ($vars.start.output.fail) throw new Error("no");
      return [$conversation.key, $conversation.state.n];
"""
ASK = """
nodes:
  ask: {type: escalation, args: {question: "{{ $vars.start.output.id }}"}, next: done}
  done: {type: script, code: return 1}
"""


async def test_each_key_has_a_state_that_later_nodes_and_runs_see(desk):
    tester = await desk(COUNT, "state: {n: 10}")
    await tester.upstream(event(1), event(2, 7), event(3), event(4, "7 "), event(5, 7.0))
    assert sorted(endings(tester.results)) == [
        ([1], ["T", 11]),
        ([2], ["7", 11]),
        ([3], ["T", 12]),
        ([4], ["7", 12]),
        ([5], ["7", 13]),
    ]
    shown = await tester.conversation(7)
    assert shown.state == {"n": 13}
    assert [(run.event_id, run.status) for run in shown.runs] == [
        (n, "succeeded") for n in (2, 4, 5)
    ]
    assert await tester.client.conversation("other") is None


async def test_a_key_has_one_run_at_a_time_and_holds_up_no_other(desk):
    tester = await desk(ASK)
    await tester.upstream(event("a1", "A"), event("a2", "A"), event("a3", "A"), event("b1", "B"))
    assert sorted(each.event_id for each in tester.escalations) == ["a1", "b1"]
    assert [each.event["id"] for each in (await tester.conversation("A")).queue] == ["a2", "a3"]
    assert lines(await tester.client.ledger()) == {"received": 2, "queued": 2}
    for expected in ("a1", "a2", "a3"):
        (asked,) = [each for each in tester.escalations if each.event_id != "b1"]
        assert asked.event_id == expected
        await tester.decide(asked, "reject" if expected == "a2" else "approve")
    assert lines(await tester.client.ledger()) == {"received": 4}


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ({}, "is missing"),
        ({"t": None}, "is null"),
        ({"t": " "}, "is empty"),
        ({"t": {"id": 1}}, "is an object"),
        ({"t": True}, "not text or a number"),
        ({"t": "x" * 513}, "513 characters"),
    ],
)
async def test_an_event_with_no_usable_key_fails_alone(desk, key, cause):
    tester = await desk(COUNT, "state: {n: 0}")
    await tester.upstream(event(1), {"id": 2} | key, event(3))
    failed = next(result for result in tester.results if result.event_id == 2)
    assert (failed.status, failed.error.code) == ("failed", "no_conversation_key")
    assert cause in failed.error.message
    assert (await tester.conversation("T")).state == {"n": 2}


async def test_what_was_remembered_stays_though_the_run_fails(desk):
    tester = await desk(COUNT, "state: {n: 0}")
    assert (await tester.run(event(1, fail=True))).status == "failed"
    assert (await tester.run(event(2))).output == ["T", 2]


async def test_a_node_whose_run_fails_just_after_it_is_remembered_once(desk):
    body = """
        nodes:
          pay: {type: http, method: POST, url: "http://x/", remember: {n: "{{ $conversation.state.n + 1 }}"}}
        output: "{{ $vars.pay.output.receipt.id }}"
        """
    replies = iter([{}, {"receipt": {"id": 5}}])
    tester = await desk(body, "state: {n: 0}", tools={"pay": lambda: next(replies)})
    assert (await tester.run(event(1))).error.code == "expression_error"
    assert (await tester.conversation("T")).state == {"n": 1}
    (handle,) = await tester.client.retry(*[each async for each in tester.client.dead_letters()])
    assert (await handle.result()).output == 5
    assert (await tester.conversation("T")).state == {"n": 1}


async def test_a_record_that_was_not_published_is_not_remembered_either(desk):
    body = """
        nodes:
          tell: {type: connector, topic: told, args: {a: 1}, remember: {told: true}}
        output: "{{ $vars.start.output.missing.field }}"
        """
    tester = await desk(body, "state: {told: false}")
    assert (await tester.run(event(1))).status == "failed"
    assert (tester.published, (await tester.conversation("T")).state) == ({}, {"told": False})


async def test_a_state_over_its_limit_fails_the_run_and_stays_as_it_was(desk):
    body = """nodes: {a: {type: script, code: return 1, remember: {s: "{{ 'x'.repeat($vars.start.output.n) }}"}}}"""
    tester = await desk(body)
    await tester.run(event(1, n=3))
    error = (await tester.run(event(2, n=70_000))).error
    assert (error.code, "65,536" in error.message) == ("state_too_large", True)
    assert (await tester.conversation("T")).state == {"s": "xxx"}


@pytest.mark.parametrize("seed", range(3))
async def test_a_merge_joins_what_its_branches_remembered(desk, seed):
    body = """
        nodes:
          first: {type: script, code: return 1, remember: {a: before, b: before}, next: [left, right]}
          left: {type: script, code: return 1, remember: {a: left}, next: both}
          right: {type: script, code: return 1, remember: {b: right}, next: both}
          both: {type: merge}
        output: "{{ $conversation.state }}"
        """
    tester = await desk(body, seed=seed)
    assert (await tester.run(event(1))).output == {"a": "left", "b": "right"}
    assert (await tester.conversation("T")).state == {"a": "left", "b": "right"}


async def test_an_idle_key_expires_and_a_waiting_one_does_not(desk):
    body = """
        nodes:
          reply: {type: agent, history: 3, prompt: hi, remember: {n: 1}, next: nap}
          nap: {type: delay, for: "{{ $vars.start.output.nap }}"}
        """
    tester = await desk(body, "keep: 30d, state: {n: 0}", model=ScriptedModel("yes"))
    await tester.upstream(event(1, "idle", nap="1s"), event(2, "waiting", nap="40d"))
    await tester.advance("29d")
    assert (await tester.conversation("idle")).history["reply"]
    await tester.advance("2d")
    assert await tester.client.conversation("idle") is None
    assert (await tester.conversation("waiting")).state == {"n": 1}
    await tester.advance("40d")
    assert [key for node in tester.runtime.nodes.values() for key, _ in node.store.items()] == []


async def test_an_event_past_the_queues_limit_fails_and_can_be_retried(desk):
    tester = await desk(ASK, "max_queued: 2", "id: id, topic: upstream, dedupe: 1h")
    await tester.upstream(*(event(n) for n in range(4)), event(9, "other"))
    (failed,) = tester.results
    assert (failed.event_id, failed.error.code) == (3, "queue_full")
    await tester.decide(next(each for each in tester.escalations if each.event_id == 0), "approve")
    await tester.client.retry(*[each async for each in tester.client.dead_letters()])
    assert [each.event_id for each in (await tester.conversation("T")).queue] == [2, 3]
    assert lines(await tester.client.ledger()) == {"received": 4, "queued": 2}


async def test_the_owner_drops_duplicates_without_changing_the_order(desk):
    tester = await desk(COUNT, "state: {n: 0}", "id: id, topic: upstream, dedupe: 1h")
    await tester.upstream(*(event(n) for n in (1, 2, 1, 3, 2)))
    assert [result.event_id for result in tester.results] == [1, 2, 3]
    assert (await tester.run(event(3))).error.code == "duplicate"
    await tester.advance("2h")
    assert (await tester.run(event(3))).output == ["T", 4]
    assert lines(await tester.client.ledger()) == {"received": 5, "duplicates": 2}


REFUND = """
nodes:
  gate:
    type: switch
    cases: [{when: "$conversation.state.paid == 0", next: pay}]
    default: no
  pay:
    type: http
    method: POST
    url: http://x/
    remember: {paid: "{{ $conversation.state.paid + 1 }}"}
  no: {type: script, code: "return 'no'"}
"""


def failing_once():
    replies = iter([ToolError("down")])

    def pay():
        if error := next(replies, None):
            raise error
        return "paid"

    return {"pay": pay}


async def test_a_retry_is_refused_once_its_key_has_run_unless_forced(desk):
    tester = await desk(REFUND, "state: {paid: 0}", tools=failing_once())
    await tester.run(event(1))
    assert (await tester.run(event(2))).output == "paid"
    (letter,) = [each async for each in tester.client.dead_letters()]
    with pytest.raises(AgentsStreamError, match="another run since"):
        await tester.client.retry(letter)
    assert len(tester.tool_calls) == 2
    (handle,) = await tester.client.retry(letter, force=True)
    assert (await handle.result()).retry_of == letter.run_id
    assert (await tester.conversation("T")).state == {"paid": 2}


async def test_a_retry_is_refused_if_its_key_runs_while_it_is_queued(desk):
    tester = await desk(REFUND, "state: {paid: 0}, debounce: 1m", tools=failing_once())
    await tester.run(event(1))
    await tester.client.start(event(2))
    (handle,) = await tester.client.retry(*[each async for each in tester.client.dead_letters()])
    assert (await handle.result()).error.code == "stale_retry"
    assert (await tester.conversation("T")).state == {"paid": 1}
    (again,) = [each async for each in tester.client.dead_letters()]
    assert await tester.client.stale_letters(again) == [again]
    (handle,) = await tester.client.retry(again, force=True)
    assert (await handle.result()).output == "paid"
    assert lines(await tester.client.ledger()) == {"received": 4}


CHAT = 'nodes: {reply: {type: agent, history: 2, prompt: "{{ $vars.start.output.text }}", %s}}'
MASK = "guardrails: [{check: pii, entities: [email], action: mask, stage: pre}]"


async def test_an_agent_is_sent_its_last_exchanges_under_the_key(desk):
    model = ScriptedModel(lambda call: {"said": call.prompt.upper()})
    tester = await desk(CHAT % "outputs: {said: string}", model=model)
    for key, text in ("Ta", "Ub", "Tc", "Td", "Te"):
        await tester.run(event(text, key, text=text))
    assert [call.history for call in model.calls[:2]] == [[], []]
    assert model.calls[-1].history == ["c", '{"said":"C"}', "d", '{"said":"D"}']
    assert tester.traces[-1].spans[0].attributes["agents_stream.history.exchanges"] == 2
    roles = [message.role for message in model.calls[-1].request.messages]
    assert roles == ["user", "assistant", "user", "assistant", "user"]


async def test_history_is_masked_and_its_placeholders_never_stand_for_a_new_value(desk):
    model = ScriptedModel(["Hello <EMAIL_1>", "To <EMAIL_1>", "To <EMAIL_2>"])
    tester = await desk(CHAT % f"unmask: true, {MASK}", model=model)
    first = await tester.run(event(1, text="I am ann@example.org"))
    second = await tester.run(event(2, text="Write to bob@example.org"))
    assert first.output["content"] == "Hello ann@example.org"
    assert model.calls[1].history == ["I am <EMAIL_1>", "Hello <EMAIL_1>"]
    assert model.calls[1].prompt == "Write to <EMAIL_2>"
    assert "no longer known" in model.calls[2].request.messages[-1].text
    assert second.output["content"] == "To bob@example.org"
    stored = [value for node in tester.runtime.nodes.values() for _, value in node.store.items()]
    assert stored
    assert not any(b"example.org" in value for value in stored)


async def test_history_has_neither_tool_turns_nor_failed_runs_and_stays_small(desk):
    model = ScriptedModel([tool_call("look"), "found", "", "fine"])
    tools = "max_repairs: 0, tools: {look: {type: http, url: 'http://x/'}}"
    tester = await desk(CHAT % tools, model=model, tools={"look": "secret"})
    for text in ("x" * 50_000, "fails", "last"):
        await tester.run(event(1, text=text))
    prompt, answer = model.calls[-1].history
    assert (answer, len(prompt) < 16_100) == ("found", True)
    assert "34,000 characters are left out" in prompt


async def test_traces_hide_what_a_guardrail_matched_in_an_earlier_run(desk):
    body = """
        nodes:
          draft:
            type: agent
            history: 2
            prompt: "{{ $vars.start.output.text }}"
            guardrails: [{check: rule, matches: "zebra[0-9]", stage: pre, action: log}]
        """
    model = ScriptedModel(lambda call: " ".join([*call.history, call.prompt]))
    tester = await desk(body, model=model)
    await tester.run(event(1, text="zebra1"))
    tester.traces.clear()
    await tester.run(event(2, text="again"))
    assert "zebra1" in model.calls[-1].history[0]
    assert "again" in str(tester.traces)
    assert "zebra1" not in str(tester.traces)


async def test_traces_hide_a_name_that_the_state_has_kept(desk):
    body = """
        nodes:
          note:
            type: agent
            prompt: "For {{ $conversation.state.who }}"
            remember: {who: "{{ $vars.start.output.text }}"}
            next: guarded
          guarded: {type: agent, prompt: hi, guardrails: [{check: pii, stage: pre, action: mask}]}
        """
    tester = await desk(body, "state: {who: ''}", model=(model := ScriptedModel("ok")))
    await tester.run(event(1, text="My name is Maria Fischer"))
    await tester.run(event(2, text="bye"))
    assert "Fischer" in model.calls[2].prompt
    assert "Fischer" not in str(tester.traces)
    await tester.run(event(3, text="bye"))
    stored = [value for node in tester.runtime.nodes.values() for _, value in node.store.items()]
    assert not any(b"Fischer" in value for value in stored)


async def test_an_event_that_found_the_queue_full_keeps_its_key_and_runs_once(desk_file):
    path = desk_file(ASK, "max_queued: 1", "topic: upstream, path: data, id: id, dedupe: 1h")
    path.write_text(path.read_text().replace("$vars.start.output.t", "$metadata.envelope.t"))
    async with FlowTester(path) as tester:
        await tester.upstream(*({"t": "T", "data": event(n, "inner")} for n in range(4)))
        letters = [each async for each in tester.client.dead_letters()]
        await tester.decide(tester.escalations[0], "approve")
        await tester.upstream({"t": "T", "data": event(3)})
        await tester.decide(tester.escalations[0], "approve")
        _, sent_twice = await tester.client.retry(*letters, force=True)
        assert (await sent_twice.result()).error.code == "duplicate"
        assert [each.event_id for each in (await tester.conversation("T")).queue] == [2]
        assert await tester.client.conversation("inner") is None


async def test_a_remembered_placeholder_is_never_restored_to_another_value(desk):
    agent = "type: agent, prompt: '{{ $vars.start.output.%s }}', " + MASK + ", next: all"
    body = f"""
        nodes:
          fork: {{type: script, code: return 1, next: [x, y]}}
          x: {{{agent % "a"}}}
          y: {{{agent % "b"}, remember: {{to: "{{{{ $vars.y.output.content }}}}"}}}}
          all: {{type: merge, next: tell}}
          tell:
            type: publish
            topic: told
            unmask: true
            value: ["{{{{ $vars.y.output.content }}}}", "{{{{ $conversation.state.to }}}}"]
        """
    tester = await desk(body, "state: {to: ''}", model=ScriptedModel(lambda call: call.prompt))
    await tester.run(event(1, a="ann@example.org", b="bob@example.org"))
    assert tester.published["told"] == [["bob@example.org", "<EMAIL>"]]


async def test_an_event_that_failed_before_its_run_does_not_pass_a_newer_one(desk_file):
    body = """nodes: {a: {type: script, code: return 1, remember: {at: "{{ $vars.start.output.id }}"}}}"""
    async with FlowTester(desk_file(body, "", "id: id, fields: {id: integer}")) as strict:
        for key in "TU":
            await strict.run(event("old", key))
        letters = [each async for each in strict.client.dead_letters()]
    async with FlowTester(desk_file(body)) as tester:
        await tester.run(event("new"))
        stale, alone = [await each.result() for each in await tester.client.retry(*letters)]
        assert (stale.error.code, alone.status) == ("stale_retry", "succeeded")
        assert (await tester.conversation("T")).state == {"at": "new"}
        (again,) = [each async for each in tester.client.dead_letters()]
        with pytest.raises(AgentsStreamError, match="old data over new"):
            await tester.client.retry(again)
        await tester.client.retry(again, force=True)
        assert (await tester.conversation("T")).state == {"at": "old"}


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("$conversation.state.n + $vars.start.output.amount", "not a finite number"),
        ("$vars.start.output.amount", "is undefined"),
        ("$vars.start.output?.amount", None),
        ("$vars.start.output.amount ?? null", None),
    ],
)
async def test_a_missing_value_does_not_wipe_the_state_in_silence(desk, expression, said):
    body = 'nodes: {a: {type: script, code: return 1, remember: {n: "{{ %s }}"}}}'
    tester = await desk(body % expression, "state: {n: 5}")
    result = await tester.run(event(1))
    assert said in result.error.message if said else result.status == "succeeded"
    assert (await tester.conversation("T")).state == {"n": 5 if said else None}


async def test_a_burst_too_large_to_start_fails_event_by_event_and_frees_its_key(desk):
    body = 'nodes: {a: {type: script, code: "return $conversation.events.length"}}'
    tester = await desk(body, "debounce: 1m")
    tester.runtime._limits.learn("desk.node.a", 20_000)
    texts = [random.Random(seed).randbytes(8000).hex() for seed in range(3)]
    await tester.upstream(*(event(n, text=text) for n, text in enumerate(texts)))
    await tester.advance("2m")
    assert [(r.event_id, r.error.code) for r in tester.results] == [
        (n, "too_large") for n in range(3)
    ]
    first = await anext(tester.client.dead_letters())
    (handle,) = await tester.client.retry(first, force=True)
    assert (await handle.result()).output == 1
    assert lines(await tester.client.ledger()) == {"received": 4}
