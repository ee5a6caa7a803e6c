"""What the guard against hanging transactions costs, on a Kafka that needs it."""

import statistics
import sys

from benchmarks.speed import chain, latency
from benchmarks.speed.rig import cpu_seconds, spread
from tests.support.processes import COMMAND

KAFKA = "4.3.1"
EVENTS = 200
UNGUARDED = """
from agents_stream.cli.main import main
from agents_stream.runtime.kafka.transactions.hanging import TransactionGuard
TransactionGuard.is_needed = False
main()
"""
WORKERS = {"without": (sys.executable, "-c", UNGUARDED), "with": COMMAND}


def one_at_a_time(rig, command):
    """Each round yields the worker's and the broker's ms of CPU per run, and the median latency."""
    flow = rig.flow(latency.SCRIPTS)
    (worker,) = rig.workers(flow, command=command)

    def clocks():
        return cpu_seconds(worker.popen.pid), cpu_seconds(rig.broker)

    with rig.stopwatch(flow) as time_one:
        while True:
            before, times = clocks(), [time_one() for _ in range(EVENTS)]
            cpu = [(b - a) * 1000 / EVENTS for a, b in zip(before, clocks(), strict=True)]
            yield *cpu, statistics.median(times)


def full_load(rig, command):
    return chain.ours(rig, False, command)


def measure(rig):
    for load, unit in ((full_load, "runs/s"), (one_at_a_time, "ms to a result")):
        contenders = {name: load(rig, command) for name, command in WORKERS.items()}
        # They take turns, since a shared machine's speed drifts. The first rounds warm up.
        rounds = [[next(each) for each in contenders.values()] for _ in range(chain.ROUNDS + 2)]
        for (name, contender), *measured in zip(contenders.items(), *rounds[2:], strict=True):
            worker, broker, speed = zip(*measured, strict=True)
            yield (
                f"{load.__name__}, {name} the guard: worker {spread(worker, 'ms', 2)} and broker "
                f"{spread(broker, 'ms', 2)} of CPU per run; {spread(speed, unit, 0)}"
            )
            contender.close()
