"""What only Kafka has: restarts, backlogs beyond a task's read-ahead, and several processes."""

import asyncio
import json
import re
import time

import pytest

from agents_stream import Client, load_outline
from agents_stream.files.entries import FileRow
from agents_stream.runtime.kafka.worker import backlog
from agents_stream.runtime.kafka.worker.health import health_of
from agents_stream.runtime.kafka.worker.offsets import OffsetTracker
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.gates import until
from tests.support.kafka import eventually
from tests.support.servers import answer, call, calls

ASKS = """
nodes:
  act:
    type: agent
    prompt: "{{ $vars.start.output.n }}"
    tools: {ask: {type: escalation, timeout: 1h}}
"""


def rows(count):
    return [FileRow(n, n, json.dumps({"n": n}).encode(), None) for n in range(1, count + 1)]


async def has(client, **lines):
    ledger = await client.ledger()
    return all(getattr(ledger, name) == count for name, count in lines.items())


@pytest.mark.parametrize("paused", ["act", None])
async def test_answers_and_cancels_pass_a_paused_backlog(load, cluster, model, monkeypatch, paused):
    """Without `paused`, the backlog is at `start`."""
    monkeypatch.setattr(backlog, "READ_AHEAD", 20)
    monkeypatch.setattr("agents_stream.runtime.handlers.Handler.capacity", 10)
    model.reply_with(*[calls(call("ask", {"question": "?"}))] * 2, answer("done"))
    flow, batch = load(ASKS, max_in_flight=2), "b" * 32
    async with Client(flow, cluster) as client:
        async with serve(cluster, flow, grace=30):
            decided, doomed = [await client.start({"n": n}) for n in "ab"]
            await until(lambda: has(client, waiting=2))
            assert (await client.pause(paused)).confirmed == 1
            await client.send_rows(rows(150), batch)
            kept = await client.start({"n": "kept"})
            await client.send_rows(rows(150), batch)
            await until(lambda: has(client, backlog=0 if paused else 301))

        async with serve(cluster, flow) as worker:  # the pause holds through the restart
            (asked,) = [e for e in await client.escalations() if e.run_id == decided.run_id]
            assert await client.decide(asked, "approve")
            health = health_of(worker)
            assert (health["status"], health["reasons"][0][:10]) == ("paused", "Paused by ")
            for handle in (await client.start({"n": "last"}), doomed):
                await handle.cancel()
                assert (await handle.result(20)).error.code == "cancelled"

            found = await client.cancel(all=True, dry_run=True)
            assert (found.runs, found.batches) == (302, {batch: 300})
            await client.cancel(batch=batch)
            await until(lambda: has(client, blocked=302))

        async with serve(cluster, flow):  # and what finished out of turn stays finished
            assert len(model.calls) == 2
            await client.resume()
            assert [(await each.result(30)).status for each in (decided, kept)] == ["succeeded"] * 2
            assert await has(client, received=304, succeeded=2, blocked=302, running=0, backlog=0)
            assert len(model.calls) == 4


async def test_a_child_on_another_worker_is_cancelled_after_a_restart(
    load, flow_file, cluster, name
):
    flow_file("nodes: {ask: {type: escalation, args: {question: Q}}}", "child.yaml", f"{name}_c")
    flow = load("nodes: {call: {type: flow, path: child.yaml}}")
    async with Client(flow, cluster) as client, serve(cluster, flow, ["start", "call"]):
        async with serve(cluster, flow.children["child.yaml"]):
            handle = await client.start({}, key="K")
            await until(client.escalations)
        await client.cancel(key="K")
        assert (await handle.result(20)).error.code == "cancelled"  # with the child's worker down
        async with serve(cluster, flow.children["child.yaml"]):
            await until(lambda: is_withdrawn(client))


async def test_unread_events_of_upstream_are_cancelled_by_a_file_that_only_names_the_flow(
    load, write, cluster, kafka, name
):
    flow = load(
        f"input: {{topic: {name}-up, id: n}}\nnodes: {{a: {{type: script, code: return 1}}}}"
    )
    async with serve(cluster, flow):
        pass
    await asyncio.to_thread(kafka.produce, f"{name}-up", [{"n": 1}], key="K")
    ahead = int(time.time() + 3600) * 1000  # as from a producer in the wrong time zone
    await asyncio.to_thread(kafka.produce, f"{name}-up", [{"n": 2}], key="K", timestamp=ahead)
    async with Client(load_outline(write("bare.yaml", f"name: {name}")), cluster) as client:
        assert (await client.cancel(key="K")).runs == 2
        await asyncio.to_thread(kafka.produce, f"{name}-up", [{"n": 3}], key="K")
        async with serve(cluster, flow):
            await until(lambda: has(client, blocked=2, succeeded=1))


async def test_a_paused_caller_holds_up_no_other(load, flow_file, cluster, model, name, hold):
    model.script = lambda _: hold(answer("fine"))
    child = "nodes: {act: {type: agent, prompt: go}}"
    flow_file(child, "child.yaml", f"{name}_c", max_in_flight=1)
    body = "nodes: {call: {type: flow, path: child.yaml}}"
    paused, other = load(body), load(body, file="other.yaml", flow=f"{name}_o")
    async with (
        serve(cluster, paused),
        serve(cluster, other, ["start", "call"]),
        Client(paused, cluster) as client,
        Client(other, cluster) as others,
        Client(paused.children["child.yaml"], cluster) as agent,
    ):
        await client.send_rows(rows(60))

        async def are_queued():
            return (await agent.ledger()).nodes["act"].lag == 60

        await until(are_queued)
        await client.pause()
        hold.release()
        assert (await others.run({}, timeout=20)).status == "succeeded"
        assert len(model.calls) == 2


async def is_withdrawn(client):
    return [each.status for each in await client.escalations(closed_too=True)] == ["cancelled"]


def test_markers_between_urgent_records_leave_no_ranges():
    progress = OffsetTracker(0)
    for position, offset in ((5, 5), (6, 7), (8, 10)):
        assert progress.admit(offset)
        progress.pass_over(position, offset - 1)
        progress.finish(offset)
    assert (progress.unfinished(), progress.admit(7), progress.admit(4)) == ([(0, 4)], False, True)


def test_the_commands_stop_a_wrong_file(cli, kafka, flow_file, write, model, name, hold):
    model.script = lambda _: hold(answer("fine"))
    path = flow_file("nodes: {act: {type: agent, prompt: go}}", max_in_flight=2)
    file = write("wrong.jsonl", [{"n": n} for n in range(5100)])
    running = cli.start("run", path, "--input", file, "--output", "out.jsonl")
    eventually(lambda: model.calls, explain=lambda: running.output)
    batch = re.search(r"Batch (\w+)\.", running.output)[1]

    assert "1 worker confirmed it." in cli("pause", path, "--by", "ops").stderr
    hold.release()
    assert "The flow is paused. Paused by ops at " in cli("status", path).stdout
    refused = cli("cancel", path, "--batch", batch, expect=2).stderr
    assert re.search(r"Cancel [\d,]+ runs of .* add --yes", refused)
    cli("cancel", path, "--batch", batch, "--yes", "--reason", "wrong file")

    assert running.popen.wait(60) == 1
    sent = len(kafka.records(f"{name}.results"))
    assert (
        f"2 succeeded, {sent - 2:,} blocked, 0 failed, {5100 - sent:,} not started"
        in running.output
    )
    assert ": wrong file. Repeating this command starts a new batch" in running.output
    assert len(model.calls) == 2
    assert "No worker is running" in cli("resume", path).stderr
    listed = [line.partition(",")[0] for line in cli("controls", path).stdout.splitlines()]
    assert listed == ["pause the flow", f"cancel batch {batch}", "resume the flow"]


async def test_a_pause_is_confirmed_only_by_workers_that_have_it(on_kafka, monkeypatch):
    client = await on_kafka("nodes: {a: {type: script, code: return 1}}")
    await client.run({})
    monkeypatch.setattr("agents_stream.runtime.kafka.controls.CONFIRM_SECONDS", 0.5)
    deaf = "agents_stream.runtime.kafka.controls.ControlFollower._apply"
    monkeypatch.setattr(deaf, lambda *_: None)
    applied = await client.pause()
    assert (applied.workers, applied.confirmed) == (1, 0)
