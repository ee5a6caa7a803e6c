"""The `flow` tool, and what it shares with the `agent` tool: a child run."""

from collections.abc import Iterator
from dataclasses import dataclass

from agents_stream.core import clock
from agents_stream.core.errors import ToolError
from agents_stream.core.fields import Schema
from agents_stream.core.resources import Resources
from agents_stream.steps.outcomes import ChildRun
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import Tool

MAX_DEPTH = 8


@dataclass(frozen=True)
class Callee:
    """The name, description and input schema of a flow or published agent that can be called."""

    flow: str
    description: str
    input_schema: Schema
    version: str | None = None
    """The version that its runs must have, if it was deployed with its caller."""


class ChildFlows(dict[str, Callee]):
    """The flows that a flow calls, by their `path` as it is written there."""


class FlowTool(Tool):
    """Runs another flow, whose `input.fields` are the arguments, and waits for its output."""

    path: str
    """The flow's file, from this flow's folder. Workers of this flow serve it too."""

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        yield "path", "flow", self.path

    async def open(self, name: str, resources: Resources) -> list[Action]:
        return [child_action(self, name, resources[ChildFlows][self.path])]


def child_action(tool: Tool, name: str, callee: Callee) -> Action:
    """Returns an action that starts a child run of `callee` and waits for it."""

    async def start(call: Invocation) -> ChildRun:
        parent = call.step.context.parent
        if parent and parent.depth >= MAX_DEPTH:
            raise ToolError(
                f"Calling '{callee.flow}' would pass the depth limit of {MAX_DEPTH} nested runs. "
                "Give the recursion an end."
            )
        deadline = clock.time() + tool.timeout if tool.timeout else None
        return ChildRun(
            deadline=deadline,
            flow=callee.flow,
            flow_version=callee.version,
            event=call.arguments,
            key_seed=call.key,
        )

    description = tool.description or callee.description
    schema = callee.input_schema
    return Action(tool, name, description, schema, start, waits=True, passes_others=True)
