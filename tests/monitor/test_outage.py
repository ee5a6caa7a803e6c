"""From an outage to a message, with a worker, a monitor and real Kafka."""

import asyncio
import json

from agents_stream import Client, load_flow
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.gates import until
from tests.support.servers import Server, Status, answer, refusal
from tests.support.webhooks import SECRET, Receiver, signed

FLOW = """
input: {id: n}
nodes:
  sort:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    guardrails: [{check: rule, matches: "K-[0-9]+", stage: pre, action: log}]
    next: [ask, nap]
  ask: {type: escalation, args: {question: "{{ $vars.start.output.text }}"}, timeout: 30m, next: both}
  nap: {type: delay, for: 1h, next: both}
  both: {type: merge}
monitor:
  studio_url: https://studio.example/desk/
  webhooks:
    gone: {url: "${GONE:-}", format: slack}
    ops: {url: "${HOOK:-}", secret: "${SIGNING:-}"}
  alerts:
    stalled: {type: stalled, above: 2s, clear_after: 1ms}
    due: {type: escalation_deadline, within: 1h}
"""


async def test_an_outage_and_an_escalation_reach_a_webhook(cli, cluster, flow_file, model, store):
    path, ops = flow_file(FLOW), Receiver(signed)
    flow = load_flow(path)  # a worker needs neither variable

    def stall():
        return "".join(a.message for a in store.alerts(firing=True) if a.rule == "stalled")

    def told(kind, rule=None):
        return [m for m in ops.taken if m["type"] == kind and m["data"].get("rule") == rule]

    with Server(ops) as hook, Server(lambda _: Status(404, "No /hooks/planted-path")) as gone:
        async with Client(flow, cluster) as client:
            await client.start({"n": 1, "text": "Refund K-4711 at ana@example.com?"})
        variables = {"HOOK": hook.url, "SIGNING": SECRET, "GONE": f"{gone.url}/hooks/planted-path"}
        monitor = cli.start("monitor", path, **variables)
        await until(lambda: told("alert.raised", "stalled") or not monitor.running, 90)
        assert "'start' has stood still" in stall(), monitor.output
        assert stall().endswith("No worker serves it.")

        model.script = lambda _: refusal(503, "overloaded")
        async with serve(cluster, flow):
            await until(lambda: "'sort' has stood still" in stall() and "503" in stall(), 90)
            earlier = stall()
            await until(lambda: stall() != earlier)
            model.script = lambda _: answer("fine")
            await until(lambda: told("alert.raised", "due") and told("escalation.opened"), 90)
            await until(lambda: not stall(), 90)
        # The run now waits for a person and for a delay, with no worker.
        await asyncio.sleep(4)
        assert not stall()
        await until(lambda: len(told("alert.cleared", "stalled")) == len(store.alerts()) - 1)
        raised, cleared = told("alert.raised", "stalled"), told("alert.cleared", "stalled")
        assert [m["data"]["raised_at"] for m in raised] == [m["data"]["raised_at"] for m in cleared]
        assert cleared[0]["link"] == "https://studio.example/desk/#/overview"

        (asked,) = told("escalation.opened")
        assert asked["data"]["details"] == {"question": "Refund <MATCH> at <EMAIL>?"}
        assert asked["link"] == f"https://studio.example/desk/#/review/{asked['data']['id']}"

        health = json.loads(monitor.get("/healthz")[1])
        assert health["status"] == "degraded"
        assert "'gone' takes no messages (it answered 404)" in health["reasons"][0]
        for series, value in {
            'failing{flow="%s",webhook="gone"}': 1,
            'failing{flow="%s",webhook="ops"}': 0,
            'pending{flow="%s",webhook="gone"}': len(ops.taken),
            'attempts_total{flow="%s",outcome="delivered",webhook="ops"}': len(ops.taken),
        }.items():
            assert monitor.metric(f"agents_stream_monitor_webhook_{series % flow.name}") == value
        assert monitor.stop() == 0
    assert len(monitor.events("webhook is failing")) == 1
    for hidden in ("planted-path", SECRET, "Traceback"):
        assert hidden not in monitor.output
