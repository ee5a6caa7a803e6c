import pytest

from tests.chaos.run import SHORT, Chaos


@pytest.mark.timeout(480)
def test_nothing_is_lost_or_duplicated(tmp_path):
    with Chaos(tmp_path, seed=7, events=2000, storm=5) as chaos:
        report = chaos.run(SHORT)
    assert report.passed, str(report)
    assert report.figures["runs cancelled"] > 0


def test_the_audit_fails_when_the_checkpoint_is_broken(tmp_path):
    with Chaos(tmp_path, seed=7, events=400, workers=1, breakage="forget-unfinished") as chaos:
        report = chaos.run(["kill"])
    assert report.faults["lost"] > 0
    assert not report.passed
