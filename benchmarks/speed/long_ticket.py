"""Short tickets' latency while the same worker's guardrails read one of 100 KB."""

import random
import statistics
import time

from benchmarks.speed.rig import succeeded
from benchmarks.speed.workload import ticket

GUARDED = """
nodes:
  classify:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    guardrails:
      - {check: pii, scope: llm, stage: pre, action: mask}
      - {check: prompt_attack, scope: llm, stage: pre, action: log}
      - {check: harmful_content, scope: llm, stage: pre, action: log}
      - {check: intellectual_property, scope: llm, stage: pre, action: log}
"""
LONG_CHARS = 100_000
PAUSE_SECONDS = 0.2


def measure(rig, latency=0.2):
    chance = random.Random(0)
    words = " ".join(map(ticket, range(100))).split()

    def text(chars):
        """Shuffled words, since a repeated sentence would be encoded only once."""
        return " ".join(chance.choices(words, k=chars // 3))[:chars]

    def time_short(time_one):
        time.sleep(PAUSE_SECONDS)
        return time_one(text(80))

    flow = rig.flow(GUARDED, latency)
    (worker,) = rig.workers(flow)
    with rig.stopwatch(flow) as time_one:
        alone, beside = [time_short(time_one) for _ in range(40)], []
        began = time.monotonic()
        rig.kafka.produce(f"{flow}.input", [{"n": "long", "text": text(LONG_CHARS)}])
        while succeeded(worker) <= len(alone) + len(beside):
            beside.append(time_short(time_one))
        took = time.monotonic() - began
    worker.stop()
    for where, times in (("alone", alone[10:]), (f"in the long one's {took:.0f} s", beside)):
        yield (
            f"{len(times)} short tickets {where}: "
            f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"
        )
