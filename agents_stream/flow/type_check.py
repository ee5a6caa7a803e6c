"""Warns of JavaScript that does not fit the declared types of what it reads."""

from collections.abc import Iterator, Mapping

from tree_sitter import Node

from agents_stream.core.fields import Schema
from agents_stream.core.wording import clip, closest, suggest
from agents_stream.expressions.aliases import Aliases
from agents_stream.expressions.javascript import members_of
from agents_stream.expressions.references import Reference
from agents_stream.expressions.syntax import (
    Syntax,
    line_of,
    method_called,
    part,
    plain_string,
    text,
)

_BUILT_INS = ("Array", "Date", "JSON", "Math", "Number", "Object", "String")
_EXAMPLES = {"string": "''", "array": "[]", "number": "0", "integer": "0", "boolean": "true"}
_LITERALS = {"string": "string", "number": "number", "true": "boolean", "false": "boolean"}


def schema_of(read: Reference, names: Mapping[str, Schema]) -> Schema:
    """What is declared of a path. Empty if nothing is."""
    schema = names.get(read.name)
    for key in read.keys:
        if not isinstance(schema, dict):
            break
        schema = schema.get("items") if key == 0 else schema.get("properties", {}).get(key)
    return schema if isinstance(schema, dict) else {}


def type_of(schema: Schema) -> str | None:
    """The one type that a schema allows, if it names one."""
    return kind if isinstance(kind := schema.get("type"), str) else None


def hopeless_comparisons(
    aliases: Aliases, names: Mapping[str, Schema]
) -> Iterator[tuple[int, str]]:
    """Yield a line and a warning for each comparison with a value that the path never has."""
    for read, literal, is_strict in aliases.comparisons():
        if fix := _mismatch(schema_of(read, names), literal, is_strict=is_strict):
            value = plain_string(literal)
            shown = text(literal) if value is None else f"'{clip(value, 80)}'"
            yield line_of(literal), f"{read.text} is never {shown}. {fix}"


def _mismatch(schema: Schema, literal: Node, *, is_strict: bool) -> str | None:
    value, labels = plain_string(literal), schema.get("enum")
    if value is not None and labels and all(isinstance(label, str) for label in labels):
        return None if value in labels else suggest(value, labels)
    declared, given = type_of(schema), _LITERALS.get(literal.type)
    if not declared or not given or given == declared.replace("integer", "number"):
        return None
    if declared == "object":
        return "It is an object. Compare one of its fields"
    # `==` reads '120' as a number, but not 'true' as a boolean.
    if is_strict or (declared == "boolean" and value in ("true", "false")):
        return f"Its type is {declared}. Compare it with a value of that type"
    return None


def unknown_methods(
    syntax: Syntax, aliases: Aliases, names: Mapping[str, Schema]
) -> Iterator[tuple[int, str]]:
    """Yield a line and a warning for each call of a method that the engine lacks."""
    assigned = {text(target).rpartition(".")[2] for target in syntax.targets}
    for call in syntax.of_type("call_expression"):
        method = method_called(call)
        if not method or method in assigned or call.child_by_field_name("optional_chain"):
            continue
        holder = part(part(call, "function"), "object")
        if read := aliases.unchanged_path(holder):
            example = _EXAMPLES.get(type_of(schema_of(read, names)) or "")
        else:
            is_built_in = text(holder) in _BUILT_INS and not syntax.declarations(holder)
            example = text(holder) if is_built_in else None
        if example and method not in (members := members_of(example)):
            meant = "includes" if method == "contains" else closest(method, members, 0.75)
            fix = f"Did you mean '{meant}'?" if meant in members else "Use standard JavaScript"
            problem = f"{clip(text(holder), 80)} has no method '{method}', so a run fails here"
            yield line_of(holder), f"{problem}. {fix}"
