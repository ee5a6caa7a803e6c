"""The run list's filters and counts, and that they agree with the overview's figures."""

import random
from datetime import timedelta

import pytest

from agents_stream.core.errors import AgentsStreamError
from agents_stream.engine.start import retry_id
from agents_stream.monitor.overview import overview_of
from tests.monitor.traces import ago, last, matched, recall, run_id, tool_call, trace

PARENT = {"flow": "caller", "node": "call", "run_id": run_id("caller"), "wait_id": "w", "slot": "0"}


def found(store, **filters):
    page = store.runs(**filters, count=True)
    assert page.total == len(page.runs)
    return sorted(int(run.event_id.removeprefix("T-")) for run in page.runs)


def retry_of(n, status="succeeded", **fields):
    return last(n, status, run_id=retry_id(run_id(n)), **fields)


def test_runs_are_found_by_what_their_steps_did(store, writing):
    block = {"code": "guardrail", "message": "Too much.", "node": "sort"}
    writing.add(
        last(1, output={"topic": "card", "urgent": True}, spans=[tool_call("find_order")]),
        last(2, output={"topic": "fee"}, spans=[matched("pii")], tenant="north"),
        last(3, spans=[tool_call("find_order", "404"), matched("rule")], flow_version="2"),
        last(4, "blocked", spans=[tool_call("pay", "Too much.")], error=block),
    )
    assert found(store, label="sort.topic=card") == found(store, label="sort.urgent=true") == [1]
    assert found(store, guardrail="pii") == found(store, tenant="north") == [2]
    assert found(store, guardrail="*") == [2, 3]
    assert found(store, tool_error="find_order") == found(store, tool_error="*") == [3]
    assert found(store, version="2") == found(store, guardrail="*", event_id="T-3") == [3]
    assert found(store, guardrail="*", text=run_id(2)[:6], by="step") == [2]
    for hostile in ('"', "a OR b", "\ud800", "%", "x" * 50_000):
        assert found(store, label=hostile, by="step") == found(store, tenant=hostile) == []
    assert store.choices().model_dump() == {
        "node": ["sort"],
        "label": ["sort.topic=card", "sort.topic=fee", "sort.urgent=true"],
        "guardrail": ["pii", "rule"],
        "tool_error": ["find_order"],
        "version": ["1", "2"],
        "tenant": ["north"],
        "has_children": False,
        "removed_before": None,
    }
    with pytest.raises(AgentsStreamError, match="'model_cal' is not a kind of step"):
        store.runs(step="model_cal")


@pytest.mark.parametrize("order", [1, -1])
def test_only_a_steps_highest_attempt_is_found(store, writing, order):
    attempts = [
        trace(1, output={"topic": "card"}, spans=[matched("pii"), matched("rule")]),
        trace(1, output={"topic": "fee"}, attempt=2),
    ]
    writing.add(trace(1, "start", spans=[matched("pii")]))
    for each in attempts[::order]:
        writing.add(each)
    for by in ("start", "step"):
        assert found(store, label="sort.topic=fee", by=by) == [1]
        assert found(store, guardrail="pii", by=by) == [1]
        assert found(store, label="sort.topic=card", by=by) == []
        assert found(store, guardrail="rule", by=by) == []
    assert found(store, guardrail="pii", node="sort", by="step") == []


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("at_once", [False, True])
def test_a_failure_is_retried_once_its_retry_has_begun(store, writing, order, at_once):
    traces = [last(1, "failed"), last(2, "failed"), retry_of(1, "failed")][::order]
    for batch in [traces] if at_once else [[each] for each in traces]:
        writing.add(*batch)
    writing.add(last(1, "failed", attempt=2))
    (retried,) = store.runs(retried=True).runs
    assert (retried.run_id, retried.status) == (run_id(1), "failed")
    assert {run.run_id for run in store.runs(retried=False).runs} == {run_id(2), retried.retried_by}
    assert (store.totals().flow.failed, store.totals().flow.retried) == (3, 1)


@pytest.mark.parametrize("minutes", [15, 60, 1440, 10_080])
def test_the_overviews_figures_agree_with_each_other_and_with_the_list(store, writing, minutes):
    chance = random.Random(minutes)
    for n in range(120):
        ended, status = chance.uniform(1, 90 * minutes), chance.choice(["succeeded", "failed"])
        child = {"parent": PARENT} if n % 10 == 0 else {}
        step = {"output": {"topic": chance.choice(["card", "fee"])}, "at": ago(ended), **child}
        writing.add(
            trace(n, "start", at=ago(ended + chance.uniform(0, 20 * minutes)), **child),
            trace(n, step_id="in a loop", spans=[matched("pii")] * (n % 3), **step),
            last(n, status, **step),
            *([retry_of(n, at=ago(1))] if status == "failed" and n % 2 else []),
        )
    overview = overview_of(store, minutes * 60)
    flow, since = overview.totals.flow, overview.since

    def listed(**filters):
        return store.runs(**{"since": since} | filters, count=True)

    assert 0 <= (ago(minutes * 60) - since).total_seconds() < overview.points[0].seconds + 60
    assert 0 < flow.retried < flow.failed
    assert flow.finished == sum(point.finished for point in overview.points)
    assert flow.started == listed(children=False).total != flow.finished
    assert flow.retried == listed(children=False, by="end", retried=True).total
    for point in overview.points:
        during = {"since": point.at, "until": point.at + timedelta(seconds=point.seconds)}
        assert point.failed == listed(children=False, by="end", status="failed", **during).total
    sort = overview.totals.nodes["sort"]
    assert sort.succeeded == listed(by="step", node="sort", step="succeeded").hits
    assert sort.guardrail_matches["pii"] == listed(by="step", guardrail="*").hits
    cards = listed(by="step", label="sort.topic=card")
    assert overview.labels["sort"]["topic"]["card"] == cards.hits > cards.total


def test_a_step_that_waits_counts_once_in_the_share_from_memory(store, writing):
    writing.add(
        trace(1, status="waiting", usage={"memory_answers": 1}, spans=[recall("memory")]),
        trace(2, status="waiting", spans=[recall("model")]),
        last(3, spans=[recall("model")]),
    )
    assert store.totals().nodes["sort"].memory_share == pytest.approx(1 / 3)
    writing.add(last(1, step_id="resumed"), last(2, step_id="resumed"))
    assert store.totals().nodes["sort"].memory_share == pytest.approx(1 / 3)


def test_forget_and_retention_leave_nothing_that_the_filters_added(store, writing):
    failed = last(1, "failed", tenant="planted", spans=[tool_call("planted", "404")])
    writing.add(failed, last(2, at=ago(100)))
    traces = [b"planted", b"planted".hex().encode(), retry_id(run_id(1)).encode()]

    def stored():
        return b"".join(each.read_bytes() for each in store.path.parent.iterdir())

    assert all(each in stored() for each in traces)
    writing.writer.forget([run_id(1)])
    assert not any(each in stored() for each in traces)
    assert (store.choices().tenant, found(store, by="step")) == ([], [2])
    list(writing.writer.prune(50))
    assert ago(100) < store.choices().removed_before < ago(50)
    assert found(store, by="end") == found(store, by="step") == []
