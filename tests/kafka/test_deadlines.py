"""A decision that is made in time wins, however late a worker comes to apply it."""

import time
from datetime import datetime

import pytest

from tests.support.kafka import eventually

PAY = """
input: {id: n}
nodes:
  ask: {type: escalation, args: {question: "Pay?"}, timeout: 10s, on_timeout: approve, next: pay}
  pay: {type: http, method: POST, url: "${API}/{{ $vars.start.output.n }}"}
"""
CALLER = """
input: {id: n}
nodes:
  call: {type: flow, path: child.yaml, args: {n: "{{ $vars.start.output.n }}"}}
"""


def reject(kafka, flow, escalations):
    """Returns once their deadlines have passed."""
    kafka.produce(f"{flow}.decisions", [{"id": e["id"], "outcome": "reject"} for e in escalations])
    deadlines = [datetime.fromisoformat(each["deadline"]).timestamp() for each in escalations]
    assert time.time() < min(deadlines), "the test was too slow to decide in time"
    time.sleep(max(deadlines) - time.time() + 0.5)


@pytest.mark.parametrize("asked_by", ["the flow", "its child"])
def test_timeouts_wait_while_nobody_serves_decisions(cli, kafka, api, flow_file, name, asked_by):
    if asked_by == "the flow":
        flow, asking = flow_file(PAY, partitions=3), None
        worker = cli.start("worker", flow, "--node=start", "--node=ask", "--node=pay").ready()
    else:
        asking = flow_file(PAY, "child.yaml", flow=f"{name}_child", partitions=2)
        flow = flow_file(CALLER, partitions=3)
        cli.start("worker", flow, "--node=start", "--node=call").ready()
        worker = cli.start("worker", asking).ready()
    kafka.produce(f"{name}.input", [{"n": n} for n in range(21)])
    undecided, *asked = kafka.wait_for(f"{name}.escalations", 21)
    reject(kafka, name, asked)

    eventually(lambda: "Timeouts wait" in cli("status", asking or flow).stdout)
    assert f"{name}.decisions" in worker.get("/healthz")[1]
    assert (worker.health(), api.seen) == ("paused", [])

    cli.start("worker", flow, "--node=decisions")
    statuses = {r["run_id"]: r["status"] for r in kafka.wait_for(f"{name}.results", 21)}
    assert statuses.pop(undecided["root_run_id"]) == "succeeded"
    assert (set(statuses.values()), len(api.seen)) == ({"blocked"}, 1)
    eventually(lambda: worker.health() == "ok")


def test_a_delay_and_an_unanswered_escalation_need_no_decisions_worker(cli, kafka, flow_file, name):
    flow = flow_file(
        """
        nodes:
          ask: {type: escalation, args: {question: "?"}, timeout: 1s, on_timeout: approve, next: nap}
          nap: {type: delay, for: 3s}
        """
    )
    cli.start("worker", flow, "--node=start", "--node=ask", "--node=nap").ready()
    kafka.produce(f"{name}.input", [{}])
    assert kafka.wait_for(f"{name}.escalations", 2)[1]["status"] == "timed_out"
    kafka.produce(f"{name}.decisions", [{"id": "other", "outcome": "reject"}])
    assert kafka.wait_for(f"{name}.results", 1)[0]["status"] == "succeeded"
