"""CPU per run of three agents, each with a model call, a Python tool and a second model call."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import count

from benchmarks.speed.rig import HERE, cpu_seconds, spread, succeeded
from benchmarks.speed.workload import SYSTEM
from tests.support.processes import COMMAND

ROUNDS = 5
RUNS = 2000
PEER_RUNS = {"langgraph": 100, "pydantic_ai": 40, "bare_loop": 1000}
NODES = f"""
nodes:
  first: &agent
    type: agent
    system: "{SYSTEM}"
    prompt: "{{{{ $vars.start.output.text }}}}"
    tools: {{look_up: {{type: python, function: "workload:look_up", idempotent: IDEMPOTENT}}}}
    next: second
  second:
    <<: *agent
    prompt: "{{{{ $vars.first.output.content }}}}\\n{{{{ $vars.start.output.text }}}}"
    next: third
  third:
    <<: *agent
    prompt: "{{{{ $vars.second.output.content }}}}\\n{{{{ $vars.start.output.text }}}}"
    next: []
"""


def ours(rig, idempotent, command=COMMAND, nodes=NODES):
    """Each round yields the worker's and the broker's ms of CPU per run, and runs a second."""
    flow = rig.flow(nodes.replace("IDEMPOTENT", json.dumps(idempotent)))
    (worker,) = rig.workers(flow, command=command)

    def clocks():
        return cpu_seconds(worker.popen.pid), cpu_seconds(rig.broker), time.monotonic()

    for sent in count(0, RUNS):
        before, calls = clocks(), rig.model_totals()["answered"]
        rig.send(flow, range(sent, sent + RUNS))
        while succeeded(worker) < sent + RUNS:
            assert time.monotonic() - before[2] < 300, worker.output
            time.sleep(0.5)
        cpu, broker, wall = ((b - a) * 1000 / RUNS for a, b in zip(before, clocks(), strict=True))
        assert rig.model_totals()["answered"] - calls == 6 * RUNS
        yield cpu, broker, 1000 / wall


def peer(rig, name, stack):
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    command = [python, HERE / "peers.py", name, f"{rig.model_url}/0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = stack.enter_context(subprocess.Popen(command, **pipes))
    while True:
        print(PEER_RUNS[name], file=process.stdin, flush=True)
        yield (next(float(line[3:]) for line in process.stdout if line.startswith("ms ")),)


def measure(rig):
    rounds = defaultdict(list)
    with ExitStack() as stack:
        contenders = {name: peer(rig, name, stack) for name in PEER_RUNS}
        contenders["agents-stream"] = ours(rig, False)
        contenders["agents-stream, idempotent tool"] = ours(rig, True)
        # They take turns, since a shared machine's speed drifts. The first round warms up.
        for _ in range(ROUNDS + 1):
            for name, contender in contenders.items():
                rounds[name].append(next(contender))
    langgraph = statistics.median(cpu for (cpu,) in rounds["langgraph"][1:])
    for name, (_, *measured) in rounds.items():
        cpu, *more = zip(*measured, strict=True)
        line = f"{name}: {spread(cpu, 'ms', 2)} of CPU per run"
        if more:
            share = f"1/{langgraph / statistics.median(cpu):.1f} of LangGraph's"
            line += f", {share}; broker {spread(more[0], 'ms', 2)}; {spread(more[1], 'runs/s', 0)}"
        yield line
