"""A reader that is slower than a tombstone's life revives nothing."""

import asyncio
import os
from datetime import UTC, datetime

import pytest

from agents_stream.core.jsonio import encode
from agents_stream.engine.wait_state import WaitHeader
from agents_stream.runtime.kafka import reading
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.embedded.server import KafkaServer, free_port, single_node
from agents_stream.runtime.kafka.state_reader import WaitWatcher
from tests.support.kafka import Kafka, eventually

CLOSED, OPEN = b"0/wait/closed", b"0/wait/open"


@pytest.fixture(scope="module")
def eager(tmp_path_factory):
    """A broker whose cleaner doesn't rest."""
    properties = single_node(port := free_port(), free_port()) | {"log.cleaner.backoff.ms": 100}
    server = KafkaServer(tmp_path_factory.mktemp("eager"), properties)
    try:
        server.launch()
        server.wait_until_ready()
        yield Kafka(f"127.0.0.1:{port}")
    finally:
        server.stop()


@pytest.fixture
async def cluster(eager, name):
    """With two waits on the topic `name`, which is not compacted until `compact_away`."""
    lives = {"delete_retention_ms": 1000, "min_compaction_lag_ms": 3_600_000}
    eager.create(
        name, cleanup_policy="compact", segment_ms=50, min_cleanable_dirty_ratio=0, **lives
    )
    for key in (CLOSED, OPEN):
        times = dict.fromkeys(("started_at", "opened_at"), datetime.now(UTC))
        rest = {"batch": None, "within": None, "share": "1", "open": {}, "total": 2, "begun": 1}
        header = WaitHeader(run_id=key.decode(), wait_id="w", **times, **rest)
        eager.produce(name, [encode(header)], key=key)
    async with Cluster.open(Connection(eager.bootstrap)) as cluster:
        yield cluster


def compact_away(kafka, topic, key):
    def is_gone():
        kafka.produce(topic, [b"1"], key="rolls the segment")
        return key not in [message.key() for message in kafka.messages(topic)]

    kafka.alter(topic, min_compaction_lag_ms=0)
    eventually(is_gone)


async def test_a_slow_restore_revives_no_wait(eager, cluster, name, monkeypatch):
    for index in range(8):  # more than a consumer fetches ahead
        eager.produce(name, [os.urandom(600_000)], key=f"other/{index}")
    eager.produce(name, [None], key=CLOSED)
    read = reading.read

    async def stalls_once(*arguments):
        monkeypatch.setattr(reading, "read", read)
        async for records in read(*arguments):
            yield records
            if any(record.key == CLOSED for record in records):
                await asyncio.to_thread(compact_away, eager, name, CLOSED)

    monkeypatch.setattr(reading, "read", stalls_once)
    spans = await cluster.offset_ranges(await cluster.partitions(name))
    assert list(await reading.read_latest(cluster, spans, "0/wait/")) == ["open"]


async def test_a_watcher_that_paused_keeps_no_closed_wait(eager, cluster, name):
    watcher = WaitWatcher(cluster, [name])
    assert len(await watcher.refresh()) == 2
    eager.produce(name, [None], key=CLOSED)
    await asyncio.to_thread(compact_away, eager, name, CLOSED)
    assert [header.run_id for header in await watcher.refresh()] == [OPEN.decode()]
