import time

import faust
import pytest

from agents_stream import load_flow
from agents_stream.core.errors import FlowError
from agents_stream.monitor.config import load_config
from agents_stream.monitor.escalations import Opened
from agents_stream.monitor.rules import breach_of
from agents_stream.monitor.windows import RecentTallies
from tests.monitor.traces import ago, last, trace


@pytest.fixture
async def judge(store, writing, sorter):
    """Judges one rule, on tables that are filled from the store as at a start."""

    def judge(later=0, opened=(), **rule):
        (rule,) = load_config(sorter(alerts={"it": rule})).settings.alerts.values()
        return breach_of(rule, RecentTallies(faust.App("test"), store), opened, time.time() + later)

    return judge


def test_error_rate_fires_only_above_its_threshold(writing, judge):
    writing.add(*(last(n, "failed", at=ago(400)) for n in range(100, 200)))
    writing.add(*(last(n, status) for n, status in enumerate(["failed"] * 2 + ["blocked"] * 8)))
    writing.add(trace(50, status="failed"))
    assert judge(type="error_rate", above=0.1).message == (
        "2 of 10 runs failed in the last 5 min: 20.0%, over 10.0%."
    )
    assert judge(type="error_rate", above=0.2) is None
    assert judge(type="error_rate", above=0.2, node="sort").value == 3 / 11
    assert judge(type="error_rate", above=0.1, min_count=11) is None
    assert judge(type="error_rate", above=0.1, later=310) is None


def test_latency_fires_on_its_node_and_percentile(writing, judge):
    writing.add(*(last(n, ms=3000 if n < 2 else 100) for n in range(20)))
    assert judge(type="latency", above="2s", node="sort").value == pytest.approx(3, rel=0.02)
    assert judge(type="latency", above="2s", percentile=90) is None
    assert judge(type="latency", above="2s", min_count=21) is None


def test_spending_is_summed_over_its_window(writing, judge):
    usage = {"cost": 0.1, "input_tokens": 900, "output_tokens": 100}
    ages = (0, 0, 0, 2 * 3600, 20 * 86400)
    writing.add(*(last(n, at=ago(age), usage=usage) for n, age in enumerate(ages)))
    assert judge(type="spending", above=0.3) is None
    assert judge(type="spending", above=0.3, window="1d").value == 0.4
    assert judge(type="spending", above=0.3, window="30d").value == 0.5
    assert judge(type="spending", above=2999, unit="tokens").value == 3000
    assert judge(type="spending", above=0, node="start") is None


def test_label_shift_fires_when_the_mix_of_labels_changes(writing, judge):
    rule = {"type": "label_shift", "node": "sort", "output": "topic", "min_count": 10}
    writing.add(*(last(n, output={"topic": "fee" if n < 8 else "card"}) for n in range(10)))
    assert judge(**rule) is None
    before = ["fee"] * 5 + ["card"] * 15
    writing.add(*(last(n, at=ago(9000), output={"topic": t}) for n, t in enumerate(before, 10)))
    shift = judge(**rule)
    assert shift.value == 0.55
    assert "'fee' went from 25% to 80%" in shift.message
    assert judge(**rule, above=0.55) is None
    assert judge(**rule, baseline="1h") is None


def test_overdue_escalation_fires_once_one_has_waited_too_long(judge):
    opened = [Opened("sort", time.time() - 100), Opened(None, time.time() - 7200)]
    assert judge(type="overdue_escalation", above="1m", opened=opened).message == (
        "2 escalations open for over 1 min; the oldest for 2 h."
    )
    assert judge(type="overdue_escalation", above="1h", node="sort", opened=opened) is None


def test_escalation_deadline_fires_for_those_that_are_nearly_due(judge):
    now = time.time()
    opened = [Opened("sort", now, now + 1800), Opened(None, now, now + 120), Opened("sort", 0)]
    near = judge(type="escalation_deadline", within="1h", opened=opened)
    assert near.message.startswith("2 escalations due within 1 h; the first in ")
    assert (near.value, near.threshold) == (pytest.approx(120, abs=10), 3600)
    assert judge(type="escalation_deadline", within="1m", opened=opened) is None
    assert judge(type="escalation_deadline", within="20m", node="sort", opened=opened) is None
    late = judge(type="escalation_deadline", within="1m", node="sort", opened=opened, later=9000)
    assert late.message.endswith("the first 2 h ago.")


@pytest.mark.parametrize("load", [load_flow, load_config])
@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"type": "latency", "above": 1, "node": "srot"}, "node: unknown node 'srot'. Did you"),
        ({"type": "label_shift", "node": "sort", "output": "topik"}, "Did you mean 'topic'"),
        ({"type": "label_shift", "node": "sort", "output": "note"}, "no enum or boolean output"),
        ({"type": "errorrate", "above": 0.1}, "Did you mean 'error_rate'"),
        ({"type": "error_rate", "above": 5}, "Write 5% as 0.05"),
        ({"type": "error_rate", "above": 0.1, "windw": "1m"}, "Did you mean 'window'"),
        ({"type": "spending", "above": 1, "window": "1s"}, "from 5s to 31d"),
        ({"type": "escalation_deadline"}, "the key 'within' is missing"),
        ({"type": "backlog_age", "above": "soon"}, "is not a duration"),
        ({"type": "dead_letters", "above": -1}, "greater than or equal to 0"),
        ({"type": "overdue_escalation"}, "the key 'above' is missing"),
        ({"type": "latency", "above": "${NOT_SET_ANYWHERE}"}, "is not set"),
    ],
)
def test_a_bad_rule_is_found_at_its_line(sorter, load, rule, words):
    path = sorter(alerts={"it": rule})
    with pytest.raises(FlowError) as raised:
        load(path)
    (problem,) = raised.value.problems
    assert words in problem.message
    assert problem.message.startswith("monitor.alerts.it")
    assert problem.line == len(path.read_text().splitlines())


def test_check_warns_of_a_cost_rule_with_no_price(sorter):
    (warning,) = load_flow(sorter(alerts={"it": {"type": "spending", "above": 1}})).warnings
    assert "no model has a `price`" in warning.message
