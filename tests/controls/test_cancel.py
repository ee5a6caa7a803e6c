import asyncio
import json
import random

import pytest

from agents_stream import ControlError
from agents_stream.engine.controls import Cancel, FlowControls
from agents_stream.files.entries import FileRow
from tests.engine.test_random_graphs import CHILD, RandomFlow, ordered
from tests.support.gates import until
from tests.support.servers import answer, call, calls, refusal

KEYED = """
input: {id: id}
conversation: {key: "{{ $vars.start.output.t }}", state: {paid: 0}}
nodes:
  pay:
    type: http
    method: POST
    url: "${API}/{{ $vars.start.output.id }}"
    remember: {paid: "{{ $conversation.state.paid + 1 }}"}
    next: hold
  hold: {type: wait, when: $event.thanks}
"""


def assert_cancelled(result):
    assert (result.status, result.error.code) == ("blocked", "cancelled")


async def waiting(client, count=1):
    async def is_so():
        return (await client.ledger()).waiting == count

    await until(is_so)


@pytest.mark.parametrize("is_paused", [False, True])
async def test_a_run_ends_wherever_it_is(local, flow_file, model, api, hold, is_paused):
    """All at once: in a model's call, an outage, a retry's delay, each wait, a loop and a child."""
    model.script = lambda _: hold(answer("late"))
    api.script = lambda request: refusal(429 if "busy" in request.path else 400, "no")
    child = "nodes: {ask: {type: escalation, args: {question: Child}}}"
    flow_file(child, "child.yaml", flow="child")
    client = await local(
        """
        nodes:
          fork: {type: script, code: return 1, next: [think, busy, flaky, nap, ask, each, call]}
          think: {type: agent, prompt: go, on_error: join, next: join}
          busy: {type: http, method: POST, url: "${API}/busy", next: join}
          flaky: {type: http, url: "${API}/bad", retry: {attempts: 9, delay: 1m}, next: join}
          nap: {type: delay, for: 1d, next: join}
          ask: {type: escalation, args: {question: Own}, next: join}
          each:
            type: for_each
            items: [1, 2, 3, 4, 5]
            parallel: 2
            nodes: {item: {type: agent, prompt: item}}
            next: join
          call: {type: flow, path: child.yaml, next: join}
          join: {type: merge, on_error: mend}
          mend: {type: http, url: "${API}/mend"}
        """
    )
    handle = await client.start({})
    await until(lambda: len(model.calls) == 3 and len({each.path for each in api.seen}) == 2)
    await until(lambda: has_escalations(client, 2))
    if is_paused:
        await client.pause()
    assert (await handle.cancel(by="ops", reason="wrong customer")).runs == 1
    assert_cancelled(result := await handle.result(2))
    assert result.error.message.startswith("Cancelled by ops at ")
    assert (len(model.calls), "/mend" in {each.path for each in api.seen}) == (3, False)
    assert [each.status for each in await client.escalations(closed_too=True)] == ["cancelled"] * 2
    ledger = await client.ledger()
    assert (ledger.received, ledger.blocked, ledger.waiting, ledger.running) == (1, 1, 0, 0)
    assert not any(node.waits or node.lag for node in ledger.nodes.values())
    assert [each.status for each in (await handle.history()).children.values()] == ["blocked"]


async def has_escalations(client, count):
    return len(await client.escalations()) == count


async def test_a_function_that_swallows_the_cancel_is_not_retried(local, write, tmp_path):
    write(
        "stubborn.py",
        """
        import asyncio, pathlib

        async def fetch():
            try:
                pathlib.Path(__file__).with_name("begun").touch()
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                raise RuntimeError("interrupted") from None
        """,
    )
    keys = "type: python, function: 'stubborn:fetch', read_only: true"
    client = await local(f"nodes: {{a: {{{keys}, retry: {{attempts: 2, delay: 1m}}}}}}")
    handle = await client.start({})
    await until((tmp_path / "begun").exists)
    await handle.cancel()
    assert_cancelled(await handle.result(5))


async def test_a_call_with_effects_finishes_and_no_other_begins(local, model, api, hold):
    model.reply_with(calls(call("pay", {}), call("look", {})), calls(call("pay", {})))
    api.script = lambda request: hold({"receipt": 7})
    client = await local(
        """
        nodes:
          act:
            type: agent
            prompt: go
            tools:
              pay: {type: http, method: POST, url: "${API}/pay"}
              look: {type: http, url: "${API}/look"}
        """
    )
    handle = await client.start({})
    await until(lambda: api.in_flight == 2)
    await handle.cancel()
    with pytest.raises(TimeoutError):
        await handle.result(1.2)
    hold.release()
    assert_cancelled(result := await handle.result(5))
    spans = {span.name: span for span in (await handle.history()).steps[-1].spans}
    assert spans["execute_tool pay"].attributes["gen_ai.tool.call.result"] == {"receipt": 7}
    assert (len(model.calls), len(api.seen), result.usage.model_calls) == (1, 2, 1)


async def test_a_call_that_only_reads_is_not_waited_for(local, api, hold):
    api.script = lambda _: hold({})
    client = await local('nodes: {look: {type: http, url: "${API}"}}')
    handle = await client.start({})
    await until(lambda: api.in_flight)
    await handle.cancel()
    assert_cancelled(await handle.result(2))


async def test_what_was_paid_stays_remembered(local, api, hold):
    api.script = lambda _: hold({})
    client = await local(KEYED)
    handle = await client.start({"id": 1, "t": "T"})
    await until(lambda: api.in_flight)
    await client.cancel(key="T")
    hold.release()
    assert_cancelled(await handle.result(5))
    assert (await client.conversation("T")).state == {"paid": 1}


@pytest.mark.parametrize("runtime", ["local", "on_kafka"])
async def test_a_key_loses_its_run_and_its_queue_and_then_goes_on(local, on_kafka, api, runtime):
    client = await {"local": local, "on_kafka": on_kafka}[runtime](KEYED)
    doomed = [await client.start({"id": n, "t": "T"}) for n in range(4)]
    other = await client.start({"id": 10, "t": "U"})
    await waiting(client, 2)
    await client.pause()
    doomed.append(await client.start({"id": 4, "t": "T", "thanks": True}))  # `start` holds it

    assert (await doomed[2].cancel()).runs == 1
    assert_cancelled(await doomed[2].result(10))
    assert (await client.cancel(key="T", dry_run=True)).runs == 4
    await client.cancel(key="T")
    later = [await client.start({"id": n, "t": "T", "thanks": n == 6}) for n in (5, 6)]
    for handle in doomed:
        assert_cancelled(await handle.result(10))

    await client.resume()
    assert (await later[0].result(10)).event_ids == [5, 6]
    assert sorted(each.path for each in api.seen) == ["/0", "/10", "/5"]
    assert (await other.history()).status == "waiting"
    ledger = await client.ledger()
    assert (ledger.received, ledger.blocked, ledger.delivered, ledger.queued) == (7, 5, 1, 0)


async def test_without_a_conversation_the_key_is_the_records(local, model, hold):
    model.script = lambda _: hold(answer("fine"))
    client = await local("input: {fields: {n: integer}}\nnodes: {a: {type: agent, prompt: go}}")
    kept, running = await client.start({"n": 1}, key="b"), await client.start({"n": 1}, key="a")
    await until(lambda: len(model.calls) == 2)
    await client.pause("start")
    invalid = await client.start({"n": "one"}, key="a")
    assert (await client.cancel(key="a")).runs == 2
    hold.release()
    for handle in (running, invalid):
        assert_cancelled(await handle.result(5))
    assert (await kept.result(5)).status == "succeeded"
    assert [letter async for letter in client.dead_letters()] == []


async def test_a_retry_after_a_cancel_of_all_runs(local, api):
    api.reply_with(refusal(400, "no"), {"ok": True})
    client = await local('nodes: {a: {type: http, url: "${API}"}}')
    assert (await client.run({}, key="a")).status == "failed"
    assert (await client.cancel(all=True)).runs == 0
    (retry,) = await client.retry(*[letter async for letter in client.dead_letters()])
    assert (await retry.result(5)).status == "succeeded"


async def test_a_bad_cancel_changes_nothing(local):
    client = await local("nodes: {a: {type: script, code: return 1}}")
    ended = await client.run({}, key="done")
    for given, said in [
        ({"run": ended.run_id}, "has ended already, as succeeded"),
        ({"run": "0" * 32}, "no unfinished run with the run ID"),
        ({"run": "abc"}, "'abc' is not a run ID"),
        ({"batch": "1" * 32}, "no unfinished run with the batch ID"),
        ({"key": "done"}, "no unfinished run with the key 'done'"),
        ({"key": " "}, "must be text or a whole number"),
        ({"key": "a", "all": True}, "just one of"),
        ({}, "just one of"),
    ]:
        with pytest.raises(ControlError, match=said):
            await client.cancel(**given)
    assert await client.controls() == []


def test_an_event_in_a_recreated_topic_comes_after_an_old_cancel():
    controls = FlowControls()
    for number, end in ((3, 10), (8, 20)):
        at = f"2026-01-0{number}T00:00:00Z"
        controls.apply(
            number, Cancel(id="c", by="ops", at=at, labels=["all"], ends={"t": {0: end}})
        )
    assert [controls.cancel_before("t", 0, offset, 0) for offset in (9, 10, 19, 20)] == [0, 3, 3, 8]
    assert controls.cancel_before("t", 1, 0, 0) == controls.cancel_before("t", 0, 0, 2e9) == 8


@pytest.mark.parametrize("seeds", [range(100, 115), range(115, 130)], ids=str)
async def test_whatever_the_graph_and_the_moment_a_run_ends_once(bench, flow_file, model, seeds):
    flow_file(CHILD, "child.yaml", flow="child")
    cancelled = 0
    for seed in seeds:
        dice, nodes = random.Random(seed), {}
        first = RandomFlow(dice).chain(nodes, 3, None)
        flow = await bench(f"nodes: {json.dumps(ordered(nodes, first))}", seed=seed)
        runtime = flow.runtime
        runs = [await flow.enqueue({"seed": dice.randrange(1000)}) for _ in range(4)]
        for _ in range(dice.randrange(80)):
            if not flow.pending:
                await flow.queue_timeouts(7200)
            if flow.pending:
                await runtime.deliver(runtime.take_pending())
        unfinished, asked = set(runs) - {r.run_id for r in flow.results}, len(model.calls)
        control = Cancel(id="c", by="ops", at="2026-01-01T00:00:00Z", labels=["all"], ends={})
        await runtime.give(flow.flow.name, control)
        async with asyncio.timeout(10):
            while runtime.fire_due_timers() or flow.pending:
                await runtime.drain()
        assert sorted(result.run_id for result in flow.results) == sorted(runs), f"seed {seed}"
        codes = {r.error and r.error.code for r in flow.results if r.run_id in unfinished}
        assert codes <= {"cancelled"}, f"seed {seed}"
        assert not any(flow.states.values()), f"seed {seed}"
        assert (flow.escalations, len(model.calls)) == ([], asked), f"seed {seed}"
        cancelled += len(unfinished)
    assert cancelled > 15


async def test_a_burst_with_a_cancelled_row_does_not_act_on_it(local):
    client = await local(
        """
        input: {id: id}
        conversation: {key: "{{ $vars.start.output.t }}", debounce: 0.2s}
        nodes: {nap: {type: delay, for: 1d}}
        """
    )
    await client.send_rows([FileRow(1, 1, b'{"id": "row", "t": "T"}')], "b" * 32)
    live = await client.start({"id": "live", "t": "T"})
    await waiting(client)
    assert (await client.cancel(batch="b" * 32)).runs == 1
    assert_cancelled(result := await live.result(5))
    assert result.event_ids == ["row", "live"]
