"""Parses JavaScript with tree-sitter, and finds the declaration that each name refers to."""

from collections.abc import Iterator
from functools import cached_property

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from agents_stream.expressions.javascript import NAMES, global_names

FUNCTIONS = (
    *("function_declaration", "generator_function_declaration", "method_definition"),
    *("function_expression", "generator_function", "arrow_function"),
)
_LANGUAGE = Language(tree_sitter_javascript.language())
_BLOCKS = ("statement_block", "for_statement", "for_in_statement", "switch_body", "catch_clause")
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
# With these, code can make names that no declaration shows.
_DYNAMIC = {"globalThis", "eval", "Function"}


class Syntax:
    """The syntax tree of a function body that QuickJS accepts."""

    def __init__(self, body: str) -> None:
        self.root = Parser(_LANGUAGE).parse(body.encode()).root_node
        self.nodes = [self.root]
        """Every named node, each after its parent."""
        self._parents: dict[Node, Node] = {}
        self._scopes: dict[Node, tuple[Node, ...]] = {self.root: (self.root,)}
        self._declared: dict[tuple[Node, str], list[Node]] = {}
        for node in self.nodes:
            for child in children(node):
                opens = child.type in (*FUNCTIONS, *_BLOCKS, "class")
                self._scopes[child] = (child,) * opens + self._scopes[node]
                self._parents[child] = node
                self.nodes.append(child)
        for node in self.nodes:
            for scope, pattern in self._declarations_in(node):
                for name in names_in(pattern):
                    self._declared.setdefault((scope, text(name)), []).append(name)

    def parent(self, node: Node) -> Node:
        return self._parents.get(node, self.root)

    def of_type(self, *types: str) -> list[Node]:
        """The nodes of these types, in the order in which they are written."""
        return sorted((n for n in self.nodes if n.type in types), key=lambda n: n.start_byte)

    def declarations(self, name: Node) -> list[Node]:
        """Where the variable that this name refers to is declared. Empty if it is not."""
        found = (self._declared.get((scope, text(name))) for scope in self._scopes[name])
        return next(filter(None, found), [])

    def function_around(self, node: Node) -> Node:
        """The innermost function that holds the node, or else the root."""
        return _function_in(self._scopes[node])

    def locals_at(self, node: Node) -> list[str]:
        return [name for scope, name in self._declared if scope in self._scopes[node]]

    @cached_property
    def targets(self) -> list[Node]:
        """What the code assigns to, apart from declarations: names, fields and patterns."""
        loops = [n for n in self.of_type("for_in_statement") if not n.child_by_field_name("kind")]
        writes = self.of_type("assignment_expression", "augmented_assignment_expression")
        return [part(node, "left") for node in (*loops, *writes)]

    def undefined_names(self) -> Iterator[Node]:
        """Yield the first read of each name that would throw a ReferenceError."""
        free = [name for name in self.of_type(*_NAMES) if not self.declarations(name)]
        if self.of_type("with_statement") or _DYNAMIC & set(map(text, free)):
            return
        # The code is not strict, so an assignment makes a global.
        known = {text(name) for target in self.targets for name in names_in(target)}
        known |= {text(name) for name in free if operator(self.parent(name)) == "typeof"}
        known |= {*NAMES, "arguments"}
        for name in free:
            if text(name) not in known and text(name) not in global_names():
                known.add(text(name))
                yield name

    def _declarations_in(self, node: Node) -> Iterator[tuple[Node, Node]]:
        """Yield each pattern that the node declares, with the scope that gets its names."""
        scopes, field = self._scopes[node], node.child_by_field_name
        if node.type == "variable_declarator":
            is_var = self.parent(node).type == "variable_declaration"
            yield _function_in(scopes) if is_var else scopes[0], part(node, "name")
        elif node.type == "for_in_statement" and (kind := field("kind")):
            yield _function_in(scopes) if kind.type == "var" else node, part(node, "left")
        elif node.type == "class_declaration":
            yield scopes[0], part(node, "name")
        elif node.type in (*FUNCTIONS, "class", "catch_clause"):
            if name := field("name"):
                yield _function_in(scopes[1:]) if node.type.endswith("declaration") else node, name
            if parameters := field("parameters") or field("parameter"):
                yield node, parameters


def _function_in(scopes: tuple[Node, ...]) -> Node:
    return next((scope for scope in scopes if scope.type in FUNCTIONS), scopes[-1])


def names_in(pattern: Node) -> Iterator[Node]:
    """Yield the names that a pattern or a list of parameters binds."""
    match pattern.type:
        case "identifier" | "shorthand_property_identifier_pattern":
            yield pattern
        case "assignment_pattern" | "object_assignment_pattern":
            yield from names_in(part(pattern, "left"))
        case "pair_pattern":
            yield from names_in(part(pattern, "value"))
        case "object_pattern" | "array_pattern" | "rest_pattern" | "formal_parameters":
            for child in children(pattern):
                yield from names_in(child)


def children(node: Node) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra]  # not comments


def part(node: Node, field: str) -> Node:
    """The child that the grammar requires in this field."""
    child = node.child_by_field_name(field)
    assert child
    return child


def text(node: Node) -> str:
    return (node.text or b"").decode()


def line_of(node: Node) -> int:
    return node.start_point[0]


def operator(node: Node) -> str | None:
    found = node.child_by_field_name("operator")
    return found.type if found else None


def unwrapped(node: Node) -> Node:
    while node.type == "parenthesized_expression":
        node = children(node)[0]
    return node


def plain_string(node: Node) -> str | None:
    """The value of a string literal that has no escapes."""
    is_plain = node.type == "string" and "\\" not in text(node)
    return text(node)[1:-1] if is_plain else None


def method_called(call: Node) -> str | None:
    """The `b` of `a.b(…)`."""
    callee = call.child_by_field_name("function")
    return text(part(callee, "property")) if callee and callee.type == "member_expression" else None
