"""Measures how soon a webhook hears of an outage and of its end, and what watching costs."""

import json
import tempfile
import time
from pathlib import Path

import psutil
from confluent_kafka import Producer

from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from tests.support.kafka import Kafka
from tests.support.processes import Shell
from tests.support.servers import Server, answer, refusal
from tests.support.webhooks import SECRET, Receiver, signed

FLOW = """
name: watched
models: {default: {provider: openai, base_url: "${MODEL}/v1", model: scripted}}
nodes:
  sort: {type: agent, prompt: Sort it., next: file}
  file: {type: script, code: return 1}
"""
MONITOR = """
monitor:
  alerts: {stalled: {type: stalled, above: 1m}}
  webhooks: {ops: {url: "${HOOK}", secret: "${SIGNING}"}}
"""


def phase(title, seconds, producer, monitor, hook):
    """Send an event each second. Print the monitor's CPU, and what the webhook is told."""
    process, began, known = psutil.Process(monitor.popen.pid), time.monotonic(), len(hook.seen)
    before = sum(process.cpu_times()[:2])
    while time.monotonic() - began < seconds:
        producer.produce("watched.input", json.dumps({}).encode())
        producer.flush()
        time.sleep(1)
    share = (sum(process.cpu_times()[:2]) - before) / seconds
    print(f"{title}, {seconds} s: the monitor used {share:.1%} of a core", flush=True)
    for request in hook.seen[known:]:
        told = request.json
        print(f"  after {request.at - began:.0f} s, {told['type']}: {told['data']['message']}")


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        embedded_broker(Home(Path(scratch) / "broker")) as bootstrap,
        Server(lambda _: answer("fine")) as model,
        Server(Receiver(signed)) as hook,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=bootstrap, MODEL=model.url) as shell,
    ):
        (path := Path(scratch) / "flow.yaml").write_text(FLOW)
        worker = shell.start("worker", path).ready()
        monitor = shell.start("monitor", path, HOOK=hook.url, SIGNING=SECRET).ready()
        watching = Producer(Kafka(bootstrap).config), monitor, hook
        phase("No rule", 30, *watching)
        path.write_text(FLOW + MONITOR)
        phase("The rule and a webhook", 30, *watching)
        model.script = lambda _: refusal(503, "overloaded")
        phase("The model is down", 120, *watching)
        model.script = lambda _: answer("fine")
        phase("The model is back", 60, *watching)
        worker.kill()
        phase("The worker is killed", 90, *watching)


if __name__ == "__main__":
    main()
