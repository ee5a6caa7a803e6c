"""The audit passes a right record of one key, and names the fault in each doctored one."""

from datetime import UTC, datetime

import pytest

from tests.chaos.conversation_audit import CHECKS, Evidence, audit

# Each message's time and kind, by its ID.
MESSAGES = {
    "a": (0, "say"),
    "b": (0.4, "say"),
    "c": (0.8, "solve"),  # max_delay ends the burst here
    "d": (1.2, "thanks"),
    "e": (10, "solve"),
    "f": (11, "solve"),
    "g": (1000, "refund"),
    "h": (1002, "refund"),
    "i": (1004, "poison"),
}
# Each run's merged events, its own, those delivered to it, its start, its end and its ending.
RUNS = [
    ("ab", "c", "d", 1, 1.5, "closed"),
    ("", "e", "", 10.5, 11.1, "superseded"),
    ("", "f", "", 11.5, 14, "nudged"),
    ("", "g", "", 1000.5, 1002.1, "superseded"),
    ("", "h", "", 1002.5, 1003.5, "closed"),
    ("", "i", "", 1004.5, 1005, "script_error"),
]
STATUSES = {"superseded": "blocked", "script_error": "failed"}


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def ended(ending):
    status = STATUSES.get(ending)
    if status:
        return {"status": status, "output": None, "error": {"code": ending}}
    return {"status": "succeeded", "output": ending, "error": None}


def envelope(id, at, kind="say", type="message"):
    return {"key": "T", "at": at, "type": type, "data": {"id": id, "kind": kind}}


@pytest.fixture
def evidence():
    upstream = [envelope(id, *message) for id, message in MESSAGES.items()]
    upstream += [envelope("a", 2000), envelope("z", 2001, type="typing")]
    results, receipts, published, prompts = [], [], [], []
    for number, (merged, id, delivered, began, finished, ending) in enumerate(RUNS, 1):
        taken = dict.fromkeys(merged, "merged") | dict.fromkeys(delivered, "delivered")
        listed = [{"run_id": id, "event_id": each, "status": how} for each, how in taken.items()]
        receipts += map(dict, listed)
        results.append(
            {"run_id": id, "event_id": id, "event_ids": [*merged, id, *delivered]}
            | {"conversation_key": "T", "receipts": listed, **ended(ending)}
            | {"started_at": iso(began), "finished_at": iso(finished)}
        )
        text, state = " ".join(merged + id), {"runs": number, "thanks": int(number > 1)}
        prompts.append([*(record["text"] for record in published[-2:]), text])
        published.append(
            {"key": "T", "at": began + 0.1, "run_id": id, "text": text, "state": state}
        )
    ledger = {"received": 6, "skipped": 1, "duplicates": 1, "merged": 2, "delivered": 1}
    ledger |= {"succeeded": 3, "blocked": 2, "failed": 1, "nodes": {"hold": {"waits": 0}}}
    return Evidence(
        sent=len(upstream),
        upstream=upstream,
        results=results,
        receipts=receipts,
        published=published,
        escalations=[
            {"id": "ask-g", "run_id": "g", "status": "cancelled"},
            {"id": "ask-h", "run_id": "h", "status": "decided"},
        ],
        decisions=[{"key": "ask-h", "at": 1003, "outcome": "approve"}],
        dead=[{"run_id": "i"}],
        stored={"T": {"state": {"runs": 6, "thanks": 1}, "idle_since": 1005}},
        prompts=prompts,
        strikes=[10.55],
        ledger=ledger | dict.fromkeys(("queued", "waiting", "running", "backlog"), 0),
    )


DOCTORED = [
    ("lost", lambda e: e.results.pop()),
    ("lost", lambda e: e.receipts.pop()),
    ("lost", lambda e: e.upstream.pop()),
    ("duplicated", lambda e: e.results.append(e.results[0])),
    ("duplicated", lambda e: e.receipts.append(e.receipts[0] | {"event_id": "e"})),
    ("skipped events that ran", lambda e: e.results[1].update(event_id="z")),
    ("receipts that differ from their run's", lambda e: e.receipts[0].update(run_id="e")),
    ("runs out of order", lambda e: e.results[1].update(started_at=iso(15))),
    ("runs that overlap", lambda e: e.results[1].update(finished_at=iso(11.6))),
    # With these timestamps, `b` is too late for the burst of `a`, and `d` is in time for it.
    ("runs with the wrong events", lambda e: e.upstream[1].update(at=0.5)),
    ("runs with the wrong events", lambda e: e.upstream[3].update(at=0.9)),
    # A wait that timed out though an event was in time, and one that an event ended far too late.
    ("runs with the wrong ending", lambda e: e.results[1].update(ended("nudged"))),
    ("runs with the wrong ending", lambda e: e.results[2].update(ended("superseded"))),
    # An escalation that was cancelled before any newer event, and one against its decision.
    ("runs with the wrong ending", lambda e: e.results[3].update(finished_at=iso(1001))),
    ("runs with the wrong ending", lambda e: e.decisions[0].update(outcome="reject")),
    ("timers that fired early", lambda e: e.results[1].update(started_at=iso(10.4))),
    ("timers that fired early", lambda e: e.results[2].update(finished_at=iso(13))),
    ("runs that saw a wrong counter", lambda e: e.published[2]["state"].update(runs=2)),
    ("keys with a wrong stored counter", lambda e: e.stored["T"]["state"].update(thanks=2)),
    ("keys with a wrong stored counter", lambda e: e.stored.clear()),
    ("keys left busy", lambda e: e.stored["T"].pop("idle_since")),
    ("model calls with a wrong history", lambda e: e.prompts[3].pop(1)),
    ("keys with wrong published records", lambda e: e.published.append(e.published[-1])),
    ("keys with wrong published records", lambda e: e.published.pop(1)),
    ("keys with wrong published records", lambda e: e.published.reverse()),
    ("decisions overruled", lambda e: e.decisions.append({"key": "ask-g", "at": 1001})),
    ("escalations not closed once", lambda e: e.escalations.append(e.escalations[0])),
    ("escalations not closed once", lambda e: e.escalations[0].update(status="open")),
    ("wrong dead letters", lambda e: e.dead.clear()),
    ("waits left behind", lambda e: e.ledger["nodes"]["hold"].update(waits=1)),
    ("ledger lines that are off", lambda e: e.ledger.update(merged=3)),
    ("ledger lines that are off", lambda e: e.ledger.update(queued=1)),
    ("faults that hit no running step", lambda e: e.strikes.append(13)),  # a run only waits then
    ("faults that hit no running step", lambda e: e.strikes.append(None)),
    ("cases that never came up", lambda e: e.decisions[0].update(at=1004.2)),
]


def test_a_right_record_passes(evidence):
    assert (report := audit(evidence)).passed, str(report)


@pytest.mark.parametrize(("check", "doctor"), DOCTORED, ids=[check for check, _ in DOCTORED])
def test_a_doctored_record_fails(evidence, check, doctor):
    doctor(evidence)
    assert (report := audit(evidence)).faults[check], str(report)
    assert not report.passed


def test_every_check_is_shown_to_fail():
    assert {check for check, _ in DOCTORED} == set(CHECKS)
