"""The rules that read a flow's own topics, on real Kafka, with a clock that jumps."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from confluent_kafka import TopicPartition

from agents_stream import Client, load_flow
from agents_stream.core.errors import FlowError
from agents_stream.core.jsonio import encode
from agents_stream.engine.records import DeadLetter
from agents_stream.flow.monitoring import BacklogAge, DeadLetters, Stalled
from agents_stream.monitor import backlog as measuring
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.alerting import Alerting
from agents_stream.monitor.backlog import Backlog, NodeBacklog
from agents_stream.monitor.config import load_config
from agents_stream.monitor.dead_letters import OpenDeadLetters
from agents_stream.monitor.rules import backlog_breach, dead_letter_breach
from agents_stream.runtime.kafka.records import FINISHED, Checkpoint
from agents_stream.runtime.kafka.worker.worker import serve
from tests.monitor.traces import ago, last

STALLED, OLD = Stalled(type="stalled"), BacklogAge(type="backlog_age", above=60)
RULES = {"stalled": {"type": "stalled"}, "old": {"type": "backlog_age", "above": "1m"}}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(measuring, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def node(kafka, cluster, store, sorter, name, clock):
    """The topics of the node `sort`, which the test writes as a worker would."""
    topic, config = f"{name}.node.sort", load_config(sorter(alerts=RULES))
    kafka.create(topic)
    kafka.create(f"{name}.state.sort")
    backlog = Backlog(cluster, store)

    def checkpoint(next, **more):
        value = encode(Checkpoint(topic=topic, partition=0, next=next, owner="one", **more))
        kafka.produce(f"{name}.state.sort", [value], key=b"0/checkpoint")

    def add(count, age=0, **more):
        kafka.produce(topic, [{}] * count, timestamp=round((clock.now - age) * 1000), **more)

    async def after(seconds):
        """The figures of the two rules, or None for one that doesn't fire."""
        clock.now += seconds
        await backlog.refresh(config)
        if backlog.nodes is None:
            return "unknown"
        found = (backlog_breach(rule, backlog.nodes) for rule in (STALLED, OLD))
        return tuple(breach and round(breach.value) for breach in found)

    return SimpleNamespace(checkpoint=checkpoint, add=add, after=after, backlog=backlog)


async def test_stalled_is_for_work_that_stands_still_and_backlog_age_for_any(
    node, kafka, cluster, sorter, name
):
    kafka.create(f"{name}.meta")
    node.add(100, age=900, headers=[FINISHED])  # these need no step
    assert await node.after(0) == "unknown"
    assert await node.after(900) == (None, None)
    node.add(3, age=86400)  # from a producer whose clock is wrong
    assert await node.after(5) == (None, None)
    assert await node.after(70) == (70, 75)
    node.checkpoint(101)
    assert await node.after(5) == (None, 80)

    async with Client(load_flow(sorter()), cluster) as client:
        await client.pause("sort", by="ana")
        assert await node.after(600) == (None, 680)
        assert backlog_breach(OLD, node.backlog.nodes).message.startswith(
            "The oldest record at 'sort' has waited for 11.3 min, over 1 min. Paused by ana"
        )
        await client.resume()
    assert await node.after(20) == (None, 700)
    assert await node.after(50) == (70, 750)
    node.checkpoint(103)
    assert await node.after(5) == (None, None)


async def test_a_new_monitor_knows_since_when_work_has_stood_still(node, writing, clock):
    node.add(2, age=3600)
    node.checkpoint(0)
    writing.add(last(1, at=ago(300)))
    await node.after(0)
    assert await node.after(5) == (pytest.approx(302, abs=15), 3605)

    # Other steps end, but the oldest record is in an outage.
    node.checkpoint(0, paused="Model 'default' is down.")
    for seconds, stalled in ((10, None), (70, 70)):
        writing.add(last(seconds, at=datetime.fromtimestamp(clock.now + seconds - 1, UTC)))
        assert (await node.after(seconds))[0] == stalled


async def test_a_callers_pause_is_no_stall_while_a_worker_reports_it(node, monkeypatch):
    node.add(1, age=600)
    node.checkpoint(0, paused="Paused by ana.")
    await node.after(0)
    assert await node.after(5) == (605, 605)
    assert node.backlog.nodes["sort"].reason == "No worker serves it."
    monkeypatch.setattr(measuring, "is_served", AsyncMock(return_value=True))
    assert await node.after(5) == (None, 610)


def test_an_alert_names_the_worst_nodes():
    nodes = {f"n{n}": NodeBacklog(900, 50 * n, "Why." * (n == 6)) for n in range(7)}
    assert backlog_breach(STALLED, nodes).message == (
        "Work at 'n6' has stood still for 5 min, over 1 min. Why. "
        "Work at 'n5' has stood still for 4.17 min, over 1 min. "
        "Work at 'n4' has stood still for 3.33 min, over 1 min. The same holds at 2 more nodes."
    )
    assert backlog_breach(Stalled(type="stalled", node="n1"), nodes) is None


async def test_upstreams_events_count_from_where_the_flow_begins(
    kafka, cluster, store, flow_file, name, clock, monkeypatch
):
    kafka.create(topic := f"up-{name}")
    kafka.produce(topic, [{}], timestamp=round((clock.now - 600) * 1000))
    flow = "input: {topic: '${UP}', from: %s}\nmonitor: {alerts: {it: {type: %s, above: 1}}}"
    load_config(flow_file(flow % ("latest", "latency")))  # only these rules need the topic
    with pytest.raises(FlowError, match=r"input.topic: \$\{UP\} is not set"):
        load_config(flow_file(flow % ("latest", "stalled")))
    monkeypatch.setenv("UP", topic)
    backlog, figures = Backlog(cluster, store), pytest.approx(600, abs=1)
    for start, nodes in (
        ("latest", {}),
        ("earliest", {"start": (figures, figures, "No worker serves it.")}),
    ):
        for _ in range(2):
            await backlog.refresh(load_config(flow_file(flow % (start, "stalled"))))
        assert backlog.nodes == nodes


async def test_a_restart_clears_no_alert_before_it_has_measured(
    kafka, cluster, writing, store, sorter, name
):
    figures = {"value": 61, "threshold": 60, "message": "First.", "raised_at": ago(600)}
    alert = Alert(flow=name, rule="it", type="stalled", node=None, status="firing", **figures)
    kafka.create(f"{name}.alerts")
    kafka.produce(f"{name}.alerts", [encode(alert)])
    alerting = Alerting(cluster, name, writing.writer, None)
    settings = load_config(sorter(alerts={"it": {"type": "stalled"}})).settings
    for later in (0, 100):
        await alerting.evaluate(settings, time.time() + later)
    assert store.alerts() == [alert]
    alerting.backlog.nodes = {"sort": NodeBacklog(700, 660)}
    await alerting.evaluate(settings, time.time())
    assert [(a.value, a.raised_at) for a in store.alerts()] == [(660, alert.raised_at)]
    assert len(kafka.records(f"{name}.alerts")) == 1


async def test_a_dead_letter_is_open_until_it_is_retried_deleted_or_expired(
    kafka, cluster, flow_file, name
):
    path = flow_file("""
        input: {id: n}
        nodes: {pay: {type: script, code: "throw new Error('no')"}}
        monitor: {alerts: {dead: {type: dead_letters}}}
    """)
    flow, config, letters = load_flow(path), load_config(path), OpenDeadLetters(cluster, name)
    rule, topic = config.settings.alerts["dead"], f"{name}.dead"

    async def count():
        await letters.refresh(config)
        return letters.by_node.total()

    assert await count() == 0
    async with serve(cluster, flow), Client(flow, cluster) as client:
        for n in range(3):
            await client.run({"n": n})
        assert await count() == 3
        _, second, _ = map(DeadLetter.model_validate, kafka.records(topic))
        (again,) = await client.retry(second)
        await again.result()
    # The retry has failed too, and its letter takes the place of the old one.
    assert await count() == 3
    assert dead_letter_breach(rule, letters.by_node).message.startswith(
        "3 open dead letters, over 0."
    )
    for other in ({"above": 3}, {"node": "start"}):
        assert (
            dead_letter_breach(DeadLetters(type="dead_letters", **other), letters.by_node) is None
        )
    kafka.produce(topic, [b"no letter"])
    async with Client(flow, cluster) as client:
        await client.forget(event=2)
    assert await count() == 2
    for deleting in kafka.admin.delete_records([TopicPartition(topic, 0, 1)]).values():
        deleting.result()
    assert await count() == 1
