"""The node types that a flow file can name."""

from agents_stream.core.component import Component, LoadContext, choose_type
from agents_stream.core.jsonio import Json
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import Node
from agents_stream.nodes.delay import DelayNode
from agents_stream.nodes.for_each import ForEachNode
from agents_stream.nodes.merge import MergeNode
from agents_stream.nodes.script import ScriptNode
from agents_stream.nodes.switch import SwitchNode
from agents_stream.nodes.tool import ToolNode
from agents_stream.tools.base import Tool
from agents_stream.tools.types import TOOL_TYPES

NODE_TYPES: dict[str, type[Node]] = {
    "agent": AgentNode,
    "script": ScriptNode,
    "switch": SwitchNode,
    "merge": MergeNode,
    "delay": DelayNode,
    "for_each": ForEachNode,
}
_ROUTING_KEYS = ("next", "on_error", "retry")


def read_node(given: Json, reading: LoadContext) -> Node:
    """Raises ValueError, or pydantic's subclass of it."""
    kinds: dict[str, type[Component]] = {**NODE_TYPES, **TOOL_TYPES, "agent": AgentNode}
    kind = choose_type(kinds, given, "node")
    if kind is AgentNode and "name" in given and "prompt" not in given:
        kind = TOOL_TYPES["agent"]
    if issubclass(kind, Node):
        return kind.model_validate(given, context=reading)
    assert issubclass(kind, Tool)
    given = reading.mend_keys(given, [*kind.known_keys(), *_ROUTING_KEYS])
    routing = {key: given.pop(key) for key in _ROUTING_KEYS if key in given}
    tool = kind.model_validate(given, context=reading)
    tool.check_guardrail_paths()
    required = (tool.declared_arguments() or {}).get("required", ())
    if missing := [name for name in required if name not in tool.args]:
        raise ValueError(
            f"no model fills a node's arguments. Add them, as in `args: {{{missing[0]}: …}}`"
        )
    return ToolNode.model_validate({"type": tool.type, "tool": tool, **routing}, context=reading)
