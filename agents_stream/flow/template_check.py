"""Warns of text that was meant as an expression, and of a loop's `items` that is no list."""

import re
from collections.abc import Iterator, Mapping

from agents_stream.expressions.templates import Template
from agents_stream.flow.scopes import Scopes
from agents_stream.flow.type_check import schema_of, type_of
from agents_stream.nodes.base import KeyPath
from agents_stream.nodes.for_each import ForEachNode

_PATH = re.compile(r"\$(?:vars\.\w+\.output|(?:args|inputs|item|metadata)(?=\.\w))(?:\.\w+)*")


def template_warnings(
    templates: Mapping[KeyPath, Template], scopes: Scopes
) -> Iterator[tuple[KeyPath, str]]:
    for path, template in templates.items():
        if problem := _stray_text(template, path, scopes) or _not_a_list(template, path, scopes):
            yield path, problem


def _stray_text(template: Template, path: KeyPath, scopes: Scopes) -> str | None:
    if template.prefix == "=" and len(template.parts) > 1:
        return "the `=` is sent as text. Unlike in n8n, `{{ }}` needs none before it. Remove it"
    for literal in (part for part in template.parts if isinstance(part, str)):
        for found in _PATH.findall(literal):
            if found.partition(".")[0] in scopes.names_at(path):
                return f"{found} is sent as text. For its value, write {{{{ {found} }}}}"
    return None


def _not_a_list(template: Template, path: KeyPath, scopes: Scopes) -> str | None:
    node = scopes.nodes.get(scopes.owner_of(path) or "") if path[-1:] == ("items",) else None
    if not isinstance(node, ForEachNode) or node.items.tree is not template:
        return None
    kind: str | None = "string"
    if lone := template.lone:
        kind = (
            type_of(schema_of(lone.references[0], scopes.names_at(path))) if lone.is_path else None
        )
    if kind in (None, "array"):
        return None
    fix = "Write a list, or one `{{ }}` that gives one"
    return f"this is of type {kind}, so a run fails here. {fix}"
