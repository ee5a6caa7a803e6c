"""Measures speed on real Kafka. Prints each median, with the lowest and highest beside it."""

import argparse

from benchmarks.speed import (
    chain,
    commands,
    concurrency,
    conversations,
    guard,
    latency,
    long_ticket,
    restart,
    shape,
)
from benchmarks.speed.rig import open_rig

BENCHMARKS = {
    "shape": shape.measure,
    "chain": chain.measure,
    "steady": concurrency.steady,
    "most": concurrency.most,
    "mixed": concurrency.mixed,
    "restart": restart.measure,
    "hops": latency.hops,
    "guard": guard.measure,
    "scaling": concurrency.scaling,
    "start_up": commands.start_up,
    "backfill": latency.backfill,
    "long_ticket": long_ticket.measure,
    "rows": commands.rows,
    "idle_keys": conversations.idle_keys,
    "busy_key": conversations.busy_key,
    "keyed_cpu": conversations.cpu,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"By default all: {', '.join(BENCHMARKS)}.")
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - BENCHMARKS.keys():
    parser.error(f"no benchmark is named {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}")
for name in names:
    print(name, flush=True)
    with open_rig(guard.KAFKA if name == "guard" else None) as rig:
        for line in BENCHMARKS[name](rig):
            print(f"  {line}", flush=True)
