import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pytest

from agents_stream.core.errors import AgentsStreamError, SetupError
from agents_stream.monitor.store import RunStore, Store, store_path
from agents_stream.monitor.writer import StoreWriter, TraceRecord
from tests.monitor.traces import ago, last, run_id, trace

WAITS = {"status": "waiting", "output": {"waits_for": ["question"]}}


def events(page):
    return [int(run.event_id.removeprefix("T-")) for run in page.runs]


def test_a_store_that_does_not_exist_reads_as_empty(store):
    assert store.runs(text="card", status="failed").runs == store.alerts() == []
    assert store.run(run_id(1)) is store.pulse().seen_at is None
    assert store.totals().flow.finished == 0
    assert {point.finished for point in store.series(ago(3600))} == {0}
    assert not store.path.parent.exists()


def test_reading_needs_no_faust():
    code = "import sys, agents_stream.monitor.store; sys.exit('faust' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_run_store_can_still_be_imported_as_store(store, writing, name, monkeypatch):
    monkeypatch.setenv("AGENTS_STREAM_HOME", str(store.path.parents[1]))
    writing.add(trace(1, "start", output={"text": "a stolen card"}), last(1, "failed"), last(2))

    assert Store is RunStore
    assert events(Store(store_path(name)).runs(status="failed", text="stolen card")) == [1]


def test_filters_combine(store, writing):
    texts = ["My card was stolen", "Où est ma CARTE?", "the card fee", "カードを紛失", "fee"]
    for n, text in enumerate(texts):
        writing.add(trace(n, "start", at=ago(1000 - 100 * n), output={"text": text}))
    writing.add(last(0), last(2, "failed"), trace(3, "ask", **WAITS), last(4, "failed"))

    assert events(store.runs()) == [4, 3, 2, 1, 0]
    for filters, expected in [
        ({"status": "failed"}, [4, 2]),
        ({"status": "running"}, [1]),
        ({"status": "waiting"}, [3]),
        ({"node": "sort"}, [4, 2, 0]),
        ({"node": "sort", "status": "succeeded"}, [0]),
        ({"since": ago(950), "until": ago(750)}, [2, 1]),
        ({"event_id": "T-2"}, [2]),
        ({"event_id": "T-2", "status": "succeeded"}, []),
        ({"event_id": "T-2", "text": "fee"}, [2]),
        ({"text": "CARD"}, [2, 0]),
        ({"text": "fee card"}, [2]),
        ({"text": "ou carte"}, [1]),
        ({"text": "紛失"}, [3]),
        ({"text": "shop closed", "until": ago(750)}, [2]),
        ({"text": run_id(3)[:8]}, [3]),
        ({"text": run_id(3), "status": "failed"}, []),
        ({"text": "text"}, []),
    ]:
        assert events(store.runs(**filters)) == expected, filters
    assert store.runs(event_id="T-0").runs[0].preview == texts[0]


@pytest.mark.parametrize(
    "text", ['"', "a OR b", "' OR 1=1 --", "*", "NEAR(a b)", "\0", "\ud800", "terms:card", "=", "%"]
)
def test_what_is_searched_for_stays_text(store, writing, text):
    writing.add(last(1, output="a card"))
    for key in ("text", "node", "event_id"):
        assert store.runs(**{key: text}).runs == []


def test_a_bad_argument_says_what_is_allowed(store):
    with pytest.raises(AgentsStreamError, match="Did you mean 'failed'"):
        store.runs(status="faild")
    with pytest.raises(AgentsStreamError, match="no cursor"):
        store.runs(cursor="-1")


@pytest.mark.parametrize("filters", [{}, {"status": "succeeded"}])
def test_pages_hold_each_run_once_while_more_arrive(store, writing, filters):
    same_instant = ago(60)
    writing.add(*(last(n, at=same_instant) for n in range(250)))
    seen, cursor = [], None
    for n in range(250, 255):
        page = store.runs(cursor=cursor, **filters)
        seen, cursor = seen + events(page), page.next
        writing.add(last(n))
    assert sorted(seen) == list(range(250))
    assert cursor is None


def test_a_repeated_record_changes_nothing(store, writing):
    record = last(1, usage={"input_tokens": 7, "cost": 0.1}, output={"topic": "fee"})
    writing.add(record)
    before = store.totals(), store.labels(), store.run(run_id(1))
    writing.add(record, record)
    assert (store.totals(), store.labels(), store.run(run_id(1))) == before
    assert before[0].flow.usage.input_tokens == 7


@pytest.mark.parametrize("order", [(1, 2), (2, 1), (1, 2, 1)])
def test_only_the_highest_attempt_counts(store, writing, order):
    attempts = {
        1: last(1, "failed", at=ago(100), usage={"cost": 0.1}),
        2: trace(1, attempt=2, usage={"cost": 0.2}, output={"topic": "card"}),
    }
    for number in order:
        writing.add(attempts[number])
    totals, detail = store.totals(), store.run(run_id(1))
    sort = totals.nodes["sort"]
    assert (sort.succeeded, sort.failed, sort.repeats, sort.usage.cost) == (1, 0, 1, 0.2)
    assert (totals.flow.started, totals.flow.finished) == (1, 0)
    assert (detail.run.status, detail.run.steps, detail.run.error) == ("running", 1, None)
    assert detail.run.usage.cost == pytest.approx(0.2)
    assert [(each.trace.attempt, each.counts) for each in detail.attempts] == [
        (1, False),
        (2, True),
    ]
    assert store.runs(status="failed").runs == []
    assert sum(point.failed for point in store.series(ago(300), node="sort")) == 0


def test_of_two_records_of_one_attempt_the_later_counts(store, writing):
    writing.add(last(1, output={"topic": "card"}), last(1, output={"topic": "fee"}))
    assert store.labels() == {"sort": {"topic": {"fee": 1}}}
    assert store.totals().flow.succeeded == 1


def test_offsets_that_the_store_covers_are_skipped_after_a_restart(store, sorter, writing):
    path = store.path.with_name("other.sqlite")
    records = [TraceRecord(0, n, 0, b"no trace") for n in range(3)]
    for count in (2, 3):
        with StoreWriter.open(path) as writer:
            writer.ingest(records[:count], writing.plan)
    assert (writer.pulse.read, writer.pulse.malformed) == (3, 3)


@pytest.mark.parametrize("kind", ["question", "timer", "event"])
def test_a_run_waits_until_its_node_goes_on(store, writing, kind):
    writing.add(trace(1, "ask", "waiting", output={"waits_for": [kind]}), trace(1, "other_branch"))
    assert store.run(run_id(1)).run.status == "waiting"
    writing.add(trace(1, "ask", step_id="again"))
    assert store.run(run_id(1)).run.status == "running"
    assert store.totals().nodes["ask"].finished == 1


def test_a_child_run_is_listed_but_counts_only_at_its_nodes(store, writing):
    parent = {"flow": "above", "node": "call", "run_id": run_id(0), "wait_id": "w", "slot": "0"}
    writing.add(last(1, parent=parent))
    (run,), totals = store.runs().runs, store.totals()
    assert (run.status, run.parent_run_id) == ("succeeded", run_id(0))
    assert (totals.flow.started, totals.flow.finished, totals.nodes["sort"].finished) == (0, 0, 1)


def test_the_store_sums_up_each_nodes_figures(store, writing):
    match = {"name": "guardrail pii", "started_at": ago(1).isoformat()}
    match["attributes"] = {"agents_stream.guardrail.check": "pii"}
    writing.add(
        last(1, usage={"memory_answers": 1}, output={"topic": "card", "urgent": True}),
        last(2, usage={"model_calls": 2, "cost": 0.25}, output={"topic": "card", "note": "x"}),
        last(3, spans=[match, match], output={"topic": "[EMAIL]"}),
        last(4, output=None),
        last(5, "blocked", spans=[match]),
    )
    sort = store.totals().nodes["sort"]
    assert (sort.memory_share, sort.guardrail_matches) == (0.2, {"pii": 3})
    assert (sort.usage.model_calls, sort.usage.cost, sort.blocked) == (2, 0.25, 1)
    assert store.labels() == {"sort": {"topic": {"card": 2, "(other)": 1}, "urgent": {"true": 1}}}


def test_percentiles_are_within_two_percent(store, writing):
    chance = random.Random(1)
    durations = sorted(chance.lognormvariate(5, 2) for _ in range(1000))
    writing.add(*(last(n, ms=ms) for n, ms in enumerate(durations)))
    sort = store.totals().nodes["sort"]
    exact = [durations[rank - 1] for rank in (500, 950, 990)]
    assert [sort.p50_ms, sort.p95_ms, sort.p99_ms] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("seconds", [300, 3600, 7 * 86400])
def test_a_series_has_each_step_where_it_ended(store, writing, seconds):
    moments = [ago(seconds * share) for share in (0.9, 0.5, 0.5, 3)]
    writing.add(*(last(n, at=at, ms=0) for n, at in enumerate(moments)))
    points = store.series(ago(seconds), node="sort")
    filled = [point for point in points if point.finished]
    assert 50 <= len(points) <= 70
    assert [point.finished for point in filled] == [1, 2]
    for point, at in zip(filled, moments, strict=False):
        assert point.at <= at < point.at + timedelta(seconds=point.seconds)
    assert store.totals(ago(seconds)).flow.finished == 3


@pytest.mark.parametrize(
    "record",
    [
        None,
        b"\xff",
        b"[" * 5000,
        {"v": 2},
        last(1, run_id=""),
        last(1, node=""),
        last(1, attempt=2**70),
        last(1, duration_ms=-1),
        last(1, duration_ms=1e300),
        last(1, usage={"cost": float("nan")}),
        last(1, started_at="9999-12-31T23:59:59Z"),
        last(1, started_at="2026-01-01T00:00:00"),
        json.dumps(last(1, output="\ud800")).encode(),
    ],
)
def test_a_malformed_record_is_counted_and_skipped(store, writing, record):
    writing.add(last(0), record, last(2))
    assert events(store.runs()) == [2, 0]
    assert (store.pulse().read, store.pulse().malformed) == (3, 1)


def test_retention_keeps_what_waits_or_is_recent_and_the_totals(store, writing):
    old = ago(3 * 86400)
    writing.add(*(last(n, at=old, output="card") for n in range(10, 610)))
    writing.add(trace(1, at=old, **WAITS), trace(2, "start", at=old), last(2), last(3))
    list(writing.writer.prune(86400))
    assert sorted(events(store.runs())) == [1, 2, 3]
    assert store.runs(text="card").runs == []
    assert len(writing.writer.attempts_after(0, 1000)) == 4
    assert store.totals().flow.succeeded == 602


def test_there_is_one_writer(store, writing):
    with (
        pytest.raises(SetupError, match="Another monitor"),
        StoreWriter.open(store.path, rebuild=True),
    ):
        pass
    assert not writing.writer.is_deleted


@pytest.mark.parametrize("flaw", ["its format is 99", "not a database"])
def test_an_unusable_store_is_kept_until_a_rebuild_is_asked_for(store, flaw):
    store.path.parent.mkdir(parents=True)
    if "format" in flaw:
        with closing(sqlite3.connect(store.path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        store.path.write_bytes(b"damaged" * 100)
    with pytest.raises(SetupError, match=f"{flaw}.*--rebuild"):
        store.runs()
    with pytest.raises(SetupError, match=f"{flaw}.*--rebuild"), StoreWriter.open(store.path):
        pass
    with StoreWriter.open(store.path, rebuild=True):
        assert store.runs().runs == []
