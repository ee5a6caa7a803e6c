"""A conversation on both runtimes, and through a client that has only the flow's outline."""

import asyncio
from pathlib import Path

import pytest

from agents_stream import Client, load_flow, load_outline
from tests.support.conversations import event

FLOW = Path(__file__).with_name("conversation.yaml")


@pytest.mark.parametrize("runtime", ["local", "kafka", "outline"])
async def test_a_client_keeps_order_and_follows_receipts(cli, kafka, name, runtime):
    flow = (load_outline if runtime == "outline" else load_flow)(FLOW, {"NAME": name})
    if runtime != "local":
        cli.start("worker", FLOW, NAME=name).ready()
    new_client = Client.local(flow) if runtime == "local" else Client(flow, kafka.bootstrap)
    async with new_client as client, asyncio.timeout(120):
        # Their records' keys differ, so only the conversation's key puts them on one partition.
        handles = [await client.start(event(n), key=str(n)) for n in range(12)]
        while not ((shown := await client.conversation("T")) and shown.waiting_at):
            await asyncio.sleep(0.1)
        handles.append(await client.start(event(12, thanks=True)))
        results = [await handle.result() for handle in handles]
        assert results == [results[0]] * 13
        assert (results[0].event_ids, results[0].run_id) == (list(range(13)), handles[11].run_id)
        assert await client.handle(handles[0].run_id).result() == results[0]
        assert (await client.conversation("T")).state == {"done": True}
        ledger = await client.ledger()
        assert (ledger.received, ledger.merged, ledger.delivered, ledger.queued) == (1, 11, 1, 0)
    if runtime != "local":
        assert len({each.partition() for each in kafka.messages(f"{flow.name}.input")}) == 1
