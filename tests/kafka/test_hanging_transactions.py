"""Kafka 4.3 writes no marker to a partition that has no leader as a transaction ends."""

import json
import time
from collections import Counter

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.transactions.checks import hanging_on
from tests.chaos.brokers import Brokers
from tests.chaos.harness import WORKER
from tests.chaos.worker import aim_at, held_file
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell

FLOW = "name: {}\npartitions: 1\ninput: {{id: n}}\nnodes: {{a: {{type: script, code: return 1}}}}"
TOPICS = (
    "input",
    "results",
    "traces",
    "dead",
    "meta",
    "node.start",
    "node.a",
    "state.start",
    "state.a",
)


class Faulty:
    def __init__(self, brokers, cli):
        self.brokers, self.cli = brokers, cli
        self.kafka = Kafka(brokers.bootstrap.split(",")[0])

    def create(self, flow, on_node_2):
        """A flow's topics, of which one loses its leader when node 2 stops."""
        wanted = [
            NewTopic(
                f"{flow}.{topic}",
                1,
                replica_assignment=[[2 if topic == on_node_2 else 1]],
                config={"cleanup.policy": "compact"} if topic.startswith(("state", "meta")) else {},
            )
            for topic in TOPICS
        ]
        for created in self.kafka.admin.create_topics(wanted).values():
            created.result()
        (path := self.cli.folder / f"{flow}.yaml").write_text(FLOW.format(flow))
        return path

    def producer(self, transactional_id):
        producer = Producer(self.kafka.config | {"transactional.id": transactional_id})
        producer.init_transactions(30)
        return producer


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    with (
        Brokers(folder, 2, "4.3.1") as brokers,
        Shell(folder, AGENTS_STREAM_BOOTSTRAP=brokers.bootstrap) as cli,
    ):
        yield Faulty(brokers, cli)


@pytest.mark.parametrize(("leaderless", "ends_with"), [("results", "abort"), ("state.a", "commit")])
def test_a_task_stops_at_a_hanging_transaction_and_goes_on_after_a_repair(
    faulty, name, leaderless, ends_with
):
    cli, kafka, flow = faulty.cli, faulty.kafka, faulty.create(name, leaderless)
    worker = cli.start("worker", flow, command=WORKER).ready()
    kafka.produce(f"{name}.input", [{"n": 0}])
    kafka.wait_for(f"{name}.results", 1)
    assert "may leave one" in cli("check", flow, "--live").stdout

    writer = kafka.records(f"{name}.state.a")[-1]["writer"]
    aim_at(cli.folder, f"{name}.results", 0)
    kafka.produce(f"{name}.input", [{"n": n} for n in range(1, 10)])
    eventually(held_file(cli.folder, worker).exists)
    faulty.brokers.stop(2)
    if ends_with == "commit":
        held_file(cli.folder, worker).unlink()
        kafka.wait_for(f"{name}.results", 2)
    else:
        worker.kill()
        faulty.producer(writer)
        worker = cli.start("worker", flow)
    faulty.brokers.start(2)
    kafka.produce(f"{name}.input", [{"n": n} for n in range(10, 20)])

    (stopped,) = eventually(lambda: worker.events("task stopped"), 90, lambda: worker.output)
    where = f"{writer} open on {name}.{leaderless}, partition 0"
    assert where in stopped["reason"]
    assert "agents-stream repair" in stopped["reason"]
    status, health = worker.get("/healthz")
    assert (status, where in health) == (503, True)
    assert where in cli("check", flow, "--live", expect=2).stdout
    assert where in cli("status", flow, expect=2).stderr
    assert f"Would {ends_with} {writer}" in cli("repair", "--dry-run").stdout
    assert not worker.events("task resumed")

    cli("repair")
    eventually(lambda: cli.status(flow)["succeeded"] == 20)
    assert Counter(r["event_id"] for r in kafka.records(f"{name}.results")) == Counter(range(20))
    assert (cli.status(flow)["running"], worker.health()) == (0, "ok")
    assert "No flow has a hanging" in cli("repair").stderr
    worker.stop()


def test_a_repair_goes_by_the_markers_once_the_coordinator_has_forgotten(faulty, name):
    """As workers with no guard leave it: fenced since, and each record with a time of its own."""
    cases = {
        "output_committed": ("node.a", "commit"),
        "output_aborted": ("node.a", "abort"),
        "state_committed": ("state.a", "commit"),
        "state_aborted": ("state.a", "abort"),
        "trimmed": ("state.a", "commit"),
    }
    cli, kafka, producers = faulty.cli, faulty.kafka, {}

    def write(case, value):
        producers[case].begin_transaction()
        for topic in ("node.a", "state.a"):
            producers[case].produce(f"{name}_{case}.{topic}", json.dumps(value), key=value)
            producers[case].flush()
            time.sleep(0.005)

    for case, (leaderless, _) in cases.items():
        faulty.create(f"{name}_{case}", leaderless)
        producers[case] = faulty.producer(f"{name}_{case}.a.0")
        write(case, "earlier")
        producers[case].commit_transaction(30)
        write(case, "last")
    kafka.admin.create_topics([NewTopic(name, 1, replica_assignment=[[2]])])[name].result()
    foreign = faulty.producer(f"elsewhere-{name}")
    foreign.begin_transaction()
    foreign.produce(name, b"1")
    foreign.flush()
    faulty.brokers.stop(2)
    foreign.commit_transaction(30)
    for case, (_, ends_with) in cases.items():
        if ends_with == "commit":
            producers[case].commit_transaction(30)
        faulty.producer(f"{name}_{case}.a.0")
    for done in kafka.admin.delete_records(
        [TopicPartition(f"{name}_trimmed.node.a", 0, -1)]
    ).values():
        done.result()
    assert "has no leader" in cli("repair", expect=2).stderr
    faulty.brokers.start(2)
    eventually(lambda: kafka.topics()[name].partitions[0].leader == 2)

    first = cli("repair", expect=2)
    assert f"The outcome of {name}_trimmed.a.0 is unknown" in first.stderr
    second = cli("repair", "--if-unknown", "commit")
    assert [len(done.stdout.splitlines()) for done in (first, second)] == [4, 1]
    for case, (leaderless, ends_with) in cases.items():
        expected = ["earlier", "last"] if ends_with == "commit" else ["earlier"]
        assert kafka.records(f"{name}_{case}.{leaderless}") == expected, case
    assert kafka.records(name) == []


@pytest.mark.parametrize("ends_with", ["abort", "commit"])
def test_a_repair_takes_no_other_tasks_commit_for_that_of_a_shared_transaction(
    faulty, name, ends_with
):
    cli, kafka = faulty.cli, faulty.kafka
    faulty.create(name, "state.a")
    writer, now = faulty.producer(f"{name}.writer-0"), int(time.time() * 1000)
    for step, state in enumerate(["state.a", "state.start", "state.a"]):
        writer.begin_transaction()
        for topic in ("node.a", state):
            writer.produce(f"{name}.{topic}", json.dumps(step), key=str(step), timestamp=now + step)
        writer.flush()
        if step < 2:
            writer.commit_transaction(30)
    faulty.brokers.stop(2)
    if ends_with == "commit":
        writer.commit_transaction(30)
    faulty.producer(f"{name}.writer-0")
    faulty.brokers.start(2)
    eventually(lambda: kafka.topics()[f"{name}.state.a"].partitions[0].leader == 2)

    cli("repair")
    assert kafka.records(f"{name}.state.a") == ([0, 2] if ends_with == "commit" else [0])


async def test_the_embedded_broker_is_known_to_need_no_guard(tmp_path):
    with Brokers(tmp_path, 1) as brokers:
        async with Cluster.open(Connection(brokers.bootstrap)) as cluster:
            assert await hanging_on(cluster, []) is None
