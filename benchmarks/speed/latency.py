"""One event at a time, an idle worker, and live events during a backfill."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.speed.rig import ONE_AGENT, cpu_seconds, percentile, spread

SCRIPTS = """
nodes:
  a: {type: script, code: "return $vars.start.output.text.length", next: b}
  b: {type: script, code: "return $vars.a.output + 1", next: c}
  c: {type: script, code: "return $vars.b.output + 1"}
"""
HOPS = 4  # `start` is one too
BACKFILL_ROWS = 100_000
LIVE_A_SECOND = 5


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
    flow, rows = rig.flow(ONE_AGENT, latency), rig.rows(BACKFILL_ROWS)
    (worker,) = rig.workers(flow)
    with rig.stopwatch(flow) as time_one:
        quiet = live_latencies(time_one, lambda count: count < 100)[20:]
        began = time.monotonic()
        batch = rig.cli.start("run", flow, "--input", rows, "--output", "out.jsonl")
        busy = live_latencies(time_one, lambda _: batch.running)
    assert batch.popen.returncode == 0, batch.output
    worker.stop()
    for name, times in (("alone", quiet), ("during the backfill", busy)):
        median, tail = statistics.median(times), percentile(times, 0.9)
        yield f"live events {name}: median {median:.0f} ms, 90th percentile {tail:.0f} ms"
    ratio = statistics.median(busy) / statistics.median(quiet)
    seconds = time.monotonic() - began
    yield f"{ratio:.2f} times, with {latency} s calls; the batch took {seconds:.0f} s"
