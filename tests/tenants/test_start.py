"""A `pii` guardrail's look-ahead at `start` is slow, so it waits for its tenant's turn."""

import asyncio

import pytest

from agents_stream import Client
from agents_stream.core.errors import RunError
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.runtime.start_handler import StartHandler
from tests.support.tenants import INPUT, events

KEYED = 'conversation: {key: "{{ $vars.start.output.id }}"}\n'
MASKED = """
nodes:
  reply:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    guardrails: [{check: pii, entities: [EMAIL], stage: pre, action: mask}]
"""


@pytest.mark.parametrize("keyed", ["", KEYED], ids=["alone", "in a conversation"])
async def test_a_slow_check_holds_up_no_other_tenant(flow_file, monkeypatch, keyed):
    learn, unstuck = Lookahead.learn, asyncio.Event()

    async def stuck_for_busy(self, step, value):
        if isinstance(value, dict) and value.get("account") == "busy":
            await unstuck.wait()
        await learn(self, step, value)

    monkeypatch.setattr(Lookahead, "learn", stuck_for_busy)
    monkeypatch.setattr(StartHandler, "tenant_capacity", 2)
    async with Client.local(flow_file(INPUT + keyed + MASKED)) as client:
        busy = [await client.start(event) for event in events("busy", 10, text="Hi")]
        result = await client.run(*events("quiet", 1, text="Hi"), timeout=30)
        ledger = await client.ledger()
        assert (result.status, ledger.running, ledger.nodes["start"].queued) == ("succeeded", 10, 8)
        await client.cancel(all=True, tenant="busy")
        assert {(await handle.result(30)).error.code for handle in busy[2:]} == {"cancelled"}
        unstuck.set()
        assert {(await handle.result(30)).error.code for handle in busy[:2]} == {"cancelled"}


@pytest.mark.parametrize("keyed", ["", KEYED], ids=["alone", "in a conversation"])
async def test_its_matches_are_noted_and_its_failure_can_be_retried(bench, monkeypatch, keyed):
    async def broken(*_):
        raise RunError("guardrail_error", "The pii check failed.")

    flow = await bench(INPUT + keyed + MASKED)
    with monkeypatch.context() as patch:
        patch.setattr(Lookahead, "learn", broken)
        failed = await flow.run(*events("a", 1, text="I am ann@example.com"))
    assert (failed.error.code, failed.error.node) == ("guardrail_error", "start")
    entered = []
    enter = flow.engine.current.router.enter
    monkeypatch.setattr(
        flow.engine.current.router, "enter", lambda c: entered.append(c) or enter(c)
    )
    (retry,) = await flow.client.retry(*flow.dead_letters)
    assert (await retry.result()).status == "succeeded"
    assert [context.matched for context in entered] == [{"ann@example.com": "EMAIL"}]
    (figures,) = await flow.client.tenants()
    assert (figures.received, figures.failed, figures.succeeded, figures.queued) == (2, 1, 1, 0)
