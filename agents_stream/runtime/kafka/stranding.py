"""Tells what an edited flow would do to the runs that are open in Kafka."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass, field

from agents_stream.core.errors import Problem
from agents_stream.core.plugins import plugin_of
from agents_stream.core.wording import plural
from agents_stream.engine.variables import Variables
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.flow.version import have_same_structure
from agents_stream.nodes.agent import AgentNode
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.deploy_log import read_deploy_log
from agents_stream.runtime.kafka.state_reader import OpenStep, StateReader
from agents_stream.steps.outcomes import Question
from agents_stream.tools.escalation import EscalationTool

MOST_STEPS = 10_000
_FIX = "Let them finish first, or undo that change"


@dataclass
class OpenRuns:
    """The open steps of the runs that go on under whichever version the workers have."""

    flow: str
    nodes: Collection[str]
    """Those that have topics."""
    steps: list[OpenStep] = field(default_factory=list)
    is_whole: bool = True
    """False if there are more than MOST_STEPS."""

    @classmethod
    async def read(cls, cluster: Cluster, flow: str, pinned: Collection[str]) -> "OpenRuns":
        reader = await StateReader.of(cluster, flow)
        found = cls(flow, reader.nodes)
        async with aclosing(reader.open_steps()) as steps:
            async for step in steps:
                if step.context.flow_version in pinned:
                    continue
                if len(found.steps) == MOST_STEPS:
                    found.is_whole = False
                    break
                found.steps.append(step)
        return found

    def warnings(self, flow: Flow, before: Flow | None = None) -> list[Problem]:
        """One for each kind of harm, with a count. Any that `before` does too is left out."""
        if flow.name != self.flow:
            left = f"would stay on the topics of '{self.flow}', where no worker serves them"
            return [flow.warning_at(("name",), self._told(self.steps, left))] * bool(self.steps)
        new, old = Stranding(flow, self.nodes), before and Stranding(before, self.nodes)
        harmed: dict[tuple[str, str], list[OpenStep]] = defaultdict(list)
        for step in self.steps:
            if (harm := new.harm(step)) and not (old and old.harm(step) == harm):
                harmed[step.node, harm].append(step)
        paths = {name: vertex.path for name, vertex in flow.graph.vertices.items()}
        return [
            flow.warning_at(paths.get(node, ("nodes",)), self._told(steps, f"at '{node}' {harm}"))
            for (node, harm), steps in harmed.items()
        ]

    def _told(self, steps: list[OpenStep], harm: str) -> str:
        runs = {step.context.run_id for step in steps}
        asking = {step.context.run_id for step in steps if _questions(step)}
        count = "at least " * (not self.is_whole) + plural(len(runs), "open run")
        return f"{count}{f' ({len(asking):,} in review)' * bool(asking)} {harm}. {_FIX}"


async def pinned_versions(cluster: Cluster, flow: str) -> set[str]:
    """The deployed versions of a flow and of those that it calls. Their runs stay on them."""
    deploys = await read_deploy_log(cluster, flow)
    kept = (stored for name, stored in deploys.versions.items() if name not in deploys.retired)
    return {version for stored in kept for version in stored.flows.values()}


def may_strand(before: Flow, flow: Flow) -> bool:
    """False for an edit that no open run can mind, such as a prompt's wording."""

    def needs(flow: Flow) -> object:
        nodes = [
            (
                flow.upstream_fields_of([name]),
                flow.conversation_fields_of([name]),
                node.conversation_keys(),
                [
                    (path, tool.type, getattr(tool, "outcomes", 0))
                    for path, tool in node.all_tools()
                ],
            )
            for name, node in flow.nodes.items()
        ]
        return flow.name, flow.upstream_fields, flow.conversation_fields_of([None]), nodes

    return not have_same_structure(before.version, flow.version) or needs(before) != needs(flow)


class Stranding:
    """Foresees what the engine does with an open step under this flow."""

    def __init__(self, flow: Flow, served: Collection[str]) -> None:
        """`served` are the nodes that have topics, so any other is new."""
        self._flow = flow
        self._new = flow.nodes.keys() - served
        self._variables = Variables(flow)

    def failure(self, step: OpenStep) -> str | None:
        """Why the run would fail as `flow_changed`, or None."""
        return self._variables.stranding(step.context, step.node) or self._lost_tool(step)

    def harm(self, step: OpenStep) -> str | None:
        """What would go wrong for the run, certainly or possibly, or None."""
        if why := self.failure(step):
            why = why if step.node in self._flow.nodes else "that node was removed or renamed"
            return f"would fail as flow_changed, because {why}"
        return self._lost_outcome(step) or self._lost_output(step)

    def _lost_tool(self, step: OpenStep) -> str | None:
        agent, visit = self._flow.nodes[step.node], step.context.visit
        if not (isinstance(agent, AgentNode) and visit and isinstance(visit.continuation, dict)):
            return None
        if any(map(plugin_of, agent.tools.values())):
            return None  # its names are unknown until it is opened
        calls = (visit.continuation.get("messages") or [{}])[-1].get("calls", ())
        waited = {call["name"] for index, call in enumerate(calls) if str(index) in step.asks}
        gone = waited - agent.tools.keys()
        return f"the tool '{min(gone)}', whose answer is awaited, is gone" if gone else None

    def _lost_outcome(self, step: OpenStep) -> str | None:
        tools = {
            str(path[-1]) if path else step.node: tool
            for path, tool in self._flow.nodes[step.node].all_tools()
        }
        for question in _questions(step):
            tool = tools.get(question.name)
            if isinstance(tool, EscalationTool) and (
                gone := {*question.outcomes} - {*tool.outcomes}
            ):
                return f"would fail as flow_changed if the reviewer chose '{min(gone)}', now gone"
        return None

    def _lost_output(self, step: OpenStep) -> str | None:
        """A read that tolerates a missing node doesn't strand the run, but finds nothing."""
        carried = step.context.vars.keys()
        if not (gone := carried - {START, *self._flow.nodes}):
            return None
        if not (absent := self._variables.upstream_sources(step.node) & self._new):
            return None
        return (
            f"would find $vars.{min(absent)} undefined, because the output of '{min(gone)}' keeps "
            "its old name in them"
        )


def _questions(step: OpenStep) -> list[Question]:
    return [ask for ask in step.asks.values() if isinstance(ask, Question)]
