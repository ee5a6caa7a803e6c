import itertools
import json
from types import SimpleNamespace

import pytest

from agents_stream.monitor.config import load_config
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.writer import StoreWriter, TraceRecord
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection

SORTER = """
nodes:
  sort:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {topic: {type: string, enum: [card, fee]}, urgent: boolean, note: string}
"""


@pytest.fixture
def sorter(flow_file):
    """A flow with one agent, and this `monitor` section."""
    return lambda **monitor: flow_file(f"{SORTER}monitor: {json.dumps(monitor)}\n", partitions=2)


@pytest.fixture
def store(tmp_path, name):
    """Where a command that runs in the test's folder keeps it."""
    return RunStore(tmp_path / ".agents-stream" / "monitor" / f"{name}.sqlite")


@pytest.fixture
def writing(store, sorter):
    """The store's writer, with no Kafka before it."""
    plan, offsets = load_config(sorter()), itertools.count()

    def add(*records):
        values = [r if isinstance(r, bytes | None) else json.dumps(r).encode() for r in records]
        return writer.ingest([TraceRecord(0, next(offsets), 0, value) for value in values], plan)

    with StoreWriter.open(store.path) as writer:
        yield SimpleNamespace(add=add, writer=writer, plan=plan)


@pytest.fixture
async def cluster(kafka):
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        yield cluster
