"""Follows `$vars` and the other names through a script's own variables and destructuring.

Only `check` uses this. What a run must carry goes by `references.py`, which errs towards more.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from tree_sitter import Node

from agents_stream.expressions.javascript import NAMES
from agents_stream.expressions.references import Reference
from agents_stream.expressions.syntax import (
    FUNCTIONS,
    Syntax,
    children,
    line_of,
    method_called,
    names_in,
    operator,
    part,
    plain_string,
    text,
    unwrapped,
)

_STEPS = ("member_expression", "subscript_expression")
_EQUALITIES = ("==", "===", "!=", "!==")
_NAMES = ("identifier", "shorthand_property_identifier_pattern")
# The methods that call a function with each item of a list.
_ITERATORS = ("map", "flatMap", "filter", "find", "findIndex", "some", "every", "forEach")


class Aliases:
    """Knows which path, such as `$vars.a.output`, each variable that is never reassigned holds."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._paths: dict[Node, Reference] = {}
        self._destructured: list[Reference] = []
        assigned = (name for target in syntax.targets for name in names_in(target))
        self._reassigned = {each for name in assigned for each in syntax.declarations(name)}
        for node in syntax.of_type("variable_declarator", "for_in_statement", "call_expression"):
            self._note_binding(node)

    def path_of(self, node: Node) -> Reference | None:
        """The path that an expression reads, if it is one."""
        node = unwrapped(node)
        if node.type in _STEPS:
            key, base = _key_of(node), self.path_of(part(node, "object"))
            return _below(base, key, node) if base and key is not None else None
        if operator(node) in ("??", "||") and text(part(node, "right")) in ("{}", "[]"):
            return self.path_of(part(node, "left"))
        if node.type != "identifier":
            return None
        if declared := self._syntax.declarations(node):
            is_fixed = len(declared) == 1 and declared[0] not in self._reassigned
            return self._paths.get(declared[0]) if is_fixed else None
        name = text(node)
        return Reference(name, (), frozenset(), name, 0, False, False) if name in NAMES else None

    def reads(self) -> Iterator[Reference]:
        """Yield each path that is read without being spelled out, unless the script sets it."""
        syntax, found, tested = self._syntax, list(self._destructured), set(self._tested_with_in())
        for node in syntax.of_type("identifier", *_STEPS):
            is_method = syntax.parent(node).child_by_field_name("function") == node
            if is_method or _root_of(node) in NAMES or not (path := self.path_of(node)):
                continue
            found += [path] * (node.type in _STEPS)
            if self._is_tested(node):
                tested.add(path.text)
        for read in filter(self._is_unchanged, found):
            yield replace(read, has_fallback=read.has_fallback or read.text in tested)

    def unchanged_path(self, node: Node) -> Reference | None:
        """Like `path_of`, but None if the script may have put a value of its own there."""
        path = self.path_of(node)
        return path if path and self._is_unchanged(path) else None

    def comparisons(self) -> Iterator[tuple[Reference, Node, bool]]:
        """Yield each path that is tested for equality, the other side, and whether strictly."""
        syntax = self._syntax
        tests = [
            (part(node, one), part(node, other), operator(node) in ("===", "!=="))
            for node in syntax.of_type("binary_expression")
            if operator(node) in _EQUALITIES
            for one, other in (("left", "right"), ("right", "left"))
        ]
        tests += [
            (part(syntax.parent(syntax.parent(case)), "value"), part(case, "value"), True)
            for case in syntax.of_type("switch_case")
        ]
        tests += [
            (subject, item, True)
            for call in syntax.of_type("call_expression")
            if method_called(call) == "includes"
            and (choices := part(part(call, "function"), "object")).type == "array"
            for subject in children(part(call, "arguments"))[:1]
            for item in children(choices)
        ]
        for subject, other, is_strict in tests:
            if path := self.unchanged_path(subject):
                yield path, other, is_strict

    def _is_unchanged(self, path: Reference) -> bool:
        return not any(_starts_with(path, each) for each in self._changed)

    def _is_tested(self, node: Node) -> bool:
        """Whether the script allows for this value to be missing."""
        parent = self._syntax.parent(node)
        if parent.type == "parenthesized_expression":
            return self._is_tested(parent)
        is_chained = parent.child_by_field_name("optional_chain") is not None
        is_condition = parent.child_by_field_name("condition") == node
        if operator(parent) in _EQUALITIES:
            return any(each.type in ("undefined", "null") for each in children(parent))
        return is_chained or is_condition or operator(parent) in ("??", "||", "&&", "!", "typeof")

    def _tested_with_in(self) -> Iterator[str]:
        for node in self._syntax.of_type("binary_expression"):
            key = plain_string(part(node, "left")) if operator(node) == "in" else None
            if key is not None and (holder := self.path_of(part(node, "right"))):
                yield _below(holder, key, node).text

    @cached_property
    def _changed(self) -> list[Reference]:
        """The paths under which the script may put values of its own."""
        syntax = self._syntax
        changed = [
            target if _key_of(target) is not None else part(target, "object")
            for target in syntax.targets
            if target.type in _STEPS
        ]
        for call in syntax.of_type("call_expression"):
            callee = part(call, "function")
            is_own = callee.type == "identifier" and syntax.declarations(callee)
            if is_own or text(callee) in ("Object.assign", "Object.defineProperty"):
                changed += children(part(call, "arguments"))[: None if is_own else 1]
        return list(filter(None, map(self.path_of, changed)))

    def _note_binding(self, node: Node) -> None:
        if node.type == "variable_declarator":
            if (value := node.child_by_field_name("value")) and (path := self.path_of(value)):
                self._bind(part(node, "name"), path)
        elif operator(node) == "of":
            self._bind_items(part(node, "left"), part(node, "right"))
        elif method_called(node) in _ITERATORS:
            for function in children(part(node, "arguments"))[:1]:
                if function.type in FUNCTIONS:
                    lone = function.child_by_field_name("parameter")
                    for item in [lone] if lone else children(part(function, "parameters"))[:1]:
                        self._bind_items(item, part(part(node, "function"), "object"))

    def _bind_items(self, pattern: Node, items: Node) -> None:
        if path := self.path_of(items):
            # Items may differ from each other, so a field that is not declared is no fault.
            self._bind(pattern, replace(_below(path, 0, pattern), has_fallback=True))

    def _bind(self, pattern: Node, path: Reference) -> None:
        if pattern.type in _NAMES:
            self._paths[pattern] = path
        for entry in children(pattern) if pattern.type == "object_pattern" else ():
            inner = part(entry, "value") if entry.type == "pair_pattern" else entry
            has_default = inner.type.endswith("assignment_pattern")
            inner = part(inner, "left") if has_default else inner
            key = _literal_key(part(entry, "key") if entry.type == "pair_pattern" else inner)
            if key is not None:
                read = _below(path, key, entry)
                self._destructured.append(read := replace(read, has_fallback=has_default))
                self._bind(inner, read)


def _below(path: Reference, key: str | int, node: Node) -> Reference:
    step = f".{key}" if str(key).isidentifier() else f"[{key!r}]"
    return replace(path, keys=(*path.keys, key), text=path.text + step, line=line_of(node))


def _key_of(step: Node) -> str | int | None:
    return _literal_key(step.child_by_field_name("property") or part(step, "index"))


def _literal_key(key: Node) -> str | int | None:
    if key.type in ("property_identifier", "shorthand_property_identifier_pattern"):
        return text(key)
    return int(text(key)) if key.type == "number" and text(key).isdigit() else plain_string(key)


def _root_of(step: Node) -> str:
    while step.type in _STEPS:
        step = part(step, "object")
    return text(step)


def _starts_with(path: Reference, start: Reference) -> bool:
    return (path.name, path.keys[: len(start.keys)]) == (start.name, start.keys)
