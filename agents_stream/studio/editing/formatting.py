"""Formats new values as YAML, in the style that a person would write."""

import json
import re

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from agents_stream.core.jsonio import Json

INDENT = 2
LONGEST_INLINE = 64
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Syntax(str):
    """YAML that is written as it is, such as an alias."""


def inline(value: Json, quote: str | None = None, *, in_braces: bool = True) -> str:
    """Format a value on one line.

    Text keeps the `quote` that it had, or is unquoted if possible.
    """
    if isinstance(value, Syntax):
        return value
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(k)}: {inline(item)}" for k, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, str) and value.isprintable() and quote != '"':
        written = "'" + value.replace("'", "''") + "'" if quote == "'" else value
        if in_braces and _reads_as(f"[{{{written}: {written}}}]", {value: value}):
            return written
        if not in_braces and _reads_as(f"- {written}", value):
            return written
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def in_block(value: Json, column: int, quote: str | None = None, *, item: bool = False) -> str:
    """Format what follows the colon of an entry at `column`, or the dash if it is an `item`."""
    margin = "\n" + " " * (column + INDENT)
    if isinstance(value, str) and "\n" in value and (lines := _literal(value, margin)):
        return lines
    if not isinstance(value, dict | list) or _is_small(value):
        return " " + inline(value, quote, in_braces=False)
    keyed = value.items() if isinstance(value, dict) else enumerate(value)
    entries = [entry(key, each, column + INDENT) for key, each in keyed]
    return (" " if item else margin) + margin.join(entries)


def entry(key: str | int, value: Json, column: int) -> str:
    """Format a whole entry: `key: value`, or `- value` if the key is a list index."""
    if isinstance(key, int):
        return "-" + in_block(value, column, item=True)
    return f"{inline(key)}:{in_block(value, column)}"


def has_lines(value: Json) -> bool:
    """Return whether any text within the value has a line break."""
    if isinstance(value, dict | list):
        return any(map(has_lines, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\n" in value


def _is_small(value: dict[str, Json] | list[Json]) -> bool:
    inner = list(value.values() if isinstance(value, dict) else value)
    is_nested = any(isinstance(each, dict) for each in inner)
    is_node = isinstance(value, dict) and ("prompt" in value or "code" in value)
    return not (is_nested or is_node or has_lines(value)) and len(inline(value)) <= LONGEST_INLINE


def _literal(text: str, margin: str) -> str | None:
    head = " |" if text.endswith("\n") else " |-"
    lines = text.removesuffix("\n").split("\n")
    written = head + "".join(margin + line if line else "\n" for line in lines)
    return written if _reads_as(f"-{written}\n", text) else None


def _reads_as(item: str, value: Json) -> bool:
    try:
        return bool(YAML(typ="safe", pure=True).load(item) == [value])
    except (YAMLError, ValueError, TypeError):
        return False
