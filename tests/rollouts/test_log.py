"""The deploy log's signatures and chain, and the changes that are worked out from it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents_stream import DeployError
from agents_stream.cli.options import parse_moment
from agents_stream.core.component import parse_share
from agents_stream.rollouts import changes, sides
from agents_stream.runtime.base import Record
from agents_stream.runtime.deployments import DeployLog, RollbackRule, StoredVersion, signed


def stored(version):
    return StoredVersion(version=version, digest=version, flows={}, input={}, labels={})


def record_of(deployment, key="key"):
    topic, name, value, headers, _ = signed(deployment, key)
    return Record(topic, 0, 0, 0, name, value, headers)


def history(*versions, key="key", flow="desk", log=None):
    log, records = log or DeployLog(flow, [key]), []
    for version in versions:
        records.append(record_of(changes.to_deploy(log, stored(version)), key))
        assert log.apply(records[-1]) is None
    return log, records


def read(records, keys=("key",)):
    log = DeployLog("desk", keys)
    for record in records:
        log.apply(record)
    return [each.version for each in log.history]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_no_copy_or_alteration_of_records_changes_the_history(data):
    _, records = history("a", "b", "c")
    log = list(records)
    for _ in range(data.draw(st.integers(1, 5))):
        copy = data.draw(st.sampled_from(records))
        if data.draw(st.booleans()):
            value, at = bytearray(copy.value), data.draw(st.integers(0, len(copy.value) - 1))
            value[at] ^= data.draw(st.integers(1, 255))
            copy = copy._replace(value=bytes(value))
        log.insert(data.draw(st.integers(0, len(log))), copy)
    assert read(log) == ["a", "b", "c"]


def test_another_flows_or_clusters_records_are_refused():
    _, ours = history("a")
    assert read(ours + history("x", "y")[1] + history("x", flow="other")[1]) == ["a"]
    assert read(history("x", flow="other")[1]) == []


def test_of_two_changes_at_once_the_first_counts():
    log, records = history("a")
    rivals = [record_of(changes.to_deploy(log, stored(version))) for version in "bc"]
    assert read(records + rivals) == read(records + rivals, keys=None) == ["a", "b"]


def test_one_deploy_under_a_new_key_lets_the_old_one_go():
    _, records = history("a", "b", key="old")
    both = DeployLog("desk", ["new", "old"])
    assert [both.apply(record) for record in records] == [None, None]
    assert read(records, ["new"]) == []
    records += history("c", key="new", log=both)[1]
    assert read(records, ["new"]) == ["a", "b", "c"]


def test_rollbacks_end_trials_first_and_then_go_back_one_at_a_time():
    def make(deployment):
        assert log.apply(record_of(deployment)) is None
        return log.head.serving, log.head.shadow and log.head.shadow.version

    log, _ = history("aaaa", "bbbb", "cccc", "aaaa", "dddd")
    make(changes.to_canary(log, stored("e"), 0.1, RollbackRule(max_failures=0.5)))
    first = log.head.canary
    assert make(changes.to_shadow(log, stored("f"), 10, None)) == (["dddd", "e"], "f")
    make(changes.to_canary(log, stored("e"), 0.5, None))
    assert log.head.canary == first.replace(share=0.5)
    make(changes.to_retire(log, "cccc"))
    assert [make(changes.to_rollback(log)) for _ in range(3)] == [([v * 4], None) for v in "dab"]
    with pytest.raises(DeployError, match="no version before bbbb"):
        changes.to_rollback(log)


def test_the_intervals_are_the_textbooks():
    assert sides.share(8, 10).model_dump() == pytest.approx(
        {"value": 0.8, "low": 0.4902, "high": 0.9433}, abs=1e-4
    )
    assert sides.mean([4, 5, 6]).model_dump() == pytest.approx(
        {"value": 5, "low": 2.516, "high": 7.484}, abs=1e-3
    )
    assert sides.quantile(range(1, 101), 0.5).model_dump() == {"value": 50, "low": 40, "high": 61}
    assert sides.quantile([1, 2, 3], 0.95).high is None


@pytest.mark.parametrize("text", ["10%", "10 %", "0.1", ".1", "0,1", "10,0%"])
def test_a_share_as_people_type_it(text):
    assert parse_share(text) == pytest.approx(0.1)


@pytest.mark.parametrize("text", ["10", "1", "101%", "-5%", "ten", "", "nan"])
def test_a_share_that_is_ambiguous_or_none(text):
    with pytest.raises(ValueError, match="with the % sign"):
        parse_share(text)


@pytest.mark.parametrize("text", ["2", "yesterday", "2026-05-28T09:00", "28/05/2026"])
def test_a_time_that_is_ambiguous_or_none(text):
    with pytest.raises(ValueError, match=r"is no time|no time zone"):
        parse_moment(text)


def test_a_refused_option_says_why_and_a_printed_time_can_be_given_back(offline):
    assert "with the % sign" in offline("deploy", "flow.yaml", "--share", "10", expect=2).stderr
    assert "like 500ms" in offline("worker", "flow.yaml", "--grace", "soon", expect=2).stderr
    assert parse_moment("2026-05-28 09:00:00 UTC") == parse_moment("2026-05-28T11:00+02:00")
