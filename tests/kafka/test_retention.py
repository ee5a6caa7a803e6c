import math

import pytest
from structlog.testing import capture_logs

from agents_stream import Client, FlowError, load_flow
from agents_stream.rollouts.follower import Follower
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.live_check import check_live
from agents_stream.runtime.kafka.worker.worker import Role, Worker, serve
from tests.support.gates import until
from tests.support.rollouts import KEY

HOUR, DAY = 3_600_000, 86_400_000
ECHO = "nodes: {echo: {type: script, code: return 1}}"


@pytest.fixture
async def cluster(kafka):
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        yield cluster


@pytest.fixture
def keeping(flow_file):
    return lambda periods, body=ECHO: load_flow(flow_file(f"retention: {{{periods}}}\n{body}"))


@pytest.fixture
def has(kafka, name):
    """Waits until a topic of the flow has this `retention.ms` and `segment.ms`."""

    async def has(topic, *wanted):
        def found():
            settings = kafka.settings(f"{name}.{topic}")
            return tuple(int(settings.get(key, 0)) for key in ("retention.ms", "segment.ms"))

        await until(lambda: found() == wanted, 20)

    return has


def warnings_in(logs):
    return [each for each in logs if each["log_level"] == "warning"]


@pytest.mark.parametrize(
    ("period", "words"),
    [("30", "has no unit"), ("-1", "`forever`"), ("never", "`forever`"), ("0d", "longer than 0")],
)
def test_a_period_needs_its_unit(keeping, period, words):
    with pytest.raises(FlowError, match=f"flow.yaml:4.*retention.results: .*{words}"):
        keeping(f"results: {period}")


async def test_new_topics_get_the_retention(kafka, cluster, keeping, has, name):
    asks = "conversation: {key: n}\nnodes: {ask: {type: escalation, args: {question: why}}}"
    flow = keeping("results: 30d, traces: 5m", asks)
    async with Client(flow, cluster):
        await has("results", 30 * DAY, DAY)
        await has("receipts", 30 * DAY, DAY)
        await has("traces", 300_000, 60_000)
        await has("dead", -1, 0)
        await has("input", 0, 0)
    for topic in ("state.ask", "state.conversation-keys", "state.decisions", "escalations"):
        assert kafka.settings(f"{name}.{topic}")["max.compaction.lag.ms"] == str(DAY)
    assert keeping("dead: forever").settings.retention.dead == math.inf


async def test_only_a_worker_changes_existing_topics(kafka, cluster, keeping, has, name):
    kafka.create(f"{name}.results", retention_ms=7 * DAY, max_message_bytes=2_000_000)
    kafka.create(f"{name}.traces", retention_ms=10 * HOUR, segment_ms=90_000)
    kafka.create(f"{name}.dead", retention_ms=-1)
    flow = keeping("results: 10h, traces: 10h, dead: 30d")
    async with Client(flow, cluster), serve(cluster, flow, role=Role.TRIAL):
        findings = [each async for each in check_live(cluster, flow)]
    assert "error" not in {each.level for each in findings}
    assert any(f"will set retention.ms={30 * DAY} on {name}.dead" in f.message for f in findings)
    await has("results", 7 * DAY, 0)
    await has("dead", -1, 0)

    with capture_logs() as logs:
        async with serve(cluster, flow):
            await has("results", 10 * HOUR, HOUR)
            await has("traces", 10 * HOUR, 90_000)
            await has("dead", 30 * DAY, DAY)
        async with serve(cluster, keeping("dead: forever")):
            await has("dead", -1, DAY)
            await has("results", 10 * HOUR, HOUR)
    assert warnings_in(logs) == []
    assert kafka.settings(f"{name}.results")["max.message.bytes"] == "2000000"


async def test_retention_on_a_compacted_topic_is_reported(kafka, cluster, keeping, name):
    kafka.create(f"{name}.results", cleanup_policy="compact")
    findings = [each async for each in check_live(cluster, keeping("results: 1d"))]
    (error,) = [each.message for each in findings if each.level == "error"]
    assert f"{name}.results has cleanup.policy=compact, so `retention` has no effect" in error


async def test_topics_follow_the_current_deployed_version(
    cluster, keeping, has, name, tmp_path, monkeypatch
):
    monkeypatch.setenv("AGENTS_STREAM_DEPLOY_KEY", KEY)
    async with Client(keeping("traces: 30d"), cluster) as client:
        await client.rollouts.deploy()
        await has("shadow", 30 * DAY, DAY)
        change = await client.rollouts.deploy(keeping("traces: 10h, dead: 30d"))
        assert f"Set retention.ms={10 * HOUR} on {name}.traces." in change.notes
        await has("shadow", 10 * HOUR, HOUR)
        with capture_logs() as logs:
            async with Follower(Worker(cluster, 1), name, tmp_path).serving():
                await client.rollouts.canary(keeping("traces: 1h"), share=0.5)
                await has("traces", 10 * HOUR, HOUR)
                await client.rollouts.rollback()
                assert warnings_in(logs) == []
                await client.rollouts.rollback()
                await has("traces", 30 * DAY, DAY)
