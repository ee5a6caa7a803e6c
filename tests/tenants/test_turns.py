"""Tenants take turns. Fairness is counted in calls, and not in seconds."""

import asyncio
from collections import Counter

import pytest

from agents_stream import Client
from agents_stream.core.tenants import current_tenant
from agents_stream.models.limiter import Limiter
from agents_stream.runtime.tenant_queues import TenantQueues
from tests.support.gates import until
from tests.support.tenants import INPUT, REPLY, events, hold, served

SHAPES = {
    "one agent": REPLY,
    "loop": f"""
nodes:
  each:
    type: for_each
    items: [1, 2, 3]
    {REPLY}""",
    "fork": """
nodes:
  split: {type: script, code: return 1, next: [one, two]}
  one: {type: agent, prompt: "{{ $metadata.tenant }}", next: join}
  two: {type: agent, prompt: "{{ $metadata.tenant }}", next: join}
  join: {type: merge}
""",
    "child": "nodes: {call: {type: flow, path: child.yaml}}",
}


async def start(client, batch, **options):
    return [await client.start(event, **options) for event in batch]


async def finish(handles):
    return [await handle.result(60) for handle in handles]


async def at_rest(client):
    """Wait until each record has been handled, or is a step that waits for the model."""
    runtime = client._open.runtime
    await until(
        lambda: not runtime.pending and all(".node." in r.topic for r in runtime.running.values())
    )
    await asyncio.sleep(0.1)
    return sum(node.store.queues.length for node in runtime.nodes.values())


@pytest.mark.parametrize("shape", SHAPES)
async def test_an_event_behind_a_burst_is_served_at_once(flow_file, model, name, shape):
    flow_file(REPLY, file="child.yaml", flow=f"{name}_child", max_in_flight=1)
    gate = hold(model)
    async with Client.local(flow_file(INPUT + SHAPES[shape], max_in_flight=1)) as client:
        handles = await start(client, events("busy", 25) + events("quiet", 1))
        await until(lambda: at_rest(client))
        gate.set()
        results = await finish(handles)
        busy, quiet = await client.tenants()
    calls = served(model)
    each = len(calls) // 26
    assert calls[: 2 * each + 1].count("quiet") == each
    assert [r.tenant for r in results if r.status == "succeeded"] == ["busy"] * 25 + ["quiet"]
    assert (busy.succeeded, busy.usage.model_calls, busy.queued_steps) == (25, 25 * each, 0)
    assert (quiet.received, quiet.usage.model_calls) == (1, each)


async def test_bursts_share_the_model_evenly_and_a_lone_one_fills_it(flow_file, model):
    gate = hold(model)
    async with Client.local(flow_file(INPUT + REPLY, max_in_flight=4)) as client:
        handles = await start(client, events("a", 40))
        await until(lambda: model.in_flight == 4)
        handles += await start(client, events("b", 40) + events("c", 40))
        await at_rest(client)
        ledger, tenants = await client.ledger(), await client.tenants()
        gate.set()
        await finish(handles)
    assert [each.queued_steps for each in tenants] == [28, 34, 37]
    assert (ledger.running, ledger.nodes["reply"].queued, ledger.nodes["reply"].lag) == (
        120,
        99,
        120,
    )
    assert min(Counter(served(model)[:64])[tenant] for tenant in "abc") >= 16


@pytest.mark.parametrize("shared", [{}, {"quota": "team"}], ids=["own", "quota"])
async def test_a_rate_limit_serves_tenants_in_turn(flow_file, model, shared):
    async with Client.local(flow_file(INPUT + REPLY, requests_per_minute=600, **shared)) as client:
        await start(client, events("busy", 50))
        await until(lambda: model.calls)
        before = len(model.calls)
        await client.run(*events("quiet", 1), timeout=30)
    assert served(model).index("quiet") <= before + 10


async def test_a_tenants_live_event_does_not_wait_for_its_own_batch(flow_file, model):
    gate = hold(model)
    body = INPUT + REPLY.replace("$metadata.tenant", "$metadata.event_id")
    async with Client.local(flow_file(body, max_in_flight=1)) as client:
        await start(client, events("a", 40), live=False)
        live = await client.start({"id": "live", "account": "a"})
        await until(lambda: at_rest(client))
        gate.set()
        await live.result(30)
    assert served(model).index("live") <= 9  # Kafka also puts it ahead of the rows under way


async def test_runs_that_wait_hold_no_place(flow_file, model):
    body = """
nodes:
  reply: {type: agent, prompt: "{{ $metadata.tenant }}", next: ask}
  ask: {type: escalation, args: {question: "Go?"}}
"""
    async with Client.local(flow_file(INPUT + body, max_in_flight=1)) as client:
        await start(client, events("a", 50))

        async def all_waiting():
            return (await client.ledger()).waiting == 50

        await until(all_waiting)
        assert {each.tenant for each in await client.escalations()} == {"a"}


async def test_a_tenant_that_has_not_been_served_goes_before_those_that_have():
    limiter, order = Limiter(1), []

    async def call(tenant):
        current_tenant.set(tenant)
        await limiter.enter()
        order.append(tenant)
        if len(order) == 4:
            calls.append(asyncio.create_task(call("n")))
        await asyncio.sleep(0)
        limiter.leave()

    calls = [asyncio.create_task(call(tenant)) for tenant in "aaaabbbccc"]
    await asyncio.gather(*calls)
    assert "".join(order) == "aabcnabcabc"


def test_many_tenants_fill_a_task_only_so_far_and_then_go_round():
    queues, order = TenantQueues(), []
    queues.capacity = 1
    for lane in "abcdef":
        for number in range(2):
            queues.apply(f"queued/{lane}/{number}/run", lane.encode())

    def release():
        while found := queues.next_in_turn():
            order.append(lane := found[1].decode())
            queues.apply(found[0], None)
            queues.note_released(lane)

    release()
    assert order == list("abcd")
    for lane in order:
        with queues.running(lane, was_released=True):
            pass
        release()
    assert ("".join(order), queues.length) == ("abcdefabcdef", 0)
