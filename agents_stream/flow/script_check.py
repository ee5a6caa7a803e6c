"""Warns of JavaScript that is valid, but can't do what it says."""

import re
from collections.abc import Iterator

from agents_stream.core.wording import clip
from agents_stream.expressions.aliases import Aliases
from agents_stream.expressions.conditions import fixed_truth, mistaken_assignments, tested_by
from agents_stream.expressions.expression import Condition, Expression, Script
from agents_stream.expressions.syntax import Syntax, line_of, operator, part, text
from agents_stream.flow.scopes import Scopes
from agents_stream.flow.type_check import hopeless_comparisons, unknown_methods
from agents_stream.flow.unknown_names import advice_for

_TEMPLATE = re.compile(r"\{\{\s*(\$(?:vars|item)\b[\w.]*)\s*\}\}")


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
    for node in syntax.of_type("binary_expression"):
        if operator(node) == "in" and part(node, "right").type == "array":
            yield line_of(node), "`in` tests a list's indexes. Write `[…].includes(value)`"
    yield from hopeless_comparisons(aliases, names)
    yield from unknown_methods(syntax, aliases, names)
    if not isinstance(script, Expression):
        yield from _body_warnings(syntax)
    # For an input or a wait, a plain `false` takes no event. A switch warns of it itself.
    is_meant = script.source.strip() == "false"
    if is_condition and not is_meant and fixed_truth(tested_by(syntax)) is False:
        fix = f"Test a value, such as {scopes.previous(path)}.<field>, with no quotes around it"
        yield 0, f"this never holds, whatever the data. {fix}"


def _body_warnings(syntax: Syntax) -> Iterator[tuple[int, str]]:
    endings = syntax.of_type("return_statement", "throw_statement")
    if not any(syntax.function_around(each) == syntax.root for each in endings):
        yield 0, "the script returns nothing, so a run fails here. End it with `return {…}`"
    for node in syntax.of_type("string_fragment"):
        if found := _TEMPLATE.search(text(node)):
            yield (
                line_of(node),
                f"a script fills in no `{{{{ }}}}`. Write {found[1]}, with no quotes",
            )
