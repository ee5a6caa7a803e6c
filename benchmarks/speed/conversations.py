"""Conversations: a million idle keys, one key with a long queue, and the CPU that they add."""

import json
import os
import statistics
import time
from collections import defaultdict

from confluent_kafka import Producer

from agents_stream.engine.conversations.state import HEADER, part_of, prefix_of
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.runtime.kafka.cluster import partition_of
from benchmarks.speed import chain
from benchmarks.speed.latency import live_latencies
from benchmarks.speed.rig import cpu_seconds, peak_megabytes, percentile, spread, succeeded
from benchmarks.speed.workload import ticket
from tests.support.kafka import eventually

KEYS = int(os.environ.get("KEYS", "1000000"))
PARTITIONS = 4
QUEUED = 10_000
KEYED = """
conversation:
  key: "{{ $vars.start.output.key ?? $vars.start.output.n }}"
  state: {runs: 0}
  keep: 30d
"""
COUNT = 'remember: {runs: "{{ $conversation.state.runs + 1 }}"}'
CHAT = f"""{KEYED}
nodes:
  reply: {{type: agent, history: 5, prompt: "{{{{ $vars.start.output.text }}}}", {COUNT}}}
output: "{{{{ $conversation.state.runs }}}}"
"""
HOLD = f"""{KEYED}
nodes:
  route: {{type: switch, cases: [{{when: $vars.start.output.waits, next: hold}}], default: reply}}
  hold: {{type: wait, when: "$event.text == 'go on'", timeout: 3d}}
  reply: {{type: agent, prompt: "{{{{ $vars.start.output.text }}}}", {COUNT}}}
"""


def idle_keys(rig):
    """One key has a real run. Its state and history are then copied under all the other keys."""
    flow = rig.flow(CHAT)
    (worker,) = rig.workers(flow)
    rig.send(flow, [0])
    rig.kafka.wait_for(f"{flow}.results", 1)
    time.sleep(1)
    worker.stop()
    size = copy_key(rig, f"{flow}.state.{CONVERSATIONS}")
    yield f"{KEYS:,} keys with a state and one exchange each: {size / 2**20:,.0f} MB of records"
    sample = range(1, KEYS, KEYS // 50)
    for round_, phase in enumerate(("after a clean stop", "after SIGKILL"), 1):
        ended, began = len(rig.kafka.records(f"{flow}.results")), time.monotonic()
        worker = rig.cli.start("worker", flow)
        rig.send(flow, sample)
        results = rig.kafka.wait_for(f"{flow}.results", ended + len(sample), 600)
        seconds = time.monotonic() - began
        assert sum(result["output"] == round_ + 1 for result in results) == len(sample)
        with rig.stopwatch(flow) as time_one:
            latency = statistics.median(time_one() for _ in range(50))
        yield (
            f"{phase}, all partitions answer in {seconds:.0f} s; memory at its peak "
            f"{peak_megabytes(worker.popen.pid):,.0f} MB; a run then takes {latency:.0f} ms"
        )
        worker.kill()


def copy_key(rig, topic):
    stored = {m.key().decode().partition("/")[2]: m.value() for m in rig.kafka.messages(topic)}
    parts = {part_of(key): value for key, value in stored.items() if key.startswith(prefix_of("0"))}
    header = json.loads(parts[HEADER])
    assert ("idle_since" in header, len(parts)) == (True, 2)
    producer, size = Producer(rig.kafka.config | {"linger.ms": 50}), 0
    for key in map(str, range(1, KEYS)):
        partition, prefix = partition_of(key.encode(), PARTITIONS), prefix_of(key)
        parts[HEADER] = json.dumps(header | {"key": key}, separators=(",", ":")).encode()
        for part, value in parts.items():
            producer.produce(topic, value, f"{partition}/{prefix}{part}", partition)
            size += len(value)
        if len(producer) > 50_000:
            producer.flush()
    assert producer.flush(120) == 0
    return size


def busy_key(rig):
    """Other keys' events come at random times, on all partitions."""
    flow = rig.flow(HOLD)
    (worker,) = rig.workers(flow)

    def send(events):
        rig.kafka.produce(f"{flow}.input", (each | {"key": "busy"} for each in events), key="busy")

    def queued():
        return rig.cli.status(flow)["queued"]

    with rig.stopwatch(flow) as time_one:

        def others(phase, events=150):
            times = live_latencies(time_one, lambda count: count < events)
            median, worst = statistics.median(times), percentile(times, 0.99)
            return f"{phase}: median {median:.0f} ms, 99th percentile {worst:.0f} ms"

        others("warming up")
        yield others("alone")
        send([{"n": -1, "text": "", "waits": True}])
        send({"n": n, "text": ticket(n)} for n in range(QUEUED))
        yield others(f"in the 10 s after {QUEUED:,} events of one key are published at once", 50)
        eventually(lambda: queued() == QUEUED)
        yield others("while those are queued behind a run that waits for days")
        before, began = succeeded(worker), time.monotonic()
        send([{"n": -2, "text": "go on"}])
        line = others("while that key works them off")
        rate = (succeeded(worker) - before - 150) / (time.monotonic() - began)
        assert 0 < queued() < QUEUED
        yield f"{line}; it does {rate:.0f} runs a second"


VARIANTS = {
    "no conversation": chain.NODES,
    "a conversation": KEYED.replace("$vars.start.output.key ?? ", "") + chain.NODES,
}
VARIANTS["with `remember`"] = VARIANTS["a conversation"] + f"    {COUNT}\n"
PACED_RUNS, PACED_A_SECOND = 60, 4


def paced(rig, nodes):
    """Each round yields the worker's and the broker's ms of CPU per run, where nothing batches."""
    flow = rig.flow(nodes.replace("IDEMPOTENT", "false"))
    (worker,) = rig.workers(flow)
    producer, sent = Producer(rig.kafka.config | {"linger.ms": 0}), 0
    while True:
        before = cpu_seconds(worker.popen.pid), cpu_seconds(rig.broker)
        for n in range(sent, sent := sent + PACED_RUNS):
            producer.produce(f"{flow}.input", json.dumps({"n": n, "text": ticket(n)}), key=str(n))
            time.sleep(1 / PACED_A_SECOND)
        eventually(lambda sent=sent: succeeded(worker) == sent)
        after = cpu_seconds(worker.popen.pid), cpu_seconds(rig.broker)
        yield [(b - a) * 1000 / PACED_RUNS for a, b in zip(before, after, strict=True)]


def cpu(rig):
    """The three agents of `chain`. Each event has a key of its own."""
    for load, rounds_of in (
        ("at full speed", lambda nodes: chain.ours(rig, False, nodes=nodes)),
        (f"at {PACED_A_SECOND} events a second", lambda nodes: paced(rig, nodes)),
    ):
        contenders = {name: rounds_of(nodes) for name, nodes in VARIANTS.items()}
        rounds = defaultdict(list)
        # They take turns, since a shared machine's speed drifts. The first round warms up.
        for _ in range(chain.ROUNDS + 1):
            for name, contender in contenders.items():
                rounds[name].append(next(contender)[:2])
        plain = statistics.median(map(sum, rounds["no conversation"][1:]))
        for name, (_, *measured) in rounds.items():
            worker, broker = zip(*measured, strict=True)
            more = statistics.median(map(sum, measured)) / plain - 1
            yield (
                f"{load}, {name}: worker {spread(worker, 'ms', 2)}, "
                f"broker {spread(broker, 'ms', 2)}; together {more:+.0%}"
            )
        for process in rig.cli.processes[-len(VARIANTS) :]:
            process.stop()
