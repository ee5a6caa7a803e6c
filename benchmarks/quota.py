"""Counts the calls of worker processes that share 120 a minute, as they come and go."""

import argparse
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from pathlib import Path

from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell
from tests.support.servers import Server, after, answer

FLOW = """
name: %s
models:
  default:
    provider: openai
    model: scripted
    base_url: ${URL}
    api_key: ${API_KEY}
    requests_per_minute: ${LIMIT}
    %s
nodes:
  reply: {type: agent, prompt: hello}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=120, help="calls a minute")
    limit = parser.parse_args().limit
    with (
        tempfile.TemporaryDirectory() as scratch,
        embedded_broker(Home(Path(scratch))) as bootstrap,
        Server(lambda _: after(0.5, answer("fine"))) as model,
        Shell(
            Path(scratch), AGENTS_STREAM_BOOTSTRAP=bootstrap, URL=model.url, LIMIT=str(limit)
        ) as cli,
    ):
        kafka = Kafka(bootstrap)

        def start(flow, quota="quota: shared"):
            (file := Path(scratch, f"{flow}.yaml")).write_text(FLOW % (flow, quota))
            key = f"key-of-worker-{len(cli.processes)}"  # tells the workers' calls apart
            return cli.start("worker", file, "--metrics-port", 0, API_KEY=key)

        def send(flow, minutes):
            for partition in kafka.partitions(f"{flow}.input"):
                kafka.produce(f"{flow}.input", [{}] * (limit * minutes // 4), partition=partition)
            before = len(model.seen)
            eventually(lambda: len(model.seen) > before)

        def minute(title):
            began = time.monotonic()
            time.sleep(60)
            calls = [call for call in model.seen if began <= call.at < began + 60]
            each = Counter(call.headers["authorization"] for call in calls).values()
            print(f"{title}: {len(calls)} calls ({' + '.join(map(str, each))})", flush=True)

        workers = [start("apart", "").ready() for _ in range(2)]
        send("apart", 4)
        minute("no quota, two workers")
        for worker in workers:
            worker.kill()

        first, idle = start("busy").ready(), start("idle").ready()
        send("busy", 12)
        began = time.monotonic()
        minute("two workers, only one with work")
        second = start("busy")
        minute("another is added")
        minute("two workers with work")
        first.kill()
        minute("one is killed")
        start("busy"), start("busy")
        minute("two are added at once")
        second.popen.terminate()
        minute("one gets SIGTERM")

        times = [call.at for call in model.seen if call.at >= began]
        starts = (began + tenth / 10 for tenth in range(int((time.monotonic() - began - 60) * 10)))
        counts = [bisect_left(times, at + 60) - bisect_left(times, at) for at in starts]
        print(f"in any 60 s with the quota: {min(counts)} to {max(counts)} calls")
        claims = kafka.records("agents-stream.quota.shared")
        print(f"{len(claims)} records on the quota's topic, for {len(times)} calls")
        kafka.produce("idle.input", [{}])
        kafka.wait_for("idle.results", 1)
        waited = idle.metric("agents_stream_quota_wait_seconds_total")
        print(f"the idle worker's first call waited {waited:.1f} s, behind two busy workers")


if __name__ == "__main__":
    main()
