"""Finds tests that can't do what they seem to: `=` for `==`, and those that ignore the data."""

from collections.abc import Iterator

from tree_sitter import Node

from agents_stream.expressions.javascript import is_truthy
from agents_stream.expressions.syntax import (
    Syntax,
    children,
    method_called,
    operator,
    part,
    text,
    unwrapped,
)

_LITERALS = ("string", "number", "true", "false", "null", "undefined")
_OPERATIONS = ("binary_expression", "unary_expression", "parenthesized_expression")
_BRANCHES = ("if_statement", "while_statement", "do_statement", "ternary_expression")
_TESTS_ITEMS = ("filter", "find", "findIndex", "some", "every")


def tested_by(condition: Syntax) -> Node:
    """The expression of a `Condition`, whose body wraps it in parentheses."""
    return unwrapped(condition.of_type("parenthesized_expression")[0])


def mistaken_assignments(syntax: Syntax, *, is_condition: bool) -> Iterator[Node]:
    """Yield each `=` that stands where `==` would, but not `while (found = pattern.exec(s))`."""
    tests = [part(node, "condition") for node in syntax.of_type(*_BRANCHES)]
    for call in syntax.of_type("call_expression"):
        if method_called(call) in _TESTS_ITEMS:
            functions = children(part(call, "arguments"))[:1]
            tests += [part(each, "body") for each in functions if each.type == "arrow_function"]
    whole = [tested_by(syntax)] if is_condition else []
    tests = [*map(unwrapped, tests), *whole]
    for test in tests:
        if operator(test) in ("&&", "||", "!"):
            tests += map(unwrapped, children(test))
    for node in syntax.of_type("assignment_expression"):
        left, right = part(node, "left"), part(node, "right")
        is_suspect = left.type != "identifier" or _first_operand(right).type in _LITERALS
        # `a = 1 ? b : c` assigns the choice.
        chooses = right.type == "ternary_expression" and part(right, "condition").type in _LITERALS
        if node in whole or (node in tests and is_suspect) or chooses:
            yield node


def fixed_truth(test: Node) -> bool | None:
    """Whether a test always or never holds. None if that depends on the data."""
    test = unwrapped(test)
    if _is_constant(test):
        return is_truthy(text(test))
    if operator(test) not in ("&&", "||"):
        return None
    deciding, sides = operator(test) == "||", list(map(fixed_truth, children(test)))
    return deciding if deciding in sides else None if None in sides else not deciding


def _is_constant(node: Node) -> bool:
    is_operation = node.type in (*_OPERATIONS, "array")
    return node.type in _LITERALS or (is_operation and all(map(_is_constant, children(node))))


def _first_operand(node: Node) -> Node:
    while node.type in _OPERATIONS:
        node = children(node)[0]
    return node
