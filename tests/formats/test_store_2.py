"""`store_v2` has the same traces in two stores: release 0086bec's format 1, and format 2."""

import lzma
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agents_stream.core.errors import SetupError
from agents_stream.monitor import migration
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.writer import StoreWriter
from tests.monitor.traces import run_id

FOLDER = Path(__file__).with_name("store_v2")
SINCE = datetime(2026, 12, 1, 9, 0, 2, tzinfo=UTC)


@pytest.fixture
def stored(tmp_path):
    def stored(format):
        packed = (FOLDER / f"format_{format}.sqlite.xz").read_bytes()
        (path := tmp_path / f"{format}.sqlite").write_bytes(lzma.decompress(packed))
        return RunStore(path)

    return stored


def events(store, **filters):
    return [run.event_id for run in store.runs(**filters).runs]


@pytest.mark.parametrize("format", [1, 2])
def test_a_stored_store_opens_whole_with_every_filter(stored, format, monkeypatch):
    monkeypatch.setattr(migration, "RUNS_AT_ONCE", 2)
    store = stored(format)
    steps = store.run(run_id(1))
    with StoreWriter.open(store.path) as writer:
        assert writer.next_offset(0) == 9
    assert store.run(run_id(1)) == steps
    assert events(store) == ["T-2", "T-7", "T-5", "T-4", "T-3", "T-2", "T-1"]
    assert events(store, text="stolen", status="succeeded") == ["T-1"]
    assert events(store, label="sort.topic=card", guardrail="pii", since=SINCE, by="step") == [
        "T-1"
    ]
    assert events(store, label="sort.topic=fee") == events(store, guardrail="rule") == []
    assert events(store, tool_error="find_order", retried=True) == ["T-2"]
    assert events(store, retried=False) == ["T-3"]
    assert events(store, children=True) == ["T-7"]
    assert events(store, version="2") == ["T-2"]
    assert events(store, status="succeeded", children=False, since=SINCE, by="end") == [
        "T-2",
        "T-1",
    ]
    totals = store.totals()
    assert (totals.flow.started, totals.flow.failed, totals.flow.retried) == (6, 2, 1)
    assert totals.nodes["sort"].memory_share == 1 / 4


def test_format_1_is_read_as_it_is_until_an_upgrade_has_finished(stored, monkeypatch):
    store, tag_runs = stored(1), migration._tag_runs

    def crash(*arguments):
        tag_runs(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(migration, "_tag_runs", crash)
        with pytest.raises(KeyboardInterrupt), StoreWriter.open(store.path):
            pass
    assert store.runs(status="failed", node="sort", count=True).total == 2
    assert store.choices().label == []
    with pytest.raises(SetupError, match="upgrades it when it starts"):
        store.runs(retried=False)
    with StoreWriter.open(store.path):
        assert store.totals().flow.retried == 1
