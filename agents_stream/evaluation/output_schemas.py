"""Derives JSON Schemas of a flow's output from its file, and checks expected values with them."""

from collections.abc import Iterable, Iterator

import jsonschema_rs

from agents_stream.core.fields import Schema, object_of
from agents_stream.core.jsonio import Json, encode, kind_of
from agents_stream.core.wording import clip, suggest
from agents_stream.expressions.expression import Expression
from agents_stream.expressions.templates import Template
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import Node

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_CHECKED_FORMAT = "x-checked-format"


def output_schemas(flow: Flow, node: str | None) -> list[Schema]:
    """A schema for each way in which the flow, or this node, can end. `{}` allows anything."""
    if node and node in flow.nodes:
        return [_of_node(flow.nodes[node])]
    if flow.settings.output:
        return [_of_template(flow.settings.output.tree, flow)]
    return [
        _of_node(each)
        for name, each in flow.nodes.items()
        if flow.graph.vertices[name].loop is None
        and any(not targets for key, targets in each.exits() if key != ("on_error",))
    ]


def main_output(schemas: Iterable[Schema]) -> str | None:
    """The field that a bare expected value stands for: the only declared one, or else `content`."""
    found = set()
    for fields in (schema.get("properties", {}) for schema in schemas):
        own = [name for name in fields if name not in ("content", "citations")] or list(fields)[:1]
        found.add(own[0] if len(own) == 1 else None)
    return found.pop() if len(found) == 1 else None


def fields_of(schema: Json, prefix: str = "") -> Iterator[tuple[str, Schema]]:
    """The schema's fields, nested ones included, each with its dotted path."""
    for name, field in _as_schema(schema).get("properties", {}).items():
        yield prefix + name, _as_schema(field)
        yield from fields_of(field, f"{prefix}{name}.")


def schema_at(schema: Schema, keys: Iterable[str | int], where: str = "the output") -> Schema:
    """The schema of the value at these keys. Raises ValueError if none can be there."""
    for key in keys:
        kind, fields = "array" if isinstance(key, int) else "object", schema.get("properties", {})
        if kind not in _types(schema, [kind]):
            raise ValueError(f"{where} has the type {' or '.join(_types(schema))}, and no '{key}'")
        if isinstance(key, int):
            schema = {} if "prefixItems" in schema else _as_schema(schema.get("items"))
        elif key in fields or not _is_closed(schema):
            schema = _as_schema(fields.get(key))
        else:
            raise ValueError(f"{where} has no '{key}'. {suggest(key, fields)}")
        where = f"'{key}'"
    return schema


def check_fit(value: Json, schema: Schema, where: str, *, whole: bool, option: str) -> None:
    """Raise ValueError if no output that fits the schema could match the expected value.

    With `whole`, the match must be exact, with all of an object's fields. `option` names the
    evaluator's key for comparing only a part, which the error suggests.
    """
    if value is None and schema.get("default", ...) is None:
        return
    shown = clip(encode(value).decode(), 80)
    if (choices := choices_of(schema)) and not _is_valid(value, {"enum": choices}):
        names = [c if isinstance(c, str) else encode(c).decode() for c in choices]
        raise ValueError(f"{where} is never {shown}. {suggest(str(value), names)}")
    if (types := _types(schema)) and not _is_valid(value, {"type": types}):
        is_scalar = not isinstance(value, dict | list) and value is not None
        fix = "Put it in quotes" if is_scalar and "string" in types else "Write one, with no quotes"
        raise ValueError(
            f"{where} has the type {' or '.join(types)}, and {shown} is {kind_of(value)}. {fix}"
        )
    bounds = {key: schema[key] for key in _BOUNDS if type(schema.get(key)) in (int, float)}
    if bounds and not _is_valid(value, bounds):
        limits = ", ".join(f"{key} {limit}" for key, limit in bounds.items())
        raise ValueError(f"{where} is never {shown}. Keep within its {limits}")
    form = whole and value != schema.get("default") and schema.get(_CHECKED_FORMAT)
    if form and not _is_valid(value, {"format": form}):
        example = ", as in 2026-12-31" * (form == "date")
        raise ValueError(f"{where} is never {shown}. Write it in the format `{form}`{example}")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            inner = f"'{key}'" if isinstance(key, str) else f"an item of {where}"
            check_fit(item, schema_at(schema, [key], where), inner, whole=whole, option=option)
    missing = isinstance(value, dict) and [k for k in schema.get("required", ()) if k not in value]
    if whole and missing:
        raise ValueError(
            f"there is always '{missing[0]}' in {where} too. Expect it, or compare a part, with "
            f"`{option}`"
        )


def choices_of(schema: Schema) -> list[Json]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _of_node(node: Node) -> Schema:
    """The node's output schema. `format` counts only for an agent, since only that enforces it."""
    schema = node.output_schema()
    return _with_checked_formats(schema) if isinstance(node, AgentNode) else schema


def _with_checked_formats(given: Json) -> Schema:
    schema = dict(_as_schema(given))
    if "format" in schema:
        schema[_CHECKED_FORMAT] = schema["format"]
    if "items" in schema:
        schema["items"] = _with_checked_formats(schema["items"])
    if fields := schema.get("properties"):
        schema["properties"] = {name: _with_checked_formats(each) for name, each in fields.items()}
    return schema


def _of_template(tree: Json, flow: Flow) -> Schema:
    if isinstance(tree, dict):
        return object_of({key: _of_template(item, flow) for key, item in tree.items()})
    if not isinstance(tree, Template):
        return {"type": "array"} if isinstance(tree, list) else {}
    parts = [part for part in tree.parts if part != "\n"]
    if len(parts) != 1 or not isinstance(parts[0], Expression):
        return {"type": "string"}
    for read in parts[0].references:
        if read.text != parts[0].source.strip() or read.name != "$vars":
            continue
        if read.keys[1:2] != ("output",) or read.keys[0] not in (START, *flow.nodes):
            continue
        source = flow.nodes.get(str(read.keys[0]))
        schema = _of_node(source) if source else flow.input_shape.schema
        try:
            # It is null in a run that didn't pass that node.
            return schema_at(schema, read.keys[2:]) | {"default": None}
        except ValueError:  # such as `.length`
            break
    return {}


def _types(schema: Schema, otherwise: Iterable[str] = ()) -> list[str]:
    declared = schema.get("type") or otherwise
    types = [declared] if isinstance(declared, str) else list(declared)
    return types + ["null"] * bool(types and schema.get("nullable"))


def _is_closed(schema: Schema) -> bool:
    return schema.get("additionalProperties") is False and "patternProperties" not in schema


def _as_schema(given: Json) -> Schema:
    return given if isinstance(given, dict) else {}


def _is_valid(value: Json, schema: Schema) -> bool:
    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=True).is_valid(value)
