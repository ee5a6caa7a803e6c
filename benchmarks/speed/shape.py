"""The shape that people really run: many nodes and modest traffic, beside the last release."""

import json
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.speed.rig import cpu_seconds, percentile, spread

NODES, PARTITIONS, EVENTS_A_SECOND = 20, 12, 4
ROUNDS, WARM_UP_EVENTS, EVENTS = 3, 80, 160
# Checkpoints are still written for a while after the last event, and then once a minute.
LULL_SECONDS, IDLE_SECONDS = 20, 60
UNITS = {
    "CPU per run, worker and broker": "ms",
    "the worker's part": "ms",
    "the broker's part": "ms",
    "median latency": "ms",
    "90th percentile": "ms",
    "most connections": "to the broker",
    "idle CPU, worker and broker": "% of a core",
    "the idle worker's part": "% of a core",
    "the idle broker's part": "% of a core",
}


def nodes():
    """Every fifth is an agent. Each node reads the event, so that every hop carries its 1 KB."""
    declared = {}
    for n in range(1, NODES + 1):
        if n % 5:
            node = {"type": "script", "code": "return {size: $vars.start.output.text.length}"}
        else:
            node = {"type": "agent", "prompt": "{{ $vars.start.output.text }}"}
        declared[f"n{n}"] = node | {"next": [f"n{n + 1}"] * (n < NODES)}
    return f"partitions: {PARTITIONS}\nnodes: {json.dumps(declared)}"


def steady_latencies(time_one, count):
    with ThreadPoolExecutor(100) as pool:
        sent, began = [], time.monotonic()
        for n in range(1, count + 1):
            sent.append(pool.submit(time_one))
            time.sleep(max(began + n / EVENTS_A_SECOND - time.monotonic(), 0))
        return [each.result() for each in sent]


def connections(rig, worker):
    port = int(rig.kafka.bootstrap.rpartition(":")[2])
    sockets = psutil.Process(worker.popen.pid).net_connections()
    return sum(bool(each.raddr) and each.raddr.port == port for each in sockets)


def one_round(rig, flow, command):
    """Yields the values of UNITS. No other worker runs, so the broker's CPU is this one's doing."""
    (worker,) = rig.workers(flow, command=command)

    def spent(since=(0, 0)):
        return cpu_seconds(worker.popen.pid) - since[0], cpu_seconds(rig.broker) - since[1]

    with rig.stopwatch(flow) as time_one:
        time_one()  # until its tasks have started
        counts = [connections(rig, worker)]
        steady_latencies(time_one, WARM_UP_EVENTS)
        before, times = spent(), steady_latencies(time_one, EVENTS)
        busy = [seconds * 1000 / EVENTS for seconds in spent(before)]
        counts.append(connections(rig, worker))
    yield from (sum(busy), *busy, statistics.median(times), percentile(times, 0.9), max(counts))
    time.sleep(LULL_SECONDS)
    before = spent()
    time.sleep(IDLE_SECONDS)
    idle = [seconds * 100 / IDLE_SECONDS for seconds in spent(before)]
    yield from (sum(idle), *idle)
    assert worker.stop() == 0, worker.output


def measure(rig):
    contenders, rounds = rig.contenders(), defaultdict(list)
    flows = {name: rig.flow(nodes()) for name in contenders}
    # They take turns, since a shared machine's speed drifts.
    for _ in range(ROUNDS):
        for name, command in contenders.items():
            rounds[name].append(list(one_round(rig, flows[name], command)))
    for index, (what, unit) in enumerate(UNITS.items()):
        old, new = ([values[index] for values in rounds[name]] for name in contenders)
        figures = (f"{n} {spread(v, unit)}" for n, v in zip(contenders, (old, new), strict=True))
        ratio = statistics.median(new) / statistics.median(old)
        yield f"{what}: {', '.join(figures)}: {ratio:.2f} times"
