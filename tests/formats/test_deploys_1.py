"""`deploys_v1/` is a deployed flow's topics in the middle of a rollout. Those files never change."""

from pathlib import Path

import pytest

from tests.chaos.brokers import Brokers
from tests.formats.stored_topics import assert_open_whole, read_records, restore_topics
from tests.support.kafka import Kafka
from tests.support.rollouts import KEY, follow, versions

STORED = read_records(Path(__file__).with_name("deploys_v1"))
KINDS = {
    "deploys": "deploy_log",
    "versions": "version_part",
    "shadow": "comparison",
    "state.ask_first": "state",
}


@pytest.mark.parametrize("topic", KINDS)
def test_every_record_opens_whole_and_fits_its_published_schema(topic):
    values = [r["value"] for r in STORED if r["topic"] == f"stored.{topic}" and r["value"]]
    assert_open_whole(values, KINDS[topic])


def test_its_signatures_hold_and_its_runs_end_under_their_versions(offline, write, tmp_path):
    # Signatures cover the flow's name, so it keeps that, on a broker of its own.
    with Brokers(tmp_path, 1) as brokers:
        restore_topics(kafka := Kafka(brokers.bootstrap), STORED, "stored")
        offline.environment |= {
            "AGENTS_STREAM_BOOTSTRAP": brokers.bootstrap,
            "AGENTS_STREAM_DEPLOY_KEY": KEY,
        }
        worker = follow(offline, flow := write("flow.yaml", "name: stored"))
        status = versions(offline, flow)
        assert [each["role"] for each in status["versions"]] == [
            "current",
            "canary",
            "shadow",
            "earlier",
        ]
        assert (status["refused"], len(status["shadowed"])) == ({}, 1)
        asked = offline.json("review", "list", flow, "--json")
        kafka.produce(
            "stored.decisions", [{"id": each["id"], "outcome": "approve"} for each in asked]
        )
        outputs = [result["output"] for result in kafka.wait_for("stored.results", 3)]
        assert sorted(outputs) == ["hello canary", "hello first", "hello second"]
        assert worker.stop() == 0
