"""Sends a million events through a cheap flow while workers are killed, and counts each result.

Run it with `make chaos-million`.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from tests.chaos.audit import Audit
from tests.chaos.brokers import Brokers
from tests.chaos.harness import WORKER
from tests.support.kafka import Kafka
from tests.support.processes import Shell
from tests.support.servers import Server, answer

FLOW = """
name: million
partitions: 4
models: {default: {provider: openai, model: scripted, base_url: "${MODEL_URL}"}}
input: {id: n}
nodes:
  route:
    type: switch
    cases: [{when: $vars.start.output.n % 100 == 0, next: ask}]
    default: file
  ask: {type: agent, prompt: "{{ $vars.start.output.n }}", next: file}
  file: {type: script, code: "return $vars.start.output.n * 2"}
"""
# Events are sent only this far ahead of their results, so that runs are handed over in memory too.
AHEAD = 4000
EVENTS_BETWEEN_KILLS = 40_000
STUCK_SECONDS = 120


def run(cli, kafka, events, dice):
    (flow := cli.folder / "flow.yaml").write_text(FLOW)
    workers = [cli.start("worker", flow, command=WORKER).ready() for _ in range(2)]
    producer = Producer(kafka.config | {"enable.idempotence": True})
    consumer = Consumer(kafka.config | {"group.id": "audit", "isolation.level": "read_committed"})
    consumer.assign([TopicPartition("million.results", p, 0) for p in range(4)])
    ends, counts = bytearray(events), Counter()
    began = moved_at = time.monotonic()

    def read():
        messages = [message for message in consumer.consume(1000, 0.1) if not message.error()]
        for result in (json.loads(message.value()) for message in messages):
            counts["wrong outputs"] += result["output"] != 2 * result["event_id"]
            counts["duplicated" if ends[result["event_id"]] else "ended"] += 1
            ends[result["event_id"]] = 1
        return messages

    with closing(consumer):
        while counts["ended"] < events and time.monotonic() - moved_at < STUCK_SECONDS:
            for n in range(counts["sent"], min(counts["ended"] + AHEAD, events)):
                producer.produce("million.input", b'{"n": %d}' % n, partition=n % 4)
                counts["sent"] += 1
            producer.poll(0)
            moved_at = time.monotonic() if read() else moved_at
            if counts["ended"] > EVENTS_BETWEEN_KILLS * (counts["kills"] + 0.5):
                worker = workers.pop(dice.randrange(len(workers))).ready()
                # Every other one dies with a transaction open.
                assert worker.stop(signal.SIGUSR1 if counts["kills"] % 2 else signal.SIGKILL) == -9
                workers.append(cli.start("worker", flow, command=WORKER))
                counts["kills"] += 1
                print(f"{time.monotonic() - began:5.0f} s  {counts['ended']:,} ended", flush=True)
        assert [worker.ready().stop() for worker in workers] == [0, 0]
        ledger = cli.status(flow)
        while read():
            pass

    should_be = {"received": events, "succeeded": events, "running": 0, "backlog": 0}
    figures = {"events sent": counts["sent"], "workers killed": counts["kills"]}
    faults = {
        "lost": events - counts["ended"],
        "duplicated": counts["duplicated"],
        "wrong outputs": counts["wrong outputs"],
        "records left at nodes": sum(node["lag"] for node in ledger["nodes"].values()),
        "ledger lines that are off": sum(ledger[name] != n for name, n in should_be.items()),
    }
    return Audit(figures, faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=1_000_000)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Brokers(Path(scratch), 1) as brokers,
        Server(lambda _: answer("fine")) as model,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=brokers.bootstrap, MODEL_URL=model.url) as cli,
    ):
        print(report := run(cli, Kafka(brokers.bootstrap), given.events, random.Random(given.seed)))
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
