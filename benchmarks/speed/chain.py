"""CPU per run of three agents, each with a model call, a Python tool and a second model call."""

import json
import os
import statistics
import subprocess
import sys
import time

from benchmarks.speed.rig import HERE, cpu_seconds, spread, succeeded
from benchmarks.speed.workload import SYSTEM

ROUNDS = 5
RUNS = 3000
PEER_RUNS = {"langgraph": 100, "pydantic_ai": 100, "bare_loop": 1000}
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


def ours(rig, idempotent):
    """The worker's and the broker's milliseconds per run, and runs a second."""
    flow = rig.flow(NODES.replace("IDEMPOTENT", json.dumps(idempotent)))
    (worker,) = rig.workers(flow)
    rounds, calls = [], rig.model_totals()["answered"]

    def clocks():
        return cpu_seconds(worker.popen.pid), cpu_seconds(rig.broker), time.monotonic()

    for sent in range(0, RUNS * (ROUNDS + 1), RUNS):
        before = clocks()
        rig.send(flow, range(sent, sent + RUNS))
        while succeeded(worker) < sent + RUNS:
            assert time.monotonic() - before[2] < 300, worker.output
            time.sleep(0.25)
        rounds.append([(b - a) * 1000 / RUNS for a, b in zip(before, clocks(), strict=True)])
    worker.stop()
    assert rig.model_totals()["answered"] - calls == 6 * RUNS * len(rounds)
    worker_ms, broker_ms, wall_ms = zip(*rounds[1:], strict=True)  # the first warms up
    return worker_ms, broker_ms, [1000 / ms for ms in wall_ms]


def peer(rig, name):
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    arguments = [HERE / "peers.py", name, f"{rig.model_url}/0", PEER_RUNS[name], ROUNDS]
    return json.loads(subprocess.check_output([python, *map(str, arguments)]).splitlines()[-1])


def measure(rig):
    peers = {name: peer(rig, name) for name in PEER_RUNS}
    for name, costs in peers.items():
        yield f"{name}: {spread(costs, 'ms', 2)} of CPU per run"
    for idempotent in (True, False):
        worker, broker, rate = ours(rig, idempotent)
        ratio = statistics.median(peers["langgraph"]) / statistics.median(worker)
        yield (
            f"agents-stream, `idempotent: {json.dumps(idempotent)}`: {spread(worker, 'ms', 2)}, "
            f"1/{ratio:.1f} of LangGraph's; broker {spread(broker, 'ms', 2)}; "
            f"{spread(rate, 'runs/s', 0)}"
        )
