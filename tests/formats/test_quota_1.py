"""`quota_v1/` is a quota's log, with the wait that each claim was given. It never changes."""

import json
from pathlib import Path

from agents_stream.models.quotas.claims import Claim, ClaimLog
from tests.formats.stored_topics import assert_open_whole

LINES = (Path(__file__).with_name("quota_v1") / "claims.jsonl").read_text().splitlines()
STORED = [json.loads(line) for line in LINES]


def test_its_claims_open_whole_and_get_the_turns_that_they_had():
    # Workers of two releases share a quota only if both work out the same schedule.
    assert_open_whole([each["value"] for each in STORED], "quota_claim")
    log = ClaimLog()
    waits = [log.add(Claim.model_validate_json(e["value"]), e["timestamp"]) for e in STORED]
    assert [round(wait, 3) for wait in waits] == [each["wait"] for each in STORED]
