import pytest

from tests.chaos.conversations import SHORT, ConversationChaos


@pytest.mark.timeout(480)
def test_every_key_stays_in_order_and_exact(tmp_path):
    with ConversationChaos(tmp_path, seed=7, keys=60) as chaos:
        report = chaos.run(SHORT)
    assert report.passed, str(report)
