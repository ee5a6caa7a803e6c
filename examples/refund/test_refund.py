"""Tests of the refund flow, with no broker, model, shop or database. Run them with `pytest`."""

import asyncio
from datetime import timedelta
from pathlib import Path

from agents_stream.testing import FlowTester, ScriptedModel, tool_call

FOLDER = Path(__file__).parent
REQUEST = {"order_id": "A-1", "text": "The kettle leaks."}


def refunds(total):
    model = ScriptedModel(
        claim=[
            tool_call("return_policy", category="kitchen"),
            {"covered": True, "reason": "It is faulty."},
        ],
        fraud_check={"suspicious": False},
    )
    return FlowTester(
        FOLDER / "flow.yaml",
        agents=[FOLDER / "fraud_check.yaml"],
        environment={"LLM_MODEL": "any"},
        model=model,
        tools={
            "getOrder": {"total": total, "earlier_refunds": 0},
            "return_policy": "Faulty goods can be returned.",
            "createRefund": lambda order_id, amount: {"amount": amount},
            "record": {"rows_affected": 1},
        },
    )


def paid(tester):
    return [call.args["amount"] for call in tester.tool_calls if call.name == "createRefund"]


def test_a_small_refund_is_paid_at_once():
    async def scenario():
        async with refunds(total=40) as tester:
            result = await tester.run(REQUEST)
        assert result.output == {"refunded": 40, "reason": "It is faulty."}
        assert paid(tester) == [40]

    asyncio.run(scenario())


def test_a_team_lead_sets_the_amount_of_a_large_refund():
    async def scenario():
        async with refunds(total=400) as tester:
            handle = await tester.start(REQUEST)
            (asked,) = tester.escalations
            assert (asked.assignee, paid(tester)) == ("team-leads", [])

            await tester.decide(asked, "approve", {"amount": 250})

            assert (await handle.result()).output["refunded"] == 250
            assert paid(tester) == [250]

    asyncio.run(scenario())


def test_nothing_is_paid_if_nobody_decides_within_two_days():
    async def scenario():
        async with refunds(total=400) as tester:
            handle = await tester.start(REQUEST)
            await tester.advance("47h")
            assert len(tester.escalations) == 1

            await tester.advance("1h")

            assert tester.escalations == []
            result = await handle.result()
        assert (result.status, paid(tester)) == ("blocked", [])
        assert result.finished_at - result.started_at >= timedelta(days=2)

    asyncio.run(scenario())
