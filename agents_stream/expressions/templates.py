"""Text and JSON with `{{ }}` in it. The values that are inserted are never evaluated again."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, Self

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import core_schema

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, as_text, kind_of
from agents_stream.core.source import Text
from agents_stream.expressions.expression import Expression, Scope
from agents_stream.expressions.javascript import UNDEFINED


class Template:
    """Text with expressions in it."""

    def __init__(self, parts: list[str | Expression]) -> None:
        self.parts = parts
        others = [part for part in parts if not (isinstance(part, str) and part == "\n")]
        self.lone = others[0] if len(others) == 1 and isinstance(others[0], Expression) else None
        """Its expression, if it has nothing else."""

    @property
    def prefix(self) -> str:
        """The literal text before the first expression."""
        return self.parts[0] if self.parts and isinstance(self.parts[0], str) else ""

    async def text(self, scope: Scope, escape: Callable[[str], str] = str) -> str:
        """Render the template. `escape` is applied to expressions' values, not to literal text."""
        return self.fill(map(escape, await self.data(scope)))

    async def data(self, scope: Scope) -> list[str]:
        """Evaluate each expression to text. Raises RunError if one is undefined without a `?.`."""
        pieces = []
        for part in self.parts:
            if isinstance(part, str):
                continue
            if (value := await part.evaluate(scope)) is UNDEFINED and not part.may_be_missing:
                raise RunError(
                    "expression_error",
                    f'{part} is undefined in this run. If it may be missing, add `?? ""`.',
                )
            pieces.append("" if value is UNDEFINED else as_text(value))
        return pieces

    def fill(self, data: Iterable[str]) -> str:
        """Join the literal parts, with the given texts in place of the expressions."""
        pieces = iter(data)
        return "".join([part if isinstance(part, str) else next(pieces, "") for part in self.parts])

    async def value(self, scope: Scope) -> Json:
        """Like `text`, but a lone expression keeps its JSON type."""
        if not (lone := self.lone):
            return await self.text(scope)
        value = await lone.evaluate(scope)
        return None if value is UNDEFINED else value

    async def defined_value(self, scope: Scope) -> Json:
        """Like `value`, but raises RunError where undefined or NaN would become null."""
        if not (lone := self.lone):
            return await self.text(scope)
        if (value := await lone.evaluate(scope)) is UNDEFINED and not lone.may_be_missing:
            advice = "If it may be missing, add `?? null`."
            raise RunError("expression_error", f"{lone} is undefined in this run. {advice}")
        if value is None and await lone.gives_number(scope):
            advice = "Look for a field that is missing or is no number, or a division by zero."
            raise RunError("expression_error", f"{lone} is not a finite number. {advice}")
        return None if value is UNDEFINED else value

    @classmethod
    def __get_pydantic_core_schema__(
        cls, _source: Any, _handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(cls.parse)

    @classmethod
    def parse(cls, value: Json, info: core_schema.ValidationInfo) -> Self:
        if isinstance(value, dict | list) or value is None:
            raise ValueError(f"expected text, got {kind_of(value)}. Put the value in quotes")
        parts: list[str | Expression] = []
        for piece in (text := Text.of(as_text(value))).pieces:
            if isinstance(piece, str):
                parts.append(piece)
                continue
            if not piece.closed:
                raise ValueError("a `{{` is never closed. Add `}}`, or write {{ '{{' }} for braces")
            parts.append(expression := Expression(piece.source, piece.place))
            if info.context:
                info.context.scripts.append(expression)
        return cls(parts).noted_at(text, info)

    def noted_at(self, text: Text, info: core_schema.ValidationInfo) -> Self:
        if info.context:
            info.context.templates[text.place.path] = self
        return self


class ValueTemplate(Template):
    """A string of a JsonTemplate, which is rendered by `value` and not by `text`."""


class JsonTemplate:
    """Any JSON value, whose strings are templates."""

    def __init__(self, tree: Json) -> None:
        self.tree = tree

    async def value(self, scope: Scope) -> Json:
        return await _render(self.tree, scope, Template.value)

    async def defined_value(self, scope: Scope) -> Json:
        return await _render(self.tree, scope, Template.defined_value)

    @classmethod
    def __get_pydantic_core_schema__(
        cls, _source: Any, _handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: cls(_compile(value, info))
        )


def expressions_in(value: Json, path: str) -> Iterator[tuple[str, Expression]]:
    """Yield every expression within a value, with `path` and the keys to it, joined by `_`."""
    if isinstance(value, Expression):
        yield path, value
    elif isinstance(value, JsonTemplate):
        yield from expressions_in(value.tree, path)
    elif isinstance(value, Template):
        for part in value.parts:
            yield from expressions_in(part, path)
    elif isinstance(value, BaseModel):
        yield from expressions_in(dict(value), path)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from expressions_in(item, f"{path}_{key}")


def _compile(value: Json, info: core_schema.ValidationInfo) -> Json:
    if isinstance(value, str):
        return ValueTemplate.parse(value, info)
    if isinstance(value, dict):
        return {str(key): _compile(item, info) for key, item in value.items()}
    if isinstance(value, list):
        return [_compile(item, info) for item in value]
    return value


async def _render(
    tree: Json, scope: Scope, fill: Callable[[Template, Scope], Awaitable[Json]]
) -> Json:
    if isinstance(tree, Template):
        return await fill(tree, scope)
    if isinstance(tree, dict):
        return {key: await _render(item, scope, fill) for key, item in tree.items()}
    if isinstance(tree, list):
        return [await _render(item, scope, fill) for item in tree]
    return tree
