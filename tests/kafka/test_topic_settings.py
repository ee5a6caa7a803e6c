import pytest
from aiokafka.admin import NewTopic
from structlog.testing import capture_logs

from agents_stream.core.errors import BrokerError
from agents_stream.runtime.kafka import provisioning
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.topics import TopicPlan
from tests.support.kafka import eventually

ASK = "nodes: {ask: {type: escalation, args: {question: why}}}"


@pytest.fixture
async def cluster(kafka, monkeypatch):
    """It is asked for what three replicas call for, and its one broker holds one."""

    def with_one_replica(name, partitions, _replicas, **options):
        return NewTopic(name, partitions, 1, **options)

    monkeypatch.setattr(provisioning, "NewTopic", with_one_replica)
    async with Cluster.open(Connection(kafka.bootstrap, replication_factor=3)) as cluster:
        yield cluster


async def test_only_the_refused_settings_are_left_out_and_each_is_named(kafka, cluster, name):
    refused = {"segment.bytes": "1", "min.cleanable.dirty.ratio": "7"}
    needs, tuning = {"cleanup.policy": "compact"}, refused | {"delete.retention.ms": "5000"}
    plans = [TopicPlan(f"{name}.picky", 1, needs, tuning), TopicPlan(f"{name}.plain", 1)]
    with capture_logs() as logs:
        await provisioning.create_missing(cluster, plans)

    safe = {"min.insync.replicas": "2", "unclean.leader.election.enable": "false"}
    kept = {"delete.retention.ms": "5000", "segment.bytes": str(50 * 2**20)}
    assert kafka.settings(f"{name}.picky") == needs | safe | kept
    assert kafka.settings(f"{name}.plain") == safe
    warned = {each["setting"]: each["topics"] for each in logs if each["log_level"] == "warning"}
    assert warned == {f"{key}={value}": f"{name}.picky" for key, value in refused.items()}


async def test_a_setting_that_is_needed_is_never_left_out(kafka, cluster, name):
    with pytest.raises(BrokerError, match=f"refused to create the topic {name}: .*retention.ms"):
        await provisioning.create_missing(cluster, [TopicPlan(name, 1, {"retention.ms": "-7"})])
    assert name not in kafka.topics()


def test_unsafe_settings_of_existing_topics_are_reported(cli, kafka, flow_file, name):
    kafka.create(f"{name}.node.ask", retention_ms=-1, retention_bytes=1000)
    kafka.create(f"{name}.node.start", retention_ms=-1, cleanup_policy="compact")
    kafka.create(f"{name}.results", unclean_leader_election_enable="true")
    kafka.create(f"{name}.state.ask", cleanup_policy="compact", retention_bytes=1000)  # no effect
    risks = [
        f"{name}.results has unclean.leader.election.enable=true",
        f"{name}.node.start has cleanup.policy=compact",
        f"{name}.node.ask has retention.bytes=1000",
    ]
    worker = cli.start("worker", flow := flow_file(ASK))
    eventually(lambda: worker.events("worker started"), 60, lambda: worker.output)
    warned = [each["reason"].split(",")[0] for each in worker.events("topic setting is unsafe")]
    assert warned == risks
    said = cli("check", flow, "--live", expect=2).stdout
    assert all(f"error: {risk}" in said for risk in risks)
    assert kafka.settings(f"{name}.decisions")["message.timestamp.type"] == "LogAppendTime"


async def test_one_setting_is_changed_and_the_others_are_kept(kafka, cluster, name):
    kafka.create(name, cleanup_policy="compact", segment_ms=60_000)
    await cluster.set_configs(name, {"segment.ms": "70000"})
    expected = {"cleanup.policy": "compact", "segment.ms": "70000"}
    eventually(lambda: kafka.settings(name) == expected)
    with pytest.raises(BrokerError, match=f"refused to set retention.ms=-7 on {name}: .*admin"):
        await cluster.set_configs(name, {"retention.ms": "-7"})
    with pytest.raises(BrokerError, match="creates the topic"):
        await cluster.set_configs(f"{name}.missing", {"retention.ms": "1"})
