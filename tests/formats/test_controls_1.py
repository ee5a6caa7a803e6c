"""`controls_v1/` is a flow's topics with a pause, cancels and an erasure. They never change."""

import json
from pathlib import Path

import pytest

from agents_stream import Client, load_flow
from agents_stream.engine.identity import event_label, key_label
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve
from tests.formats.stored_topics import assert_open_whole, read_records, restore_topics
from tests.support.gates import until

FOLDER = Path(__file__).with_name("controls_v1")
STORED = read_records(FOLDER)
KINDS = {
    "meta": "meta",
    "escalations": "escalation",
    "node.conversation-keys": "conversation_message",
    "state.conversation-keys": "conversation_state",
    "state.hold": "state",
}


def values_of(topic):
    return [r["value"] for r in STORED if r["topic"] == f"stored.{topic}" and r["value"]]


@pytest.mark.parametrize("topic", KINDS)
def test_every_record_opens_whole_and_fits_its_published_schema(topic):
    assert_open_whole(values_of(topic), KINDS[topic])


def test_a_key_and_an_event_still_hash_to_their_stored_labels():
    asked = json.loads(values_of("escalations")[0])
    name = asked["event_id"]
    assert asked["labels"] == [key_label("stored", name), event_label("stored", name)]


async def test_a_worker_obeys_them(kafka, name):
    restore_topics(kafka, STORED, name)
    flow = load_flow(FOLDER / "flow.yaml", {"NAME": name})
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        Client(flow, cluster) as client,
        serve(cluster, flow),
    ):
        last = await client.start({"id": "c2", "t": "c"})

        async def is_held():
            ledger = await client.ledger()
            return (ledger.blocked, ledger.nodes["file"].lag, ledger.succeeded) == (2, 1, 0)

        await until(is_held)
        assert await client.conversation("b") is None
        await client.resume()
        assert (await last.result(30)).event_ids == ["c", "c2"]
