"""A burst on real Kafka: longer than a task reads ahead, on one partition, and through a restore."""

import asyncio
import time

from agents_stream import BrokerError, Outline, load_flow
from agents_stream.runtime.kafka.oldest import OldestRecords
from agents_stream.runtime.kafka.worker.backlog import READ_AHEAD
from tests.support.gates import until
from tests.support.servers import after, answer
from tests.support.tenants import INPUT, REPLY, events, hold, on_kafka, served

BURST = READ_AHEAD + 200


async def test_an_event_gets_past_a_burst_and_none_is_lost(cli, kafka, flow_file, model, name):
    path, gate = flow_file(INPUT + REPLY, max_in_flight=64), hold(model)
    async with on_kafka(load_flow(path), kafka) as client:
        (consumer,), runs = client.worker.consumers, client.worker.shared.meters.runs
        kafka.produce(f"{name}.input", events("busy", BURST) + events("quiet", 1))

        async def has_queued_the_rest():
            ledger = await client.ledger()
            is_read = ledger.nodes["reply"].queued == BURST - 80 and not ledger.backlog
            return is_read and ledger

        await until(lambda: runs[name, "received"] == BURST + 1)
        ledger = await until(has_queued_the_rest)
        all_queued_at = time.time()
        assert (ledger.running, ledger.nodes["reply"].lag) == (BURST + 1, BURST + 1)
        assert model.in_flight == 64  # a lone tenant has the whole model
        model.script = lambda request: after(0.2, answer("fine"))
        gate.set()
        await until(lambda: runs[name, "succeeded"] > 200)
        assert served(model).index("quiet") < 2 * 64

        # The backlog's age counts from when a step was queued, and not from when it got its turn.
        oldest = await OldestRecords(
            client.worker.shared.cluster, Outline.of(client.flow)
        ).by_node()
        assert oldest["reply"][0].timestamp < all_queued_at

        # As in a crash, all that is under way or uncommitted is dropped.
        consumer.tasks.fail(BrokerError("a commit has failed"))
        model.script = lambda request: answer("fine")
        await asyncio.to_thread(kafka.wait_for, f"{name}.results", BURST + 1)
        assert client.worker.shared.meters.restarts[name, "reply"]
    results = kafka.records(f"{name}.results")
    assert len(results) == len({each["event_id"] for each in results}) == BURST + 1
    tenants = cli.json("status", path, "--by-tenant", "--json")
    assert [
        (t["tenant"], t["received"], t["succeeded"], t["queued_steps"], t["usage"]["model_calls"])
        for t in tenants
    ] == [("busy", BURST, BURST, 0, BURST), ("quiet", 1, 1, 0, 1)]
    state = {m.key(): m.value() for m in kafka.messages(f"{name}.state.reply")}
    assert not any(value for key, value in state.items() if b"/queued/" in key)
    assert b"busy" not in state[b"0/checkpoint"]
