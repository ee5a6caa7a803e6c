"""Holds what the topics contain against what was sent. It reads with librdkafka, not aiokafka."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime


@dataclass
class Audit:
    figures: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)
    """Each must be 0."""

    @property
    def passed(self):
        return not any(self.faults.values())

    def __str__(self):
        lines = [f"{name:<38}{count:>8,}" for name, count in (self.figures | self.faults).items()]
        return "\n".join([*lines, "PASSED" if self.passed else "FAILED"])


def expected_output(n):
    return {"n": n, "children": [n, 2 * n] if n % 10 == 0 else None}


def audit(chaos, ledger):
    kafka, events, planted = chaos.kafka, chaos.events, list(chaos.planted)
    messages = kafka.messages("chaos.results")
    results = [json.loads(message.value()) for message in messages]
    times_ended = Counter(result["event_id"] for result in results)
    statuses = Counter(result["status"] for result in results)
    dead = Counter(letter["event_id"] for letter in kafka.records("chaos.dead"))
    closed = [each for each in kafka.records("chaos.escalations") if each["status"] != "open"]
    times_closed = Counter(each["id"] for each in closed)
    outcomes = {each["id"]: (each["decision"] or {}).get("outcome") for each in closed}
    rejected = {each["event_id"] for each in closed if outcomes[each["id"]] == "reject"}
    keys = defaultdict(set)
    for payment, _ in chaos.payments:
        keys[payment.path].add(payment.headers["idempotency-key"])
    paid = {payment.path for payment, accepted in chaos.payments if accepted}
    answered = Counter(chaos.answered)
    topics = [
        topic for topic in kafka.topics() if topic.startswith("chaos.") and ".state." in topic
    ]
    aborted = sum(
        len(kafka.messages(t, "read_uncommitted")) - len(kafka.messages(t)) for t in topics
    )

    should_be = {"received": events, "waiting": 0, "running": 0, "backlog": 0}
    should_be |= {status: statuses[status] for status in ("succeeded", "blocked", "failed")}
    cancelled = {r["event_id"] for r in results if (r["error"] or {}).get("code") == "cancelled"}
    ended_at = {
        r["event_id"]: datetime.fromisoformat(r["finished_at"]).timestamp() for r in results
    }
    planted = [n for n in planted if n not in cancelled]
    good = [r for r in results if r["event_id"] not in {*planted, *rejected, *cancelled}]
    withdrawn = {each["id"] for each in closed if each["event_id"] in cancelled}
    begun = [(each.prompt.split()[0], each.at) for each in chaos.model.calls]
    begun += [("act", payment.at) for payment, _ in chaos.payments]
    figures = {
        "events sent": events,
        "results": len(results),
        "planted failures": len(planted),
        "state records in aborted transactions": max(aborted, 0),
        "model calls answered": answered.total(),
        "model calls repeated": answered.total() - len(answered),
        "tool calls repeated": sum(accepted for _, accepted in chaos.payments) - len(paid),
        "tool calls refused": sum(not accepted for _, accepted in chaos.payments),
        "escalations closed": len(times_closed),
        "decisions made in time": len(chaos.decided),
        "pauses": len(chaos.quiet),
        "cancels": len(chaos.cancels),
        "runs cancelled": len(cancelled),
        "markers written by repairs": len(chaos.repairs),
        "coordinators restarted": len(chaos.restarts),
    }
    faults = {
        "lost": sum(n not in times_ended for n in range(events)),
        "duplicated": sum(count - 1 for count in times_ended.values()),
        "wrong outputs": sum(r["output"] != expected_output(r["event_id"]) for r in good),
        "decisions overruled": sum(
            outcomes.get(id) != made for id, made in chaos.decided.items() if id not in withdrawn
        ),
        "calls begun in a pause": sum(
            paused in (None, node) and since < at < until
            for paused, since, until in chaos.quiet
            for node, at in begun
        ),
        "runs that outlived their cancel": sum(
            n not in cancelled and ended_at.get(n, 0) > at + 5
            for must, _, at in chaos.cancels
            for n in must
        ),
        "runs cancelled by mistake": len(
            cancelled.difference(*(may for _, may, _ in chaos.cancels))
        ),
        "rejected runs that were not blocked": sum(
            r["status"] != "blocked" for r in results if r["event_id"] in rejected
        ),
        "tool calls that were never made": sum(
            f"/{n}" not in paid for n in set(range(events)).difference(planted, cancelled)
        ),
        "not keyed by run ID": sum(
            m.key().decode() != r["run_id"] for m, r in zip(messages, results, strict=True)
        ),
        "dead letters other than the planted": (dead - Counter(planted)).total(),
        "planted failures with no dead letter": (Counter(planted) - dead).total(),
        "tool calls repeated with another key": sum(len(seen) - 1 for seen in keys.values()),
        "escalations closed twice": times_closed.total() - len(times_closed),
        "waits left behind": sum(node["waits"] for node in ledger["nodes"].values()),
        "ledger lines that are off": sum(
            ledger[name] != count for name, count in should_be.items()
        ),
    }
    return Audit(figures, faults)
