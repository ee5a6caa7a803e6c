"""A coordinator that meets an error on a marker never sends it again, on Kafka 4.2 too."""

from collections import Counter

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.chaos.brokers import Brokers
from tests.chaos.harness import WORKER
from tests.chaos.worker import aim_at, held_file
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell

FLOW = "name: held\npartitions: 1\ninput: {id: n}\nnodes: {a: {type: script, code: return 1}}"


def limit_results(kafka, size):
    entry = ConfigEntry("max.message.bytes", size, incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", "held.results", incremental_configs=[entry])
    kafka.admin.incremental_alter_configs([topic])[topic].result()
    eventually(
        lambda: kafka.admin.describe_configs([topic])[topic].result()[entry.name].value == size
    )


def test_a_task_says_which_broker_to_restart_and_goes_on_after_that(tmp_path):
    (flow := tmp_path / "flow.yaml").write_text(FLOW)
    with (
        Brokers(tmp_path, 1) as brokers,
        Shell(tmp_path, AGENTS_STREAM_BOOTSTRAP=brokers.bootstrap) as cli,
    ):
        kafka, worker = Kafka(brokers.bootstrap), cli.start("worker", flow, command=WORKER).ready()
        aim_at(tmp_path, "held.results", 0)
        kafka.produce("held.input", [{"n": n} for n in range(10)])
        eventually(held_file(tmp_path, worker).exists)
        limit_results(kafka, "14")  # less than a marker takes
        held_file(tmp_path, worker).unlink()
        eventually(lambda: "Uncaught error" in brokers.servers[1].log_file.read_text())
        limit_results(kafka, "1000000")
        kafka.produce("held.input", [{"n": n} for n in range(10, 20)])

        commands = [
            cli.start(*each) for each in (("status", flow), ("check", flow, "--live"), ("repair",))
        ]
        (stopped,) = eventually(lambda: worker.events("task stopped"), 90, lambda: worker.output)
        assert "stuck ending a transaction of held.writer-" in stopped["reason"]
        assert "restart broker 1" in stopped["reason"]
        status, health = worker.get("/healthz")
        assert (status, stopped["reason"] in health) == (503, True)
        for command in commands:
            assert (command.popen.wait(60), stopped["reason"] in command.output) == (2, True)

        brokers.stop(1)
        brokers.start(1)
        results = kafka.wait_for("held.results", 20)
        assert Counter(result["event_id"] for result in results) == Counter(range(20))
        assert (cli.status(flow)["running"], len(worker.events("task resumed"))) == (0, 1)
