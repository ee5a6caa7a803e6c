"""Stands in for a flow's tools in a test, and keeps their calls."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

from agents_stream.core.errors import ToolError
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.resources import Resources
from agents_stream.core.wording import closest
from agents_stream.flow.flow import Flow
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.agent_context import SearchTool
from agents_stream.nodes.base import Node
from agents_stream.nodes.tool import ToolNode
from agents_stream.steps.step import Moment
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.agent import AgentTool
from agents_stream.tools.base import Tool
from agents_stream.tools.mcp import McpTool, offered_name


@dataclass(frozen=True)
class ToolCall:
    """One call of a tool, after its guardrails, whether a stand-in answered it or not."""

    node: str
    name: str
    args: dict[str, Json]
    idempotency_key: str


class StandIns:
    """`answers` has a result, a ToolError or a function for each tool. Others must be `real`."""

    def __init__(self, answers: Mapping[str, Json], real: bool | Collection[str]) -> None:
        self.calls: list[ToolCall] = []
        self._answers = answers
        self._real = [real] if isinstance(real, str) else real

    async def answer(self, moment: Moment, is_node: bool) -> None:
        """Give a call its stand-in's result. Raises AssertionError if it needs one and has none."""
        assert moment.step
        arguments = decode(encode(moment.value))
        if moment.subject.tool.type != "escalation":  # those have a list of their own
            self.calls.append(ToolCall(moment.step.node, moment.name, arguments, moment.key))
        names = [*[moment.step.node] * is_node, moment.name]
        if given := [self._answers[name] for name in names if name in self._answers]:
            try:
                result = given[0](**decode(encode(arguments))) if callable(given[0]) else given[0]
                result = await result if inspect.isawaitable(result) else result
            except ToolError as error:
                result = error
            moment.result = result if isinstance(result, ToolError) else decode(encode(result))
        elif not (self._is_real(*names) or _stays_in_process(moment.subject)):
            similar = closest(moment.name, self._answers)
            raise AssertionError(
                f"Node '{moment.step.node}' called the tool '{moment.name}', which has no "
                f"stand-in{f' (there is one for {similar!r})' if similar else ''}. Add "
                f"tools={{{moment.name!r}: …}}, or run it for real with "
                f"real_tools=[{moment.name!r}]."
            )

    def offline(self, flow: Flow) -> Flow:
        """Return the flow without the tools that need a server or a registry even to be opened."""
        return replace(
            flow, nodes={name: self._offline_node(name, n) for name, n in flow.nodes.items()}
        )

    def _offline_node(self, name: str, node: Node) -> Node:
        if isinstance(node, ToolNode):
            return node.model_copy(update={"tool": self._offline_tool(name, node.tool)})
        if isinstance(node, AgentNode):
            tools = {key: self._offline_tool(key, tool) for key, tool in node.tools.items()}
            return node.model_copy(update={"tools": tools})
        return node

    def _offline_tool(self, name: str, tool: Tool) -> Tool:
        if isinstance(tool, McpTool) and not self._is_real(
            *(names := list(map(offered_name, tool.allow)))
        ):
            return _OfflineTool.like(tool, names)
        if isinstance(tool, AgentTool) and name in self._answers:
            return _OfflineTool.like(tool, [name])
        return tool

    def _is_real(self, *names: str) -> bool:
        real = self._real
        return real if isinstance(real, bool) else any(name in real for name in names)


class _OfflineTool(Tool):
    """Keeps a tool's fixed arguments and guardrails, and takes any other arguments."""

    names: list[str]

    @classmethod
    def like(cls, tool: Tool, names: list[str]) -> "_OfflineTool":
        shared = {key: getattr(tool, key) for key in Tool.model_fields}
        return cls.model_construct(**shared, names=names)

    async def open(self, name: str, resources: Resources) -> list[Action]:
        schema = {"type": "object", "properties": {}, "additionalProperties": True}
        return [
            Action(self, each, self.description, schema, _never_run, passes_others=True)
            for each in self.names
        ]


async def _never_run(call: Invocation) -> NoReturn:
    raise ToolError("Only a stand-in can answer this tool.")


def _stays_in_process(action: Action) -> bool:
    """Child runs, escalations, index searches and records for a topic reach nothing outside."""
    assert isinstance(action.tool, Tool)
    publishes = any(kind == "topic" for _, kind, _ in action.tool.names_used())
    return action.waits or publishes or isinstance(action.tool, SearchTool)
