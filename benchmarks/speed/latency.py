"""One event at a time, an idle worker, and live events in the middle of a backfill."""

import random
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.speed.rig import ONE_AGENT, cpu_seconds, percentile, spread
from tests.support.kafka import eventually

SCRIPTS = """
nodes:
  a: {type: script, code: "return $vars.start.output.text.length", next: b}
  b: {type: script, code: "return $vars.a.output + 1", next: c}
  c: {type: script, code: "return $vars.b.output + 1"}
"""
HOPS = 4  # `start` is one too
BACKFILL_ROWS = 100_000
LIVE_A_SECOND, LIVE_EVENTS, LIVE_AFTER_SECONDS = 5, 300, 20


def hops(rig):
    flow = rig.flow(SCRIPTS)
    (worker,) = rig.workers(flow)
    with rig.stopwatch(flow) as time_one:
        times = [time_one() for _ in range(600)][100:]
    median, worst = statistics.median(times), percentile(times, 0.99)
    yield (
        f"from event to result: median {median:.0f} ms, 99th percentile {worst:.0f} ms; "
        f"per hop {median / HOPS:.1f} ms and {worst / HOPS:.1f} ms"
    )
    shares = []
    for _ in range(5):
        before = cpu_seconds(worker.popen.pid)
        time.sleep(5)
        shares.append((cpu_seconds(worker.popen.pid) - before) / 5 * 100)
    yield f"an idle worker: {spread(shares, '% of a core')}"
    worker.stop()


def live_latencies(time_one, goes_on):
    """Events come at random times, whether or not the earlier ones have finished."""
    with ThreadPoolExecutor(200) as pool:
        sent = []
        while goes_on(len(sent)):
            sent.append(pool.submit(time_one))
            time.sleep(random.expovariate(LIVE_A_SECOND))
        return [each.result() for each in sent]


def backfill(rig, latency=0.2):
    """Live events begin once the batch is at full speed, on a flow that has never had any."""
    rows = rig.rows(BACKFILL_ROWS)
    for name, command in rig.contenders().items():
        flow = rig.flow(ONE_AGENT, latency)
        (worker,) = rig.workers(flow, command=command)
        with rig.stopwatch(flow) as time_one:
            batch = rig.cli.start(
                "run", flow, "--input", rows, "--output", f"{flow}.csv", command=command
            )
            time.sleep(LIVE_AFTER_SECONDS)
            busy = live_latencies(time_one, lambda count: count < LIVE_EVENTS)
            assert batch.running, batch.output
            batch.stop(signal.SIGINT)
            eventually(partial(is_idle, rig, flow), 300)
            quiet = live_latencies(time_one, lambda count: count < 100)[20:]
        worker.stop()
        alone = statistics.median(quiet)
        yield f"{name}: live events alone: median {alone:.0f} ms, with {latency} s calls"
        for count in (50, LIVE_EVENTS):
            median, tail = statistics.median(busy[:count]), percentile(busy[:count], 0.9)
            yield (
                f"{name}: the first {count} in the backfill: median {median:.0f} ms, "
                f"{median / alone:.2f} times; 90th percentile {tail:.0f} ms"
            )


def is_idle(rig, flow):
    ledger = rig.cli.status(flow)
    return not (ledger["running"] or ledger["backlog"])
