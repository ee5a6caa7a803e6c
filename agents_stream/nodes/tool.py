"""A node that calls one tool, with no agent."""

from collections.abc import Iterator

from agents_stream.core.errors import SetupError, ToolError
from agents_stream.core.fields import Schema
from agents_stream.core.resources import Resources
from agents_stream.nodes.base import KeyPath, Logic, Node
from agents_stream.steps.outcomes import Ask, Done, Hold, Outcome, Wait
from agents_stream.steps.step import Step
from agents_stream.tools.base import Tool, open_actions


class ToolNode(Node):
    """Makes one call, with the arguments in `args`. The result is the node's output."""

    tool: Tool

    def output_schema(self) -> Schema:
        return self.tool.output_schema()

    def local_names(self, within: KeyPath) -> dict[str, Schema]:
        return {} if within[0] == "args" else {"$args": self.tool.declared_arguments() or {}}

    def all_tools(self) -> Iterator[tuple[KeyPath, Tool]]:
        yield (), self.tool

    async def open(self, name: str, resources: Resources) -> Logic:
        actions = await open_actions(self.tool, name, resources)
        if len(actions) != 1:
            raise SetupError(
                f"Node '{name}' makes one call, and has {len(actions)} to choose from "
                f"({', '.join(action.name for action in actions)}). List only one."
            )
        (action,) = actions

        async def run(step: Step) -> Outcome:
            answer = step.answers["0"] if step.answers else None
            try:
                result = await action.call(step, step.scope, {}, step.key(), answer)
            except Hold as hold:
                return Wait({hold.slot: hold.question})
            except ToolError:
                step.held.clear()  # or a retry would get this error back, with no new call
                raise
            return Wait({"0": result}) if isinstance(result, Ask) else Done(result)

        return run
