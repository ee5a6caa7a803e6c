"""`input.from`, and the warning before a long history."""

import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from agents_stream import FlowError, Outline, load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.provisioning import provision
from agents_stream.runtime.kafka.start_offsets import UpstreamStart
from tests.support.kafka import eventually
from tests.support.releases import release_command

WARNING = "about to read a long history"
DAY = 86_400_000


@pytest.fixture
def topic(kafka, name):
    kafka.create(topic := f"{name}-desk", partitions=2)
    return topic


@pytest.fixture
def flow_from(flow_file, topic):
    def flow_from(start=None, file="flow.yaml", reply=1):
        events = f"topic: {topic}, id: id" + (f", from: {start}" if start else "")
        nodes = f"nodes: {{echo: {{type: script, code: return {reply}}}}}"
        return flow_file(f"input: {{{events}}}\n{nodes}", file)

    return flow_from


@pytest.fixture
def send(kafka, topic):
    def send(*ids, partition=0, **options):
        kafka.produce(topic, [{"id": id} for id in ids], partition=partition, **options)

    return send


@pytest.fixture
def read_ids(cli, kafka, name):
    def read_ids(flow, count):
        kafka.wait_for(f"{name}.results", count)
        eventually(lambda: (ledger := cli.status(flow))["backlog"] == ledger["running"] == 0)
        return sorted(result["event_id"] for result in kafka.records(f"{name}.results"))

    return read_ids


def add_partition(kafka, topic):
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    eventually(lambda: 2 in kafka.partitions(topic))


def test_latest_holds_through_a_crash_and_a_new_partition(
    cli, kafka, topic, flow_from, send, read_ids
):
    send(*["old"] * 1200)
    flow = flow_from("latest")
    assert cli.status(flow)["backlog"] == 0
    assert f"only new records of {topic}" in cli("check", flow, "--live").stdout
    first = cli.start("worker", flow, "--node=start")
    eventually(lambda: first.events("worker started"))
    first.kill()
    send("a")
    send("b", partition=1)
    add_partition(kafka, topic)
    send("c", partition=2)
    assert cli.status(flow)["backlog"] == 3
    second = cli.start("worker", flow)
    assert read_ids(flow, 3) == ["a", "b", "c"]
    assert first.events(WARNING) == second.events(WARNING) == []


async def test_the_first_of_several_workers_decides(kafka, name, flow_from, send, cli, read_ids):
    send("old")
    flow = load_flow(file := flow_from("latest"))
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        await provision(cluster, flow)
        quick, slow = [await UpstreamStart.of(cluster, Outline.of(flow)) for _ in range(2)]
        resolve = slow._resolve

        async def overtaken():
            slow._resolve = resolve
            await quick.settle()
            await asyncio.to_thread(send, "between")
            return await resolve()

        slow._resolve = overtaken
        await slow.settle()
    stored = [each["offsets"]["0"] for each in kafka.records(f"{name}.meta")]
    assert stored == [1, 2]
    send("after")
    cli.start("worker", file)
    assert read_ids(file, 2) == ["after", "between"]


def test_latest_keeps_what_an_open_transaction_commits_later(
    cli, kafka, name, topic, flow_from, send, read_ids
):
    send("old")
    producer = Producer(kafka.config | {"transactional.id": f"upstream-{name}"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b'{"id": "open"}', partition=0)
    producer.flush(60)
    cli.start("worker", flow := flow_from("latest")).ready()
    producer.commit_transaction(60)
    assert read_ids(flow, 1) == ["open"]


def test_a_time_and_an_operators_offset(cli, kafka, name, topic, flow_from, send, read_ids):
    now = int(time.time()) * 1000
    for partition in (0, 1):
        for days in (3, 2, 1):
            send(f"{partition}-{days}", partition=partition, timestamp=now - days * DAY)
    with closing(Consumer(kafka.config | {"group.id": f"{name}.all-nodes"})) as group:
        group.commit(offsets=[TopicPartition(topic, 1, 2)], asynchronous=False)
    flow = flow_from(datetime.fromtimestamp((now - 2 * DAY) / 1000, UTC).isoformat())
    assert cli.status(flow)["backlog"] == 3
    cli.start("worker", flow)
    assert read_ids(flow, 3) == ["0-1", "0-2", "1-1"]


def test_a_flow_that_the_last_release_ran_keeps_its_place(
    cli, kafka, tmp_path, name, topic, flow_from, send, read_ids
):
    send("a")
    old = cli.start("worker", flow_from(), command=release_command(tmp_path))
    kafka.wait_for(f"{name}.results", 1)
    old.stop()
    send("b")
    add_partition(kafka, topic)
    send("c", partition=2)
    flow = flow_from("latest")
    assert cli.status(flow)["backlog"] == 2
    cli.start("worker", flow)
    assert read_ids(flow, 3) == ["a", "b", "c"]


def test_history_that_will_never_be_read_is_no_live_work(cli, kafka, name, flow_from, send):
    def start_studio(start):
        draft = flow_from(start, "draft.yaml", reply=2)
        return cli.start("studio", draft, "--workers", "--no-monitor", "--port", 0)

    send("old")
    cli.start("worker", flow_from("latest"), "--node=echo").ready().stop()
    refused = start_studio("earliest")
    eventually(lambda: "live events are waiting" in refused.output, 60, lambda: refused.output)
    refused.stop()
    studio = start_studio("latest")
    eventually(lambda: any("offsets" in each for each in kafka.records(f"{name}.meta")))
    assert "live events are waiting" not in studio.output


@pytest.mark.parametrize(("count", "days"), [(1000, 0), (2, 3)])
def test_a_long_history_is_announced_once(cli, kafka, name, flow_from, send, count, days):
    at = int(time.time()) * 1000 - days * DAY
    oldest = f"{datetime.fromtimestamp(at / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
    send(*range(count - 1))
    send("first", partition=1, timestamp=at)
    said = cli("check", flow := flow_from(), "--live").stdout
    assert f"note: A worker will first read up to {count:,} records" in said
    assert f"back to {oldest}. If they should start no runs, set `input.from`" in said
    worker = cli.start("worker", flow)
    kafka.wait_for(f"{name}.results", count)
    worker.stop()
    (warning,) = worker.events(WARNING)
    assert (warning["records"], warning["oldest"]) == (count, oldest)
    assert "`input.from`" in warning["fix"]
    send(*range(1000))
    assert cli.start("worker", flow).ready().events(WARNING) == []
    assert "will first read" not in cli("check", flow, "--live").stdout


def test_a_time_to_come_is_refused(cli, flow_from):
    flow = flow_from("2999-01-01")
    assert "which is in the future" in cli("check", flow, "--live", expect=2).stdout
    assert "which is in the future" in cli("worker", flow, expect=2).stderr


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("2026-05-28", datetime(2026, 5, 28, tzinfo=UTC)),
        ("2026-05-28T11:00:00+02:00", datetime(2026, 5, 28, 9, tzinfo=UTC)),
        ("2026-05-28T09:00:00", "has no time zone. Add Z"),
        ("lastest", "Did you mean 'latest'?"),
        ("2026-02-30", "a date like 2026-05-28"),
        ("1780000000", "a date like 2026-05-28"),
        ("2h", "a date like 2026-05-28"),
    ],
)
def test_the_forms_of_from(flow_file, given, meant):
    file = flow_file(
        f"input: {{topic: t, from: {given}}}\nnodes: {{a: {{type: script, code: '1'}}}}"
    )
    if isinstance(meant, datetime):
        assert load_flow(file).settings.input.from_ == meant
    else:
        with pytest.raises(FlowError) as raised:
            load_flow(file)
        assert meant in str(raised.value)
