"""Works out what `desk.yaml` must do with upstream's records, and holds its topics against that.

It reads with librdkafka, and uses none of the product's code.
"""

import json
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from tests.chaos.audit import Audit

# As in desk.yaml.
DEBOUNCE, MAX_DELAY, WAIT_TIMEOUT, HISTORY = 0.5, 1, 2, 2
NO_STATE = {"runs": 0, "thanks": 0}

# A run in which one of these never came up has not tested it, and fails.
CASES = (
    "skipped",
    "duplicates",
    "merged",
    "bursts cut by max_delay",
    "waits that took an event",
    "waits superseded",
    "waits timed out",
    "escalations superseded",
    "decisions before the next event",
    "planted failures",
)
CHECKS = (
    "lost",
    "duplicated",
    "skipped events that ran",
    "receipts that differ from their run's",
    "runs out of order",
    "runs that overlap",
    "runs with the wrong events",
    "runs with the wrong ending",
    "timers that fired early",
    "runs that saw a wrong counter",
    "keys with a wrong stored counter",
    "keys left busy",
    "model calls with a wrong history",
    "keys with wrong published records",
    "decisions overruled",
    "escalations not closed once",
    "wrong dead letters",
    "waits left behind",
    "ledger lines that are off",
    "faults that hit no running step",
    "cases that never came up",
)


@dataclass
class Evidence:
    """Each list has its topic's values in order, with the record's `key` and its time as `at`."""

    sent: int
    upstream: list
    results: list
    receipts: list
    published: list
    escalations: list
    decisions: list
    dead: list
    stored: dict
    """Each key's last header in the owner's state topic."""
    prompts: list
    strikes: list
    ledger: dict


def read_evidence(chaos, ledger):
    def read(topic):
        return [
            json.loads(m.value()) | {"key": m.key().decode(), "at": m.timestamp()[1] / 1000}
            for m in chaos.kafka.messages(topic)
        ]

    state = {m.key(): m.value() for m in chaos.kafka.messages("desk.state.conversation-keys")}
    headers = [json.loads(v) for key, v in state.items() if v and key.endswith(b"/header")]
    own = ("results", "receipts", "escalations", "decisions", "dead")
    return Evidence(
        sent=chaos.events,
        upstream=read("desk-events"),
        published=read("desk-replies"),
        **{name: read(f"desk.{name}") for name in own},
        stored={header["key"]: header for header in headers},
        prompts=chaos.prompts,
        strikes=chaos.strikes,
        ledger=ledger,
    )


def audit(evidence):
    counts, messages = Counter(), {}
    for record in evidence.upstream:
        if record["type"] != "message":
            counts["skipped"] += 1
        elif record["data"]["id"] in messages:
            counts["duplicates"] += 1
        else:
            messages[record["data"]["id"]] = record | record["data"]
    _check_each_event_ends_once(evidence, messages, counts)
    runs = _group(sorted(evidence.results, key=_started), "conversation_key")
    published, escalations = _group(evidence.published, "key"), _Escalations(evidence, counts)
    histories = {}
    for key, queue in _group(messages.values(), "key").items():
        replay = _Replay(queue, escalations, counts)
        replay.check(runs[key], published[key], evidence.stored.get(key))
        histories |= replay.histories
    counts["model calls with a wrong history"] = sum(
        histories.get(turns[-1]) != turns[:-1] for turns in evidence.prompts
    )
    _check_ledger(evidence, counts)
    steps_hit = _steps_hit(evidence)
    counts["faults that hit no running step"] = steps_hit.count(0)
    counts["cases that never came up"] = sum(not counts[case] for case in CASES)
    figures = {
        "keys": len({record["key"] for record in evidence.upstream}),
        "events sent": evidence.sent,
        "results": len(evidence.results),
        **{case: counts[case] for case in CASES},
        "waits that timestamps don't decide": counts["undecided"],
        "model calls repeated": len(evidence.prompts) - len({t[-1] for t in evidence.prompts}),
        "faults": len(steps_hit),
        "fewest running steps that one hit": min(steps_hit, default=0),
    }
    assert counts.keys() <= {*CASES, *CHECKS, "undecided"}
    return Audit(figures, {check: counts[check] for check in CHECKS})


class _Replay:
    """Goes through one key's messages by the rules of docs/conversations.md, beside its runs."""

    def __init__(self, messages, escalations, counts):
        self.histories = {}
        """By a run's prompt, the earlier prompts that the model must have been sent with it."""
        self._queue = deque(messages)
        self._escalations, self._counts = escalations, counts
        self._state = dict(NO_STATE)

    def check(self, runs, published, stored):
        counts, expected = self._counts, []
        order = {message["id"]: n for n, message in enumerate(self._queue)}
        for earlier, later in pairwise(runs):
            places = [order.get(run["event_id"], -1) for run in (earlier, later)]
            counts["runs out of order"] += places[0] >= places[1]
            counts["runs that overlap"] += _started(later) < _finished(earlier)
        seen = {record["run_id"]: record["state"] for record in published}
        for number, run in enumerate(runs, 1):
            if not self._queue:
                counts["runs with the wrong events"] += 1
                continue
            # The most that this run and the earlier ones can have put the key's clock forward.
            slack = _finished(run) - _started(runs[0]) + number * WAIT_TIMEOUT
            expected.append((run["run_id"], self._check_run(run, seen.get(run["run_id"]), slack)))
        found = [(record["run_id"], record["text"]) for record in published]
        counts["keys with wrong published records"] += found != expected
        counts["keys with a wrong stored counter"] += not stored or stored["state"] != self._state
        counts["keys left busy"] += bool(stored) and "idle_since" not in stored

    def _check_run(self, run, seen, slack):
        """Returns the run's prompt."""
        counts, (burst, closed_at) = self._counts, self._next_burst()
        ids, kind = [message["id"] for message in burst], burst[-1]["kind"]
        receipts = dict.fromkeys(ids[:-1], "merged")
        self.histories[" ".join(ids)] = list(self.histories)[-HISTORY:]
        self._state["runs"] += 1
        counts["merged"] += len(receipts)
        counts["timers that fired early"] += _started(run) < closed_at
        counts["runs that saw a wrong counter"] += seen != self._state
        if kind == "solve":
            ending, taken = self._wait(run, closed_at + WAIT_TIMEOUT, slack)
        elif kind == "refund":
            ending, taken = self._escalations.ending(run, next(iter(self._queue), None)), []
        else:
            ending, taken = "script_error" if kind == "poison" else "closed", []
            counts["planted failures"] += kind == "poison"
        receipts |= dict.fromkeys(taken, "delivered")
        listed = {receipt["event_id"]: receipt["status"] for receipt in run.get("receipts", [])}
        found = run["event_id"], run["event_ids"], listed
        counts["runs with the wrong events"] += found != (ids[-1], ids + taken, receipts)
        counts["runs with the wrong ending"] += _ending(run) != ending
        return " ".join(ids)

    def _next_burst(self):
        burst = [self._queue.popleft()]
        latest = burst[0]["at"] + MAX_DELAY
        while self._queue and self._queue[0]["at"] < min(burst[-1]["at"] + DEBOUNCE, latest):
            burst.append(self._queue.popleft())
        quiet_at = burst[-1]["at"] + DEBOUNCE
        is_cut = bool(self._queue) and self._queue[0]["at"] < quiet_at
        self._counts["bursts cut by max_delay"] += is_cut
        return burst, min(quiet_at, latest)

    def _wait(self, run, earliest, slack):
        """Returns the run's ending, and the IDs that its wait takes.

        The timeout counts from when the run got to the wait, so it ends between `earliest` and
        `slack` later. For an event in between, either outcome is right.
        """
        following = self._queue[0] if self._queue else None
        times_out = not following or following["at"] >= earliest
        if following and earliest <= following["at"] < earliest + slack:
            self._counts["undecided"] += 1
            times_out = _ending(run) == "nudged"
        if times_out:
            self._counts["waits timed out"] += 1
            self._counts["timers that fired early"] += _finished(run) < earliest
            return "nudged", []
        if following["kind"] != "thanks":
            self._counts["waits superseded"] += 1
            return "superseded", []
        self._counts["waits that took an event"] += 1
        self._state["thanks"] += 1
        return "closed", [self._queue.popleft()["id"]]


class _Escalations:
    def __init__(self, evidence, counts):
        self._records = _group(evidence.escalations, "run_id")
        self._decisions = _group(evidence.decisions, "key")
        self._counts = counts

    def ending(self, run, following):
        """How a run that asks must end. `following` is its key's next message, if there is one."""
        counts, records = self._counts, self._records[run["run_id"]]
        # Compaction may have removed the record that opened it.
        closed = [record for record in records if record["status"] != "open"]
        counts["escalations not closed once"] += len(closed) != 1
        decision = next(iter(self._decisions[records[0]["id"]] if records else []), None)
        is_cancelled = bool(closed) and closed[0]["status"] == "cancelled"
        if decision and following and decision["at"] < following["at"]:
            counts["decisions before the next event"] += 1
            counts["decisions overruled"] += is_cancelled
        elif is_cancelled and following and following["at"] <= _finished(run):
            counts["escalations superseded"] += 1
            return "superseded"
        if not decision or is_cancelled:
            return None
        return "closed" if decision["outcome"] == "approve" else "rejected"


def _check_each_event_ends_once(evidence, messages, counts):
    ends = Counter(record["event_id"] for record in evidence.results + evidence.receipts)
    never_sent = evidence.sent - len(evidence.upstream)
    counts["lost"] = len(messages.keys() - ends.keys()) + max(never_sent, 0)
    counts["duplicated"] = ends.total() - len(ends) + max(-never_sent, 0)
    counts["skipped events that ran"] = len(ends.keys() - messages.keys())
    counts["receipts that differ from their run's"] = _differences(
        [(r["run_id"], r["event_id"], r["status"]) for r in evidence.receipts],
        [
            (run["run_id"], receipt["event_id"], receipt["status"])
            for run in evidence.results
            for receipt in run.get("receipts", [])
        ],
    )
    counts["wrong dead letters"] = _differences(
        [letter["run_id"] for letter in evidence.dead],
        [run["run_id"] for run in evidence.results if run["status"] == "failed"],
    )


def _check_ledger(evidence, counts):
    statuses, ledger = Counter(run["status"] for run in evidence.results), evidence.ledger
    should_be = {
        "received": len(evidence.results),
        "delivered": counts["waits that took an event"],
        **{line: counts[line] for line in ("skipped", "duplicates", "merged")},
        **{status: statuses[status] for status in ("succeeded", "blocked", "failed")},
        **dict.fromkeys(("queued", "waiting", "running", "backlog"), 0),
    }
    counts["ledger lines that are off"] = sum(ledger[name] != n for name, n in should_be.items())
    counts["waits left behind"] = sum(node["waits"] for node in ledger["nodes"].values())


def _steps_hit(evidence):
    """For each fault, the runs that had begun and had yet to publish. A waiting run is not one."""
    published_at = {record["run_id"]: record["at"] for record in evidence.published}
    spans = [(_started(run), published_at.get(run["run_id"], 0)) for run in evidence.results]
    return [
        sum(began < at < ended for began, ended in spans) if at else 0 for at in evidence.strikes
    ]


def _group(records, field):
    groups = defaultdict(list)
    for record in records:
        groups[record.get(field)].append(record)
    return groups


def _differences(found, expected):
    found, expected = Counter(found), Counter(expected)
    return (found - expected).total() + (expected - found).total()


def _ending(run):
    return run["error"]["code"] if run["error"] else run["output"]


def _started(run):
    return datetime.fromisoformat(run["started_at"]).timestamp()


def _finished(run):
    return datetime.fromisoformat(run["finished_at"]).timestamp()
