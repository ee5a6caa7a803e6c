"""Whatever the graph and whatever goes wrong in it: one result per run, and no wait left."""

import json
import random
from collections import Counter

import pytest

from tests.support.servers import answer, refusal

CHILD = """
nodes:
  nap: {type: delay, for: 1h, next: work}
  work: {type: script, code: "if ($vars.start.output.seed % 5 == 0) throw 'child'; return 1"}
"""


class RandomFlow:
    def __init__(self, dice):
        self.dice = dice
        self.count = 0

    def chain(self, nodes, depth, then):
        """Adds a few nodes that lead to `then`, and returns the first."""
        for _ in range(self.dice.randint(1, 2)):
            then = self.piece(nodes, depth, then)
        return then

    def piece(self, nodes, depth, then):
        dice, name = self.dice, self.new_name()
        roll = f"($vars.start.output.seed * {dice.randrange(1, 997)}) % 11"
        kinds = ["script", "agent", "delay", "ask", "child"] + [
            "fork",
            "fork",
            "switch",
            "loop",
        ] * bool(depth)
        match dice.choice(kinds):
            case "script":
                node = {"type": "script", "code": f"if ({roll} == 0) throw 'planted'; return 1"}
            case "agent":
                node = {"type": "agent", "prompt": f"{{{{ {roll} }}}}"}
            case "delay":
                node = {"type": "delay", "for": "1h"}
            case "ask":
                node = {"type": "escalation", "args": {"question": "?"}, "timeout": "1h"}
            case "child":
                node = {"type": "flow", "path": "child.yaml", "args": {"seed": f"{{{{ {roll} }}}}"}}
            case "loop":
                inner = {}
                first = self.chain(inner, depth - 1, None)
                items = list(range(dice.randint(0, 3)))
                node = {
                    "type": "for_each",
                    "items": items,
                    "parallel": 2,
                    "nodes": ordered(inner, first),
                }
            case "switch":
                case = {"when": f"{roll} < 5", "next": self.chain(nodes, depth - 1, then)}
                nodes[name] = {"type": "switch", "cases": [case], "default": then}
                return name
            case "fork":
                nodes[merge := self.new_name()] = {"type": "merge", "next": then}
                self.maybe_catch(nodes[merge], then)
                # A branch may also just end, which takes it to the merge all the same.
                ends = [merge, merge, dice.choice([merge, None])][: dice.randint(2, 3)]
                branches = [self.chain(nodes, depth - 1, end) for end in ends]
                nodes[name] = {"type": "script", "code": "return 0", "next": branches}
                return name
        nodes[name] = node | {"next": then}
        self.maybe_catch(nodes[name], then)
        return name

    def maybe_catch(self, node, then):
        if self.dice.random() < 0.3:
            node["on_error"] = then
        if self.dice.random() < 0.2 and node["type"] != "merge":
            node["retry"] = {"attempts": 2, "delay": "1ms"}

    def new_name(self):
        self.count += 1
        return f"n{self.count}"


def ordered(nodes, first):
    return {first: nodes[first]} | nodes


@pytest.mark.parametrize("seeds", [range(start, start + 15) for start in range(0, 60, 15)], ids=str)
async def test_every_run_ends_once_and_leaves_no_wait(bench, flow_file, model, seeds):
    bad = {"0": refusal(400, "planted"), "1": refusal(400, "planted", "content_filter")}
    model.script = lambda request: bad.get(request.prompt, answer("fine"))
    flow_file(CHILD, "child.yaml", flow="child")
    seen = Counter()
    for seed in seeds:
        dice, nodes = random.Random(seed), {}
        first = RandomFlow(dice).chain(nodes, 3, None)
        flow = await bench(f"nodes: {json.dumps(ordered(nodes, first))}", seed=seed)
        runs = [await flow.enqueue({"seed": dice.randrange(1000)}) for _ in range(6)]
        for _ in range(200):
            await flow.settle()
            for asked in flow.escalations:
                for outcome in dice.choices(["approve", "approve", "reject"], k=dice.randint(0, 2)):
                    flow.send_decision(asked, outcome)
            await flow.queue_timeouts(7200)
            if not flow.pending:
                break
        assert sorted(result.run_id for result in flow.results) == sorted(runs), f"seed {seed}"
        assert not any(flow.states.values()), f"seed {seed}"
        assert flow.escalations == [], f"seed {seed}"
        assert "internal_error" not in {t.error.code for t in flow.traces if t.error}, (
            f"seed {seed}"
        )
        assert sum(r.usage.model_calls for r in flow.results) == sum(
            trace.usage.model_calls for trace in flow.traces
        )
        seen.update(result.status for result in flow.results)
    assert seen.keys() == {"succeeded", "blocked", "failed"}
