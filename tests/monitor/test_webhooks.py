"""Webhooks' deliveries, with escalations on real Kafka and receivers on loopback."""

import asyncio
import json
import sqlite3
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import pytest

from agents_stream.core.jsonio import encode
from agents_stream.monitor.alerting import Alerting
from agents_stream.monitor.config import load_config
from agents_stream.monitor.webhooks import dispatch, request, sender
from agents_stream.monitor.webhooks.dispatch import Webhooks
from agents_stream.monitor.writer import StoreWriter
from agents_stream.runtime.concurrency import cancel_and_wait, checking
from tests.monitor.notices import alert, escalation
from tests.monitor.traces import ago
from tests.support.gates import until
from tests.support.servers import Server, Status, after
from tests.support.webhooks import SECRET, Receiver, signed, slack


@pytest.fixture
def monitor(cluster, store, flow_file, name, monkeypatch):
    """Runs the part of a monitor that sends. Each call is a start on the same store."""
    monkeypatch.setattr(dispatch, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(sender, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(sender, "LONGEST_PAUSE", 0.05)

    def config_of(webhooks):
        monitoring = json.dumps({"webhooks": webhooks})
        return load_config(flow_file(f"traces: {{content: full}}\nmonitor: {monitoring}"))

    @asynccontextmanager
    async def monitor(*alerts, **webhooks):
        with StoreWriter.open(store.path) as writer:
            alerting = Alerting(cluster, name, writer, None)
            running = SimpleNamespace(config=config_of(webhooks))
            sending = Webhooks(cluster, writer, alerting, lambda: running.config)
            running.edit = lambda **webhooks: vars(running).update(config=config_of(webhooks))
            running.publish = lambda *alerts: alerting.published.update(
                {(each.rule, each.raised_at): each for each in alerts}
            )
            running.publish(*alerts)
            task = asyncio.create_task(sending.run())
            running.until = lambda holds: checking(
                until(holds), lambda: task.done() and task.result()
            )
            running.sender = lambda name: sending.senders[name]
            await running.until(lambda: sending.senders)
            try:
                yield running
            finally:
                await cancel_and_wait([task])

    return monitor


@pytest.fixture
def ops(api):
    api.script = receiver = Receiver(signed)
    receiver.settings = {"url": api.url, "secret": SECRET}
    receiver.told = lambda: [
        (m["type"], m["data"].get("rule") or m["data"]["event_id"]) for m in receiver.taken
    ]
    return receiver


@pytest.fixture
def ask(kafka, name):
    kafka.create(f"{name}.escalations")

    def ask(n, *, deleted=False, **changes):
        asked = escalation(n, **changes)
        kafka.produce(f"{name}.escalations", [None if deleted else encode(asked)], key=asked.id)

    return ask


async def test_a_first_start_sends_what_is_current_and_a_restart_what_is_left(
    monitor, ops, ask, api, store
):
    ask(1, opened_at=ago(7200))
    ask(2), ask(2, status="decided")
    ask(3)
    over, firing = alert("over", 900, cleared=800), alert("firing", 9000)
    async with monitor(over, firing, ops=ops.settings) as running:
        await running.until(lambda: running.sender("ops").outbox.counts["delivered"] == 2)
        assert ops.told() == [("alert.raised", "firing"), ("escalation.opened", 3)]

        ops.script = lambda _: Status(503, "")
        ask(4, details={"question": "planted-text"}), ask(5), ask(6)
        await running.until(lambda: running.sender("ops").outbox.counts["failed"] > 1)
        assert "it answered 503" in running.sender("ops").problem
    refused = api.seen[-1]

    ask(5, deleted=True), ask(6, status="timed_out"), ask(3, status="decided"), ask(7)
    ops.script, ops.taken[:] = signed, []
    alerts = (
        over,
        alert("firing", raised_at=firing.raised_at, cleared=0),
        alert("brief", 0, cleared=0),
    )
    async with monitor(*alerts, ops=ops.settings) as running:
        await running.until(lambda: running.sender("ops").outbox.counts["delivered"] == 7)
        assert ops.told() == [
            ("alert.cleared", "firing"),
            ("alert.raised", "brief"),
            ("alert.cleared", "brief"),
            ("escalation.opened", 4),
            ("escalation.opened", 7),
        ]
        assert not (running.sender("ops").outbox.pending or running.sender("ops").problem)
        assert ops.taken[3] == refused.json
        assert refused.headers["webhook-id"] == refused.json["id"]
        assert len({each["id"] for each in ops.taken}) == 5
        assert b"planted" not in b"".join(each.read_bytes() for each in store.path.parent.iterdir())

        def rows():
            with closing(sqlite3.connect(store.path)) as database:
                return database.execute("SELECT count(*) FROM sent").fetchone()[0]

        assert rows() == 4 + 2  # the alerts' messages, and the escalations that are still open
        running.edit()
        await running.until(lambda: not rows())


async def test_a_webhook_that_hangs_holds_up_no_other_and_gets_all_once_it_is_mended(
    monitor, ops, api, monkeypatch
):
    with Server(lambda _: after(600, {})) as hung:
        webhooks = {"hung": {"url": hung.url, "format": "slack"}, "ops": ops.settings}
        async with monitor(alert("a"), alert("b"), **webhooks) as running:
            await running.until(lambda: len(ops.taken) == 2 and hung.seen)
            assert len(running.sender("hung").outbox.pending) == 2

            monkeypatch.setattr(request, "TIMEOUT_SECONDS", 0.05)
            running.edit(hung={"url": f"{hung.url}/again", "format": "slack"})
            await running.until(lambda: "no answer" in str(running.sender("hung").problem))
            monkeypatch.setattr(request, "TIMEOUT_SECONDS", 15)
            api.script = chat = Receiver(slack)
            running.edit(hung={"url": api.url, "format": "slack"})
            await running.until(lambda: len(chat.taken) == 2)
    assert [each["text"].partition(": ")[2] for each in chat.taken] == [
        "alert a is firing",
        "alert b is firing",
    ]
    assert api.seen[-1].at - api.seen[-2].at > 0.95


async def test_retry_after_is_heeded_and_a_redirect_is_not_followed(monitor, ops, api):
    replies = [Status(429, "", {"retry-after": "0.5"}), Status(307, "", {"location": "/other"})]
    replies.append(Status(503, "", {"server": "café"}))
    ops.script = lambda seen: replies.pop(0) if replies else signed(seen)
    async with monitor(alert("a"), ops=ops.settings) as running:
        await running.until(lambda: ops.taken)
    assert [each.path for each in api.seen] == ["/"] * 4
    assert api.seen[1].at - api.seen[0].at > 0.45


async def test_a_refused_message_holds_up_no_other_and_is_dropped_in_the_end(
    monitor, ops, ask, monkeypatch
):
    ops.script = lambda seen: Status(400, "no") if b'"bad"' in seen.body else signed(seen)
    ask(1)
    settings = {"ops": ops.settings, "none": {"url": ""}}
    async with monitor(alert("bad", 9), alert("good"), **settings) as running:
        await running.until(lambda: len(ops.taken) == 2)
        outbox = running.sender("ops").outbox
        assert outbox.counts["dropped"] == 0
        monkeypatch.setattr(sender, "REFUSED_SECONDS", 0)
        await running.until(lambda: not outbox.pending)
        assert (outbox.counts["delivered"], outbox.counts["dropped"]) == (2, 1)


async def test_a_webhook_gets_only_the_kinds_that_it_asks_for(monitor, ops, ask):
    ask(1)
    async with monitor(alert("a"), ops=ops.settings | {"send": ["escalations"]}) as running:
        await running.until(lambda: ops.taken)
    assert ops.told() == [("escalation.opened", 1)]


async def test_a_failed_connection_shows_nothing_of_the_url(monitor):
    with Server(lambda _: {}) as closed:
        settings = {"url": f"{closed.url}/planted/é?planted=1", "format": "slack"}
    async with monitor(alert("a"), ops=settings) as running:
        problem = await running.until(lambda: running.sender("ops").problem)
    assert "refused" in problem
    assert "planted" not in problem
