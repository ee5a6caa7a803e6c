"""Stands in for a flow's tools in a test, and keeps their calls."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

from agents_stream.core.errors import RunError, ToolError
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.resources import Resources
from agents_stream.core.wording import suggest
from agents_stream.engine.engine import Engine
from agents_stream.expressions.templates import JsonTemplate, Template
from agents_stream.flow.flow import Flow
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.agent_context import SearchTool
from agents_stream.nodes.base import Node
from agents_stream.nodes.tool import ToolNode
from agents_stream.serdes.framing import has_prefix
from agents_stream.steps.step import Moment
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.agent import AgentTool
from agents_stream.tools.base import Tool
from agents_stream.tools.escalation import EscalationTool
from agents_stream.tools.mcp import McpTool, offered_name
from agents_stream.tools.publish import PublishTool
from agents_stream.tools.python import KEY_PARAMETER


@dataclass(frozen=True)
class ToolCall:
    """One call of a tool, after its guardrails, whether a stand-in answered it or not."""

    node: str
    name: str
    args: dict[str, Json]
    idempotency_key: str


class StandIns:
    """`answers` has a result, a ToolError or a function for each tool. Others must be `real`."""

    def __init__(
        self,
        answers: Mapping[str, Json],
        real: bool | Collection[str],
        on_mistake: Callable[[Exception], RunError],
    ) -> None:
        self.calls: list[ToolCall] = []
        self._answers = answers
        self._real = [real] if isinstance(real, str) else real
        self._on_mistake = on_mistake

    async def check_names(self, engines: Iterable[Engine]) -> None:
        """Raise AssertionError if a stand-in, or a name among the real tools, is no tool's."""
        named = {*self._answers, *(() if isinstance(self._real, bool) else self._real)}
        tools = [
            (str(path[-1]) if path else name, not path, tool, engine.resources)
            for engine in engines
            for name, node in engine.flow.nodes.items()
            for path, tool in node.all_tools()
        ]
        for name, _, tool, _ in tools:
            if isinstance(tool, EscalationTool) and name in self._answers:
                raise AssertionError(f"'{name}' is an escalation. Answer it with `decide`.")
        known = {name for name, is_node, _, _ in tools if is_node}
        for name, _, tool, resources in tools:
            if isinstance(tool, McpTool):  # opening it again would start a second server
                known.update(map(offered_name, tool.allow))
            elif not named <= known:
                known.update(action.name for action in await tool.open(name, resources))
        if unknown := sorted(named - known):
            raise AssertionError(
                f"The flow has no tool '{unknown[0]}'. {suggest(unknown[0], sorted(known))}"
            )

    async def answer(self, moment: Moment, is_node: bool) -> None:
        """Note a call, and give it its stand-in's result. Raises RunError."""
        step, tool = moment.step, moment.subject.tool
        assert step
        if isinstance(tool, EscalationTool):
            return
        self.calls.append(ToolCall(step.node, moment.name, _copy(moment.value), moment.key))
        names = [*[step.node] * is_node, moment.name]
        if given := [self._answers[name] for name in names if name in self._answers]:
            # A URL or a body that can't be rendered fails the call, as it would in production.
            metadata = step.scope["$metadata"] | {KEY_PARAMETER: moment.key}
            for template in _templates_in([value for key, value in tool if key != "args"]):
                await template.value(step.scope | {"$args": moment.value, "$metadata": metadata})
            try:
                moment.result = await _result_of(given[0], moment)
            except Exception as error:
                error.add_note(f"In the stand-in for '{moment.name}', at node '{step.node}'.")
                raise self._on_mistake(error) from None
        elif not (self._is_real(*names) or _stays_in_process(moment.subject)):
            message = (
                f"Node '{step.node}' called the tool '{moment.name}', which has no stand-in. Add "
                f"tools={{{moment.name!r}: …}}, or run it for real with "
                f"real_tools=[{moment.name!r}]."
            )
            raise self._on_mistake(AssertionError(message))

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
        if isinstance(tool, PublishTool) and not self._is_real(name):
            return tool.model_copy(update={"format": "json"})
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


async def _result_of(stand_in: Json, moment: Moment) -> Json:
    """Return a stand-in's JSON result, or its ToolError."""
    result = stand_in
    if callable(stand_in):
        arguments = _copy(moment.value)
        if KEY_PARAMETER in inspect.signature(stand_in).parameters:
            arguments[KEY_PARAMETER] = moment.key
        try:
            result = stand_in(**arguments)
            result = await result if inspect.isawaitable(result) else result
        except ToolError as error:
            result = error
    try:
        return result if isinstance(result, ToolError) else _copy(result)
    except ValueError:
        raise AssertionError(
            f"The stand-in for '{moment.name}' gave {result!r}, which is not JSON. To fail the "
            "call, give a ToolError. To answer differently each time, give a function."
        ) from None


def published_value(value: bytes) -> Json:
    """Return a record's JSON, or its bytes if they are in a registry's format."""
    return value if has_prefix(value) else decode(value)


def _copy(value: Json) -> Json:
    return decode(encode(value))


def _templates_in(values: Iterable[object]) -> Iterator[Template | JsonTemplate]:
    for value in values:
        if isinstance(value, Template | JsonTemplate):
            yield value
        elif isinstance(value, dict | list):
            yield from _templates_in(value.values() if isinstance(value, dict) else value)


async def _never_run(call: Invocation) -> NoReturn:
    raise ToolError("Only a stand-in can answer this tool.")


def _stays_in_process(action: Action) -> bool:
    """Child runs, escalations, index searches and records for a topic reach nothing outside."""
    assert isinstance(action.tool, Tool)
    publishes = action.tool.only_publishes
    return action.waits or publishes or isinstance(action.tool, SearchTool)
