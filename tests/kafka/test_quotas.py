"""Workers that share a quota through its topic."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest
from prometheus_client import generate_latest

from agents_stream import SetupError, load_flow
from agents_stream.models.quotas import quota as quota_module
from agents_stream.models.quotas.claims import limits_of
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.quotas import KafkaQuotas
from agents_stream.runtime.kafka.worker.health import health_of
from agents_stream.runtime.kafka.worker.metrics import WorkerMetrics
from agents_stream.runtime.kafka.worker.worker import serve
from tests.formats.stored_topics import assert_open_whole
from tests.support.gates import until

AGENT = "nodes: {a: {type: agent, prompt: hi}}"


@pytest.fixture
async def cluster(kafka):
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        yield cluster


async def test_two_flows_workers_share_a_quota(kafka, cluster, flow_file, model, name, monkeypatch):
    topic, flows = f"agents-stream.quota.{name}", (f"{name}_a", f"{name}_b")
    async with AsyncExitStack() as stack:
        files = (flow_file(AGENT, flow=f, quota=name, requests_per_minute=600) for f in flows)
        serving = [serve(cluster, load_flow(file), grace=0) for file in files]
        workers = await asyncio.gather(*map(stack.enter_async_context, serving))
        await until(lambda: all(health_of(worker)["status"] == "ok" for worker in workers))
        kafka.produce(topic, [b"no claim", None, {"member": "m", "number": 1, "tokens": -1}])
        began = time.monotonic()
        for flow in flows:
            kafka.produce(f"{flow}.input", [{}] * 30)
        await until(lambda: len(model.seen) == 60)
        times = [call.at for call in model.seen]
        assert [turn for turn, at in enumerate(times) if at - began < (turn - 1) * 0.1] == []
        metrics = generate_latest(WorkerMetrics(workers[0])).decode()
        assert f'agents_stream_quota_members{{quota="{name}"}} 2.0' in metrics
        assert f'agents_stream_quota_requests_per_minute{{quota="{name}"}} 600.0' in metrics
        assert f'agents_stream_quota_wait_seconds_total{{quota="{name}"}} 0.0\n' not in metrics

        # With its topic unusable, a worker makes no call beyond its reserve, and says why.
        monkeypatch.setattr(quota_module, "STALE_SECONDS", 0.5)
        claims = [
            each.value() for each in kafka.messages(topic) if b"seen_at" in (each.value() or b"")
        ]
        kafka.alter(topic, **{"max.message.bytes": 1})
        await asyncio.sleep(0.5)
        kafka.produce(f"{flows[0]}.input", [{}] * 15)
        reasons = await until(lambda: health_of(workers[0])["reasons"])
        assert reasons[0].startswith(f"Calls wait for quota '{name}'.")
        assert len(model.seen) < 75
        kafka.alter(topic, **{"max.message.bytes": 100_000})
        await until(lambda: len(model.seen) == 75)
    assert len(claims) < 30
    assert_open_whole(claims, "quota_claim")


async def test_a_lower_limit_counts_until_its_member_leaves(cluster, name):
    async with KafkaQuotas(cluster).join(name, limits_of(600, None)) as quota:
        async with KafkaQuotas(cluster).join(name, limits_of(60, 5000)):
            await until(lambda: quota.account.limits == limits_of(60, 5000))
        await until(lambda: quota.account.limits == limits_of(600, None), seconds=15)


async def test_a_topic_with_its_writers_timestamps_is_refused(kafka, cluster, name):
    kafka.create(f"agents-stream.quota.{name}")
    with pytest.raises(SetupError, match=f"quota '{name}'.*message.timestamp.type=LogAppendTime"):
        async with KafkaQuotas(cluster).join(name, limits_of(60, None)):
            pass
