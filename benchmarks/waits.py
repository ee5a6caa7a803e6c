"""Opens many escalations on one worker, kills it, and measures memory, restore time and latency."""

import argparse
import json
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

import psutil

from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell

# The passing runs go through the node that holds the waits, so they show when it is restored.
FLOW = """
name: waits
input: {id: n}
nodes:
  ask:
    type: escalation
    args: {question: "Refund order {{ $vars.start.output.n }}?"}
    priority: "{{ $vars.start.output.priority }}"
    timeout: 2d
    next: file
    on_error: file
  file: {type: script, code: return $vars.start.output.text.length}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    count = parser.parse_args().count
    with (
        tempfile.TemporaryDirectory() as scratch,
        embedded_broker(Home(Path(scratch))) as bootstrap,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=bootstrap) as cli,
    ):
        Path(scratch, "flow.yaml").write_text(FLOW)
        kafka, passed = Kafka(bootstrap), []

        def pass_through(runs):
            """Milliseconds from publishing to the result, for runs that don't wait."""
            sent = {}
            for _ in range(runs):
                passed.append(n := f"pass-{len(passed)}")
                sent[n] = time.time()
                kafka.produce("waits.input", [{"n": n, "text": "", "priority": "none"}])
                time.sleep(0.05)
            results = [
                r for r in kafka.wait_for("waits.results", len(passed)) if r["event_id"] in sent
            ]
            ends = {
                r["event_id"]: datetime.fromisoformat(r["finished_at"]).timestamp() for r in results
            }
            return [(ends[n] - sent[n]) * 1000 for n in sent]

        def report(phase, worker, began):
            eventually(lambda: worker.metric("agents_stream_waits") == count, 900)
            seconds = time.monotonic() - began
            latency = statistics.median(pass_through(50))
            megabytes = psutil.Process(worker.popen.pid).memory_info().rss / 2**20
            peak = peak_megabytes(worker.popen.pid) or megabytes
            print(
                f"{phase} {count:,} escalations in {seconds:.1f} s; memory {megabytes:.0f} MB, "
                f"at its peak {peak:.0f} MB; other runs then take {latency:.0f} ms (median)",
                flush=True,
            )

        worker, began = cli.start("worker", "flow.yaml").ready(), time.monotonic()
        events = ({"n": n, "text": f"{n:07} " * 125, "priority": "normal"} for n in range(count))
        kafka.produce("waits.input", events)
        report("opened", worker, began)
        worker.kill()
        report("after SIGKILL, restored", cli.start("worker", "flow.yaml"), time.monotonic())
        began = time.monotonic()
        waiting = json.loads(cli("status", "flow.yaml", "--json").stdout)["waiting"]
        print(f"status counts {waiting:,} waiting in {time.monotonic() - began:.1f} s")


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), None)


if __name__ == "__main__":
    main()
