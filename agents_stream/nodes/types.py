"""The node types that a flow file can name."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from pydantic.alias_generators import to_pascal

from agents_stream.core.component import Component, LoadContext
from agents_stream.core.jsonio import Json
from agents_stream.core.registry import Registry
from agents_stream.nodes.base import Node
from agents_stream.nodes.plugin import NODE_PLUGINS
from agents_stream.nodes.tool import ToolNode
from agents_stream.tools.base import Tool
from agents_stream.tools.plugin import ROUTING_KEYS, TOOL_PLUGINS
from agents_stream.tools.types import TOOL_TYPES


def _built_in_types() -> dict[str, type[Node]]:
    """Find the node types in this package: `for_each.py` has `ForEachNode`, the type `for_each`."""
    found = {}
    for module in iter_modules([str(Path(__file__).parent)]):
        if module.name not in ("tool", "types"):  # a ToolNode goes by its tool's type
            members = vars(import_module(f"{__package__}.{module.name}"))
            if kind := members.get(f"{to_pascal(module.name)}Node"):
                found[module.name] = kind
    return found


NODE_TYPES = _built_in_types()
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


def target_keys(given: dict[str, Json]) -> list[str]:
    """The keys that name other nodes in an entry, which need not be valid."""
    with suppress(ValueError):
        if issubclass(kind := NODES.choose(given, ROUTING_KEYS), Node):
            return kind.target_keys()
    return Node.target_keys()
