"""`growth_v1/` is what a `grow` leaves when it is cut off at once. That file never changes.

It is put on top of the topics of release 0086bec.
"""

import asyncio
from pathlib import Path

import pytest
from confluent_kafka.admin import NewPartitions
from structlog.testing import capture_logs

from agents_stream import Client, SetupError, load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve
from tests.formats.stored_topics import assert_open_whole, read_records, restore_topics
from tests.support.gates import until
from tests.support.servers import answer

OLD = Path(__file__).with_name("v1")
STORED = read_records(Path(__file__).with_name("growth_v1"))


def test_the_record_opens_whole_and_fits_its_published_schema():
    assert_open_whole([record["value"] for record in STORED], "meta")


async def test_it_is_finished_and_so_are_the_old_releases_runs(kafka, model, api, write, name):
    needed = [r for r in read_records(OLD) if not r["topic"].endswith(".traces")]
    restore_topics(kafka, needed + STORED, name)
    first = f"{name}.node.payer"  # as if only one topic had got its partitions
    kafka.admin.create_partitions([NewPartitions(first, 3)])[first].result()
    model.script = lambda request: answer(request.prompt)
    text = (OLD / "flow.yaml").read_text().replace("name: stored", f"name: {name}")
    flow = load_flow(write("flow.yaml", text), {"MODEL_URL": model.url, "API": api.url})
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        Client(flow, cluster) as client,
    ):
        with pytest.raises(SetupError, match="is being grown to 3 partitions"):
            async with serve(cluster, flow):
                pass
        assert (await client.grow(3)).is_resumed
        checkpoints = [r for r in kafka.records(f"{name}.state.payer") if r["kind"] == "checkpoint"]
        assert {each["partition"]: each["v"] for each in checkpoints} == {0: 2, 1: 2, 2: 2}

        with capture_logs() as logs:
            async with serve(cluster, flow):
                (asked,) = await client.escalations()
                await client.decide(asked, "approve")
                await client.retry(*[e async for e in client.dead_letters(causes=["tool_error"])])
                kafka.produce(f"{name}.input", [{"id": "done", "text": "a duplicate"}])
                results = await asyncio.to_thread(kafka.wait_for, f"{name}.results", 8)

                async def has_counted_it():
                    return (await client.ledger()).duplicates == 1

                await until(has_counted_it)
    assert {r["event_id"]: r["output"] for r in results if r["status"] == "succeeded"} == {
        "done": "done",
        "failed": {"ok": True},
        "packed": 50_000,
        "saved": {"content": "pay"},
        "waits": [{"content": "nothing"}, {"content": "Write to a@example.com"}],
    }
    assert all(request.tool_results for request in model.calls)  # its saved call was kept
    warnings = {each["event"] for each in logs if each["log_level"] == "warning"}
    assert "topics exist, so `partitions` has no effect" in warnings
    assert not any("reset" in each for each in warnings)
