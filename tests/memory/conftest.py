import pytest

from tests.memory.tickets import TICKETS, table


@pytest.fixture(autouse=True)
def past(write, monkeypatch, tmp_path):
    monkeypatch.setenv("AGENTS_STREAM_HOME", str(tmp_path / "home"))
    return write("past.csv", table(TICKETS))
