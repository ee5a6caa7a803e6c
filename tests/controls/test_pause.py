import asyncio
import time

import pytest

from agents_stream import ControlError
from agents_stream.engine import engine
from tests.support.gates import until
from tests.support.servers import Status, answer, call, calls, refusal

AGENT = """
nodes:
  act:
    type: agent
    prompt: go
    timeout: 1s
    tools: {pay: {type: http, method: POST, url: "${API}/pay"}}
"""
QUIET_SECONDS = 0.3


def pay_then_answer(request):
    return answer("paid") if request.tool_results else calls(call("pay", {}))


async def test_a_step_under_way_begins_no_call_and_goes_on_afterwards(local, model, api, hold):
    model.script = lambda request: hold(pay_then_answer(request))
    client = await local(AGENT)
    handle = await client.start({})
    await until(lambda: model.calls)
    paused = await client.pause(by="ops", reason="bad prompt")
    hold.release()
    await asyncio.sleep(1.5)  # past the node's timeout, which must not run meanwhile
    assert (len(model.calls), api.seen) == (1, [])
    ledger = await client.ledger()
    assert ledger.pauses == [paused.control]
    assert ledger.nodes["act"].paused.startswith("Paused by ops at ")
    assert ledger.nodes["act"].paused.endswith("UTC: bad prompt.")

    await client.resume()
    assert (await handle.result(10)).output["content"] == "paid"
    assert (len(model.calls), len(api.seen), (await client.ledger()).pauses) == (2, 1, [])


async def test_calls_that_queue_for_a_model_stay_back_and_free_it_for_others(local, model, hold):
    model.script = lambda request: hold(answer("fine"))
    client = await local(
        """
        nodes:
          route: {type: switch, cases: [{when: $vars.start.output.other, next: other}], default: one}
          one: {type: agent, prompt: one}
          other: {type: agent, prompt: other}
        """,
        max_in_flight=1,
    )
    held = [await client.start({"other": False}) for _ in range(4)]
    await until(lambda: model.calls)
    await client.pause("one")
    hold.release()
    assert (await client.run({"other": True}, timeout=10)).status == "succeeded"
    assert [each.prompt for each in model.calls] == ["one", "other"]
    await client.resume("one")
    assert [(await each.result(10)).status for each in held] == ["succeeded"] * 4


@pytest.mark.parametrize("server", ["model", "api"])
async def test_a_call_is_not_repeated_during_a_pause(local, model, api, server):
    down = model if server == "model" else api
    model.script = pay_then_answer
    working = down.script
    down.script = lambda _: refusal(429, "slow down", retry_after=0.1)
    client = await local(AGENT)
    handle = await client.start({})
    await until(lambda: len(down.seen) > 1)
    await client.pause()
    await asyncio.sleep(0.1)
    before = len(down.seen)
    await asyncio.sleep(2 * QUIET_SECONDS)
    assert len(down.seen) == before
    down.script = working
    await client.resume()
    assert (await handle.result(20)).status == "succeeded"


async def test_a_node_with_on_error_waits_too(local, api):
    api.script = lambda _: Status(503, "down")
    client = await local(
        """
        nodes:
          ask: {type: http, url: "${API}", on_error: other}
          other: {type: script, code: return 1}
        """
    )
    await client.pause("ask")
    handle = await client.start({})
    await asyncio.sleep(QUIET_SECONDS)
    assert api.seen == []
    await client.resume()
    assert (await handle.result(10)).output == 1


async def test_child_runs_are_held_and_do_not_time_out(local, flow_file, model, hold, monkeypatch):
    monkeypatch.setattr(engine, "LEAST_EXTENSION_SECONDS", 0.2)
    model.script = lambda _: hold(answer("fine"))
    two = "nodes: {a: {type: agent, prompt: a, next: b}, b: {type: agent, prompt: b}}"
    flow_file(two, "child.yaml", flow="child")
    client = await local("nodes: {ask: {type: flow, path: child.yaml, timeout: 1s}}")
    handle, began = await client.start({}), time.monotonic()
    await until(lambda: model.calls)
    await client.pause()
    hold.release()
    await asyncio.sleep(began + 1.5 - time.monotonic())
    assert len(model.calls) == 1
    await client.resume()
    assert (await handle.result(10)).status == "succeeded"


async def test_pauses_add_up_and_each_is_recorded(local):
    client = await local(
        "nodes: {a: {type: script, code: return 1, next: b}, b: {type: delay, for: 1ms}}"
    )

    async def paused():
        return [pause.node for pause in (await client.ledger()).pauses]

    assert (await client.resume()).control is None
    for node in ("a", "b", None):
        assert (await client.pause(node)).control.node == node
    assert (await client.pause("a")).control is None
    assert set(await paused()) == {"a", "b", None}
    with pytest.raises(ControlError, match="one node can't be resumed"):
        await client.resume("a")
    await client.resume(by="  two\nlines ")
    assert await paused() == []
    given = await client.controls()
    assert [each.kind for each in given] == ["pause"] * 3 + ["resume"]
    assert ("@" in given[0].by, given[-1].by) == (True, "two lines")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"node": "atc"}, "no node 'atc'. Did you mean 'act'?"),
        ({"node": ""}, "no node ''"),
        ({"node": "decisions"}, "`decisions` can't be paused"),
        ({"reason": "x" * 501}, "`reason` must be text of up to 500"),
    ],
)
async def test_a_bad_pause_changes_nothing(local, given, said):
    client = await local(AGENT)
    with pytest.raises(ControlError, match=said):
        await client.pause(**given)
    assert await client.controls() == []
