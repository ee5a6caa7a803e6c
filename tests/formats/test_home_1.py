"""`v1/home.tar.xz` is a folder in which release 0086bec, on Kafka 4.3.1, was stopped midway.

Of its five events one is finished, three wait and one is unread. The file never changes.
"""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from agents_stream.monitor.store import RunStore
from tests.support.kafka import Kafka, eventually

HOME = Path(__file__).with_name("v1") / "home.tar.xz"
CHOOSE_KAFKA = Path(__file__).parents[2] / "compose" / "choose-kafka.sh"


@pytest.fixture
def home(tmp_path):
    with tarfile.open(HOME) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / ".agents-stream"


def test_a_stored_home_opens_whole_and_its_runs_finish(home, offline, model):
    offline.environment["MODEL_URL"] = model.url
    worker = offline.start("worker", "flow.yaml").ready()
    assert "this home stays on Kafka 4.3.1" in worker.output
    kafka = Kafka(f"127.0.0.1:{(home / 'port').read_text()}")
    offline.start("monitor", "flow.yaml")
    eventually(lambda: offline.status("flow.yaml")["succeeded"] == 4)
    (asked,) = offline.json("review", "list", "flow.yaml", "--json")
    offline("review", "decide", "flow.yaml", asked["id"], "--outcome", "approve")

    results = kafka.wait_for("shop.results", 5)
    assert sorted((r["event_id"], r["output"]["citations"][0]["source"]) for r in results) == [
        (event, "cards.md") for event in ("asked", "delayed", "done", "overdue", "unread")
    ]
    assert len(model.calls) == 4
    ledger = offline.status("flow.yaml")
    assert [ledger[line] for line in ("received", "succeeded", "running", "waiting")] == [
        5,
        5,
        0,
        0,
    ]
    eventually(lambda: RunStore(home / "monitor" / "shop.sqlite").totals().flow.succeeded == 5)

    offline("eval", "flow.yaml", "--set", "cases.yaml")
    assert [each["score"] for each in offline.json("evals", "list", "flow.yaml", "--json")] == [
        1,
        1,
    ]


def test_compose_starts_the_kafka_that_formatted_its_volume(home, tmp_path):
    script = shutil.copy(CHOOSE_KAFKA, tmp_path)

    def start(volume):
        environment = os.environ | {"KAFKA_LOG_DIRS": str(volume)}
        command = ["sh", script, "readlink", tmp_path / "libs"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.strip(), "stays on Kafka 4.3.1" in done.stderr

    assert start(home / "kafka" / "data") == ("libs-4.3.1", True)
    (new := tmp_path / "new").mkdir()
    assert start(new) == ("libs-4.2.2", False)
    (new / "meta.properties").touch()
    assert start(new) == ("libs-4.2.2", False)
