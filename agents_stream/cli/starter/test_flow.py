"""Tests of the flow. They need no broker, no model and no key. Run them with `pytest`."""

import asyncio
from pathlib import Path

from agents_stream.testing import FlowTester, ScriptedModel

FLOW = Path(__file__).with_name("flow.yaml")


async def run(event, model):
    async with FlowTester(FLOW, model=model) as tester:
        return await tester.run(event)


def test_an_urgent_ticket_goes_to_the_urgent_queue():
    model = ScriptedModel(classify={"category": "card", "urgent": True})

    result = asyncio.run(run({"ticket_id": "T-1", "text": "My card was stolen."}, model))

    assert result.output == {"category": "card", "queue": "card-urgent"}
    assert model.calls[0].prompt == "My card was stolen."


def test_a_ticket_without_text_fails_before_the_model_is_called():
    model = ScriptedModel()

    result = asyncio.run(run({"ticket_id": "T-2"}, model))

    assert (result.status, result.error.code) == ("failed", "invalid_input")
    assert model.calls == []
