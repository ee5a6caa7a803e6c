"""Throughput with slow calls, against the ideal: calls in flight over their mean latency."""

import math
import resource
import statistics
import time
from itertools import pairwise

from benchmarks.speed.rig import ONE_AGENT, peak_megabytes, spread, succeeded

IN_FLIGHT, MOST_IN_FLIGHT = 5000, 20_000


def rates(workers, warm_up, window, count):
    """Results committed a second, in each of `count` windows."""
    time.sleep(warm_up)
    marks = [(succeeded(*workers), time.monotonic())]
    for _ in range(count):
        time.sleep(window)
        marks.append((succeeded(*workers), time.monotonic()))
    return [(b[0] - a[0]) / (b[1] - a[1]) for a, b in pairwise(marks)]


def slow_calls(rig, latency, mean_seconds, warm_up, calls=IN_FLIGHT, count=5):
    ideal, window = calls / mean_seconds, 10
    # Each call is a socket. The ideal stays that of `calls` where the system allows fewer.
    allowed = min(calls, resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 200)
    flow = rig.flow(ONE_AGENT, latency, max_in_flight=allowed)
    (worker,) = rig.workers(flow)
    rig.send(flow, range(int(ideal * (warm_up + window * count) * 1.1) + 2 * calls))
    shares = [100 * rate / ideal for rate in rates([worker], warm_up, window, count)]
    peak = peak_megabytes(worker.popen.pid)
    assert "resume from its checkpoint" not in worker.output, worker.output
    worker.kill()
    return (
        f"{statistics.mean(shares):.1f}% of the ideal {ideal:.0f} a second, and by 10 s windows "
        f"{spread(shares, '%')}; at most {peak:.0f} MB, with max_in_flight {allowed:,}"
    )


def steady(rig):
    yield f"{IN_FLIGHT:,} calls of 10 s: {slow_calls(rig, 10, 10, warm_up=20)}"


def most(rig):
    line = slow_calls(rig, "30-50", 20 / math.log(50 / 30), 80, MOST_IN_FLIGHT, count=12)
    yield f"{MOST_IN_FLIGHT:,} calls of 30 to 50 s: {line}"


def mixed(rig):
    # Until the longest call has passed once, short ones are over-represented.
    mean = (60 - 0.1) / math.log(60 / 0.1)
    yield f"{IN_FLIGHT:,} calls of 0.1 to 60 s: {slow_calls(rig, '0.1-60', mean, warm_up=60)}"


def scaling(rig):
    medians = []
    for count in (1, 2):
        flow = rig.flow(ONE_AGENT, 1, max_in_flight=100)
        workers = rig.workers(flow, count)
        rig.send(flow, range(5000 * count))
        measured = rates(workers, 4, 5, 5)
        medians.append(statistics.median(measured))
        yield f"{count} with 100 calls of 1 s in flight each: {spread(measured, 'runs/s')}"
        for worker in workers:
            worker.kill()
    yield f"two workers give {medians[1] / medians[0]:.2f} times the throughput of one"
