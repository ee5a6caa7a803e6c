"""Tests of the desk flow, with no broker or model. Run them with `pytest`."""

import asyncio
import uuid
from pathlib import Path

from agents_stream.testing import FlowTester, ScriptedModel

FLOW = Path(__file__).parent / "flow.yaml"


def classify(call):
    return {"intent": "refund" if "refund" in call.prompt else "other"}


def desk(model=None):
    return FlowTester(FLOW, model=model or ScriptedModel(classify), environment={})


def message(text, author="customer"):
    data = {"id": uuid.uuid4().hex, "ticket": "T-17", "author": author, "text": text}
    return {"type": "message.created", "data": data}


async def write(tester, *texts):
    """The customer writes, and is then quiet for long enough to end the burst."""
    await tester.upstream(*map(message, texts))
    await tester.advance("5s")


def replies(tester):
    return [each["text"] for each in tester.published["helpdesk.replies"]]


def test_a_burst_gets_one_reply_and_the_next_message_has_it_as_history():
    async def scenario():
        model = ScriptedModel(classify)
        async with desk(model) as tester:
            await write(tester, "Hello.", "My kettle leaks.")
            assert len(replies(tester)) == 1

            await write(tester, "It is the blue one.")

        assert model.calls[1].history[0] == "Hello. My kettle leaks."

    asyncio.run(scenario())


def test_the_desks_other_events_and_a_repeated_message_start_no_run():
    async def scenario():
        async with desk() as tester:
            tagged = {"type": "ticket.tagged", "data": {"ticket": "T-17", "tag": "kitchen"}}
            repeated = message("Hello.")
            await tester.upstream(tagged, message("On it.", author="agent"), repeated, repeated)
            await tester.advance("5s")
            ledger = await tester.client.ledger()
        assert (ledger.skipped, ledger.duplicates, ledger.received) == (2, 1, 1)

    asyncio.run(scenario())


def test_a_lead_is_asked_before_a_refund_and_it_is_never_paid_twice():
    async def scenario():
        async with desk() as tester:
            await write(tester, "I want a refund.")
            (asked,) = tester.escalations
            assert tester.published["payments.refunds"] == []

            await tester.decide(asked, "approve")
            await write(tester, "Where is my refund?")

            assert tester.escalations == []
            assert (await tester.conversation("T-17")).state == {"refunded": True}
        assert tester.published["payments.refunds"] == [{"ticket": "T-17"}]
        assert replies(tester) == [
            "Your refund is on its way.",
            "This ticket has been refunded already.",
        ]

    asyncio.run(scenario())


def test_the_question_is_dropped_if_the_customer_writes_again():
    async def scenario():
        async with desk() as tester:
            await write(tester, "My parcel is lost. I want a refund.")
            (asked,) = tester.escalations

            await write(tester, "It has just arrived.")

            assert (await tester.client.escalation(asked.id)).status == "cancelled"
        assert tester.results[0].error.code == "superseded"
        assert tester.published["payments.refunds"] == []

    asyncio.run(scenario())


def test_two_days_of_silence_get_a_nudge_and_a_thanks_gets_none():
    async def scenario():
        async with desk() as tester:
            await write(tester, "When does the shop open?")
            await tester.advance("47h")
            assert len(replies(tester)) == 1
            await tester.advance("1h")
            assert replies(tester)[1] == "Is this solved, or can we do more?"

            await write(tester, "And on Sundays?")
            await write(tester, "Thanks!")
            await tester.advance("3d")

        assert [result.output["nudged"] for result in tester.results] == [True, False]

    asyncio.run(scenario())
