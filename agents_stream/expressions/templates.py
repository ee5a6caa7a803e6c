"""Text and JSON with `{{ }}` in it. The values that are inserted are never evaluated again."""

from collections.abc import Callable, Iterable, Iterator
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
        parts = [part for part in self.parts if not (isinstance(part, str) and part == "\n")]
        if len(parts) == 1 and isinstance(parts[0], Expression):
            value = await parts[0].evaluate(scope)
            return None if value is UNDEFINED else value
        return await self.text(scope)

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
        for piece in Text.of(as_text(value)).pieces:
            if isinstance(piece, str):
                parts.append(piece)
                continue
            if not piece.closed:
                raise ValueError("a `{{` is never closed. Add `}}`, or write {{ '{{' }} for braces")
            parts.append(expression := Expression(piece.source, piece.place))
            if info.context:
                info.context.scripts.append(expression)
        return cls(parts)


class JsonTemplate:
    """Any JSON value, whose strings are templates."""

    def __init__(self, tree: Json) -> None:
        self.tree = tree

    async def value(self, scope: Scope) -> Json:
        return await _render(self.tree, scope)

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
        return Template.parse(value, info)
    if isinstance(value, dict):
        return {str(key): _compile(item, info) for key, item in value.items()}
    if isinstance(value, list):
        return [_compile(item, info) for item in value]
    return value


async def _render(tree: Json, scope: Scope) -> Json:
    if isinstance(tree, Template):
        return await tree.value(scope)
    if isinstance(tree, dict):
        return {key: await _render(item, scope) for key, item in tree.items()}
    if isinstance(tree, list):
        return [await _render(item, scope) for item in tree]
    return tree
