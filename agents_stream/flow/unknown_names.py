"""Says what to write in place of a name that JavaScript doesn't define in a flow."""

from collections.abc import Iterable, Iterator, Mapping

from agents_stream.core.fields import Schema
from agents_stream.core.wording import closest
from agents_stream.expressions.javascript import global_names

_NO_IO = "Here JavaScript has no I/O, timers or modules. Use a node or a tool for that"
# n8n's names. `{previous}` is the output that reaches the node.
_N8N = {
    ("$json", "$input", "$data", "$binary"): "{previous}",
    ("$", "$node", "$items", "$prevNode"): "$vars.<node>.output, such as {previous}",
    ("$now", "$today", "DateTime"): "new Date()",
    ("$env", "$secrets"): "${{VARIABLE}}, outside the JavaScript",
    ("$execution",): "$metadata.run_id",
    ("$workflow",): "$metadata.flow",
    ("$itemIndex", "$runIndex"): "$index, in a for_each",
    ("$if", "$ifEmpty"): "test ? one : other",
}
_OF_OTHER_HOSTS = {
    ("fetch", "XMLHttpRequest", "require", "setTimeout", "setInterval"): _NO_IO,
    ("console",): "Nothing reads a script's log. Return the value, and read it in the trace",
    ("process",): "Write an environment variable as ${VARIABLE}, outside the JavaScript",
    ("Buffer", "Intl", "URL", "URLSearchParams", "TextEncoder", "crypto", "structuredClone"): (
        "QuickJS has the language's own objects, but not those of Node.js or browsers. Do "
        "without it, or use a `python` tool"
    ),
    ("items", "item"): "Read a node's data as $vars.<node>.output, and loop with a for_each",
    ("None", "nil"): "Write null",
}


def advice_for(name: str, names: Mapping[str, Schema], previous: str, own: Iterable[str]) -> str:
    """`names` are those that the flow defines at that place, and `own` the script's variables."""
    if f"${name}" in names:
        return f"Write ${name}"
    for theirs, ours in _N8N.items():
        if name in theirs:
            return f"That is n8n's name. Write {ours.format(previous=previous)}"
    if paths := list(_paths_to(name.removeprefix("$"), names)):
        return f"Write {' or '.join(paths[:3])}"
    for theirs, advice in _OF_OTHER_HOSTS.items():
        if name in theirs:
            return advice
    if meant := closest(name, [*global_names(), "true", "false", "null", *names, *own], 0.75):
        return f"Did you mean '{meant}'?"
    return f"Read data by its path, as in {previous}.{name.lstrip('$')}, or put text in quotes"


def _paths_to(name: str, names: Mapping[str, Schema]) -> Iterator[str]:
    """Yield the paths of the nodes and declared fields that have this name, the nearest first."""
    nodes = names.get("$vars", {}).get("properties", {})
    if name in nodes:
        yield f"$vars.{name}"
    holders = {root: schema for root, schema in names.items() if root not in ("$vars", "$metadata")}
    for node in reversed(nodes):
        holders[f"$vars.{node}.output"] = nodes[node]["properties"]["output"]
    for path, schema in (*holders.items(), ("$metadata", names.get("$metadata", {}))):
        if name in schema.get("properties", ()):
            yield f"{path}.{name}"
