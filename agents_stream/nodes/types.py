"""The node types that a flow file can name."""

from pkgutil import resolve_name

from agents_stream.core.component import Component, LoadContext
from agents_stream.core.jsonio import Json
from agents_stream.core.registry import Registry
from agents_stream.nodes.base import Node
from agents_stream.nodes.plugin import NODE_PLUGINS
from agents_stream.nodes.tool import ToolNode
from agents_stream.tools.base import Tool
from agents_stream.tools.plugin import ROUTING_KEYS, TOOL_PLUGINS
from agents_stream.tools.types import TOOL_TYPES

# To add a built-in node type, write its file in this package and add one line here.
_BUILT_IN = {
    "agent": "agent:AgentNode",
    "script": "script:ScriptNode",
    "switch": "switch:SwitchNode",
    "merge": "merge:MergeNode",
    "delay": "delay:DelayNode",
    "for_each": "for_each:ForEachNode",
}
NODE_TYPES: dict[str, type[Node]] = {
    name: resolve_name(f"agents_stream.nodes.{target}") for name, target in _BUILT_IN.items()
}
NODES: Registry[Component] = Registry(
    "node", {**NODE_TYPES, **TOOL_TYPES, **NODE_TYPES}, NODE_PLUGINS, TOOL_PLUGINS
)
"""Any tool can be a node too. `agent` is both, and here means the node."""


def read_node(given: Json, reading: LoadContext) -> Node:
    """Validate one entry under `nodes`. Raises ValueError, or pydantic's subclass of it."""
    keys = given if isinstance(given, dict) else {}
    calls_published_agent = keys.get("type") == "agent" and "name" in keys and "prompt" not in keys
    kind = TOOL_TYPES["agent"] if calls_published_agent else NODES.choose(given, ROUTING_KEYS)
    if issubclass(kind, Node):
        return kind.model_validate(given, context=reading)
    assert issubclass(kind, Tool)
    given = reading.mend_keys(given, [*kind.known_keys(), *ROUTING_KEYS])
    routing = {key: given.pop(key) for key in ROUTING_KEYS if key in given}
    tool = kind.model_validate(given, context=reading)
    tool.check_guardrail_paths()
    required = (tool.declared_arguments() or {}).get("required", ())
    if missing := [name for name in required if name not in tool.args]:
        raise ValueError(
            f"no model fills a node's arguments. Add them, as in `args: {{{missing[0]}: …}}`"
        )
    return ToolNode.model_validate({"type": tool.type, "tool": tool, **routing}, context=reading)
