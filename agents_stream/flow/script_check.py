"""Warns of JavaScript that is valid, but can't do what it says."""

from collections.abc import Iterator

from agents_stream.core.fields import Schema
from agents_stream.core.wording import clip, suggest
from agents_stream.expressions.aliases import Aliases
from agents_stream.expressions.conditions import fixed_truth, mistaken_assignments, tested_by
from agents_stream.expressions.expression import Condition, Script
from agents_stream.expressions.references import Reference
from agents_stream.expressions.syntax import Syntax, line_of, part, text
from agents_stream.flow.scopes import Scopes
from agents_stream.flow.unknown_names import advice_for


def script_warnings(
    script: Script, syntax: Syntax, aliases: Aliases, scopes: Scopes
) -> Iterator[tuple[int, str]]:
    """Yield each warning, with its line within the script."""
    path, is_condition = script.place.path, isinstance(script, Condition)
    names = scopes.names_at(path)
    for name in syntax.undefined_names():
        advice = advice_for(text(name), names, scopes.previous(path), syntax.locals_at(name))
        yield line_of(name), f"`{text(name)}` is not defined, so a run fails here. {advice}"
    for node in mistaken_assignments(syntax, is_condition=is_condition):
        subject = clip(text(part(node, "left")), 80)
        yield line_of(node), f"`=` assigns to {subject}. To compare, write `==`"
    for read, value in aliases.comparisons():
        if (labels := _labels_of(read, names)) and value not in labels:
            yield read.line, f"{read.text} is never '{clip(value, 80)}'. {suggest(value, labels)}"
    # For an input or a wait, a plain `false` takes no event. A switch warns of it itself.
    is_meant = script.source.strip() == "false"
    if is_condition and not is_meant and fixed_truth(tested_by(syntax)) is False:
        fix = f"Test a value, such as {scopes.previous(path)}.<field>, with no quotes around it"
        yield 0, f"this never holds, whatever the data. {fix}"


def _labels_of(read: Reference, names: dict[str, Schema]) -> list[str]:
    """The only values that a path can have, if it is declared as a choice of strings."""
    schema = names.get(read.name)
    for key in read.keys:
        if not isinstance(schema, dict):
            break
        schema = schema.get("items") if key == 0 else schema.get("properties", {}).get(key)
    labels = schema.get("enum", []) if isinstance(schema, dict) else []
    return labels if all(isinstance(label, str) for label in labels) else []
