"""`tenants_v1/` is what a killed worker left of a flow with tenants. Those files never change."""

import pytest

from agents_stream import Client, load_flow
from agents_stream.rollouts.open_runs import open_runs
from agents_stream.runtime.kafka.runtime import open_kafka
from agents_stream.runtime.kafka.worker.worker import serve
from tests.formats.make_tenants_v1 import FLOW, FOLDER, event
from tests.formats.stored_topics import assert_open_whole, read_records, restore_topics
from tests.support.gates import until

STORED = read_records(FOLDER)
KINDS = {
    "results": "result",
    "traces": "trace",
    "memory": "example",
    "node.reply": "node_message",
    "state.reply": "state",
    "state.conversation-keys": "conversation_state",
}


@pytest.mark.parametrize("topic", KINDS)
def test_every_record_opens_whole_and_fits_its_published_schema(topic):
    values = [r["value"] for r in STORED if r["topic"] == f"stored.{topic}" and r["value"]]
    assert_open_whole(values, KINDS[topic])


async def test_its_queues_conversations_and_figures_go_on_after_a_grow(kafka, model, write, name):
    restore_topics(kafka, STORED, name)
    text = FLOW.read_text().replace("name: stored", f"name: {name}")
    flow = load_flow(write("flow.yaml", text), {"MODEL_URL": model.url})
    async with open_kafka(kafka.bootstrap) as runtime, Client(flow, runtime.cluster) as client:
        a, _ = await client.tenants()
        assert (a.queued, a.queued_steps > 0) == (1, True)
        await client.grow(3)
        assert (await client.ledger()).nodes["reply"].queued == a.queued_steps
        # What `check --live` and a deploy go by.
        assert (await open_runs(runtime.cluster, name)).total() == 15

        async def all_ended():
            return sum(each.succeeded for each in await client.tenants()) == 18

        async with serve(runtime.cluster, flow):
            await until(all_ended)
            assert (await client.run(event("b", "t0"), timeout=60)).error.code == "duplicate"
        figures = [(t.received, t.queued, t.queued_steps) for t in await client.tenants()]
    assert figures == [(16, 0, 0), (3, 0, 0)]
    results = [r for r in kafka.records(f"{name}.results") if r["status"] == "succeeded"]
    assert sorted((r["tenant"], r["event_id"], r["output"]) for r in results) == sorted(
        [("a", f"t{n}-1", 1) for n in range(15)]
        + [("a", "t14-2", 2), ("b", "t0-1", 1), ("b", "t0-2", 2)]
    )
