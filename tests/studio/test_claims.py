import pytest

from agents_stream.studio import claims as module
from agents_stream.studio.claims import Claims
from agents_stream.studio.errors import Conflict


def test_each_holder_gets_the_first_free_one_and_keeps_only_that():
    claims = Claims()
    assert [claims.claim(holder, holder, ["a", "b"]) for holder in "xyz"] == ["a", "b", None]
    assert claims.claim("x", "x", ["c"]) == "c"
    assert claims.names() == {"b": "y", "c": "x"}
    with pytest.raises(Conflict, match="y has claimed it"):
        claims.check("b", "x")
    assert claims.claim("x", "x", ["b"], take_over=True) == "b"
    claims.check("b", "x")
    assert claims.claim("y", "y", ["b"]) is None


def test_a_claim_lapses_and_a_decided_escalation_is_not_offered(monkeypatch):
    claims = Claims()
    monkeypatch.setattr(module, "LEASE_SECONDS", 0)
    claims.claim("x", None, ["b"])
    claims.note_decided("a")
    assert claims.names() == {}
    assert claims.claim("y", None, ["a", "b"]) == "b"
