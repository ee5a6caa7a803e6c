"""Faults around a worker's tasks, which must neither cost paid calls nor go unseen."""

import asyncio
import json
import threading

import pytest
from aiokafka import AIOKafkaConsumer
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from agents_stream import load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker import health, removed
from agents_stream.runtime.kafka.worker.assignor import FlowAssignor
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.gates import until
from tests.support.kafka import eventually
from tests.support.servers import answer

ONE = "nodes: {a: {type: script, code: return 1}}"


def test_a_refused_trace_costs_no_call_and_is_written_later(cli, kafka, model, flow_file, name):
    broken, slow = threading.Event(), threading.Event()

    async def reply(request):
        await until(lambda: broken.is_set() and (request.prompt == "0" or slow.is_set()), None)
        return answer("fine")

    model.script = reply
    flow = flow_file("nodes: {a: {type: agent, prompt: '{{ $vars.start.output.n }}'}}")
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{"n": n} for n in range(5)])
    eventually(lambda: len(model.calls) == 5)
    kafka.alter(f"{name}.traces", max_message_bytes=100)
    with pytest.raises(AssertionError, match="too large"):
        eventually(lambda: kafka.produce(f"{name}.traces", [b"0" * 200]))
    broken.set()

    kafka.wait_for(f"{name}.results", 1)
    eventually(lambda: "not taking traces" in worker.get("/healthz")[1])
    eventually(lambda: "not taking traces" in cli("status", flow).stdout)
    slow.set()
    kafka.produce(f"{name}.input", [{"n": 5}])
    assert len(kafka.wait_for(f"{name}.results", 5)) == len(model.calls) == 5

    kafka.alter(f"{name}.traces", max_message_bytes=1_000_000)
    results = kafka.wait_for(f"{name}.results", 6)
    assert len(model.calls) == 6
    traces = [json.loads(m.value()) for m in kafka.messages(f"{name}.traces") if m.key()]
    assert {t["run_id"] for t in traces if t["node"] == "a"} == {r["run_id"] for r in results}


async def test_a_sweeper_that_dies_ends_its_worker(kafka, flow_file, monkeypatch):
    async def broken_sweep(*_):
        raise RuntimeError("planted")

    monkeypatch.setattr(removed, "sweep", broken_sweep)
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        async with serve(cluster, load_flow(flow_file(ONE.replace("a:", "old:")))):
            pass
        async with serve(cluster, load_flow(flow_file(ONE))) as worker:
            with pytest.raises(RuntimeError, match="planted"):
                async with asyncio.timeout(10):
                    await worker.failure


def test_health_answers_while_the_flow_is_still_loading(cli, flow_file, write):
    write("slow.py", "import time\ntime.sleep(20)")
    flow = flow_file("nodes: {a: {type: mcp, command: [python3, slow.py], allow: [x]}}")
    worker = cli.start("worker", flow)
    eventually(lambda: "Loading models" in worker.get("/healthz")[1], 15)
    assert (worker.health(), worker.events("worker started")) == ("starting", [])


async def test_health_tells_of_a_group_that_keeps_rebalancing(kafka, flow_file, name, monkeypatch):
    monkeypatch.setattr(health, "REBALANCING_SECONDS", 3)
    options = {
        "bootstrap_servers": kafka.bootstrap,
        "group_id": f"{name}.all-nodes",
        "enable_auto_commit": False,
        "partition_assignment_strategy": [FlowAssignor()],
    }
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        serve(cluster, load_flow(flow_file(ONE))) as worker,
        asyncio.timeout(90),
    ):
        while not (reasons := health.health_of(worker)["reasons"]):
            async with AIOKafkaConsumer(f"{name}.node.a", **options):
                pass
        assert f"The group {name}.all-nodes keeps rebalancing" in reasons[0]


def test_a_reset_of_the_groups_offsets_gets_a_warning(cli, kafka, flow_file, name):
    flow, warning = flow_file(ONE), "offset was reset, which has no effect"
    for count in (3, 6):
        worker = cli.start("worker", flow).ready()
        kafka.produce(f"{name}.input", [{}] * 3)
        kafka.wait_for(f"{name}.results", count)
        worker.kill() if count == 3 else worker.stop()
        assert warning not in worker.output

    group = f"{name}.all-nodes"
    reset = ConsumerGroupTopicPartitions(group, [TopicPartition(f"{name}.input", 0, 0)])
    kafka.admin.alter_consumer_group_offsets([reset])[group].result()
    worker = cli.start("worker", flow).ready()
    eventually(lambda: warning in worker.output, 30, lambda: worker.output)
    assert cli.status(flow)["received"] == 6
