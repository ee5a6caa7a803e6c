"""Times one tenant's event behind another's burst, with `input.tenant` and without it."""

import argparse
import json
import tempfile
import time
from datetime import datetime
from pathlib import Path

import psutil

from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from benchmarks.waits import peak_megabytes
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell
from tests.support.servers import Server, after, answer

MODEL_SECONDS = 2.2
TENANT = {"tenant": "{{ $vars.start.output.account }}"}
# The flow's `input`, its model's limits, the bursting tenants, and whether to wait for the burst.
CASES = {
    "none": ({}, {"max_in_flight": 256}, 1, True),
    "tenants": (TENANT, {"max_in_flight": 256}, 1, True),
    "five": (TENANT, {"max_in_flight": 256}, 5, False),
    "rate": (TENANT, {"requests_per_minute": 600}, 1, False),
    "pii": (TENANT, {"max_in_flight": 256}, 1, False),
}
MASK = {"guardrails": [{"check": "pii", "stage": "pre", "action": "mask"}]}


def measure(cli, kafka, url, name, count):
    events, limits, bursting, drains = CASES[name]
    agent = {"type": "agent", "prompt": "{{ $vars.start.output.text }}"}
    flow = {
        "name": name,
        "models": {"default": {"provider": "openai", "base_url": url, "model": "m"} | limits},
        "input": {"id": "id"} | events,
        "nodes": {"reply": agent | (MASK if name == "pii" else {})},
    }
    (cli.folder / "flow.yaml").write_text(json.dumps(flow))
    worker = cli.start("worker", "flow.yaml").ready()

    def results():
        return {each["event_id"]: each for each in kafka.records(f"{name}.results")}

    def latency(event_id):
        sent = time.time()
        kafka.produce(f"{name}.input", [{"id": event_id, "account": "quiet", "text": event_id}])
        time.sleep(3 * MODEL_SECONDS)  # looking costs CPU
        return ended(eventually(lambda: results().get(event_id), 600)) - sent

    idle, began = min(latency("warm"), latency("idle")), time.time()
    text = "This is Anna Smith. My parcel {} has not arrived, and I ordered it two weeks ago."
    burst = (
        {"id": n, "account": f"busy {n % bursting}", "text": text.format(n)} for n in range(count)
    )
    cpu = cpu_seconds(worker)
    kafka.produce(f"{name}.input", burst)
    line = f"{name}: idle {idle:.1f} s, right behind the burst {latency('behind'):.1f} s"
    line += f" ({cpu_seconds(worker) - cpu:.1f} s of the worker's CPU)"
    line += f", the next {latency('later'):.1f} s" if events else ""
    if drains:
        ends = [ended(r) for r in kafka.wait_for(f"{name}.results", count + 3 + bool(events), 900)]
        line += f"; the burst took {sorted(ends)[-2] - began:.1f} s"
    print(f"{line}; the worker's peak {peak_megabytes(worker.popen.pid):.0f} MB", flush=True)
    worker.kill()


def cpu_seconds(worker):
    return sum(psutil.Process(worker.popen.pid).cpu_times()[:2])


def ended(result):
    return datetime.fromisoformat(result["finished_at"]).timestamp()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--only", choices=CASES, action="append")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        embedded_broker(Home(Path(scratch))) as bootstrap,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=bootstrap) as cli,
        Server(lambda _: after(MODEL_SECONDS, answer("Sorry."))) as model,
    ):
        for name in options.only or CASES:
            measure(cli, Kafka(bootstrap), f"{model.url}/v1", name, options.count)


if __name__ == "__main__":
    main()
