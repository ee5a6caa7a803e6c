"""The field types for JavaScript in a flow file: a script, an expression and a condition."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, as_text, kind_of
from agents_stream.core.source import Place, Text
from agents_stream.core.wording import clip
from agents_stream.expressions import javascript
from agents_stream.expressions.javascript import UNDEFINED, Limits
from agents_stream.expressions.references import Reference, declares, find_references

Scope: TypeAlias = Mapping[str, Json]

# A scope's key for values, by expression, that guardrails have already checked and may have
# changed. An expression that is found there is not evaluated again.
SETTLED = "settled"
# A scope's key for upstream's fields of `$metadata`. A script sees only those that it names, so
# that none gets past a guardrail as part of the whole.
UPSTREAM = "upstream"
_NEEDS_ENGINE = object()


class Script:
    """JavaScript that runs as the body of a function."""

    def __init__(self, source: str, place: Place) -> None:
        self.source = source
        self.place = place
        found = find_references(source)
        self._names = {reference.name for reference in found}
        own = {name for name in self._names if declares(source, name)}
        self.references = [reference for reference in found if reference.name not in own]
        self._upstream = {reference.upstream_field for reference in found} - {None}

    @property
    def body(self) -> str:
        return self.source

    async def run(self, scope: Scope, limits: Limits) -> Json:
        """Run the script with the names in `scope`. May return UNDEFINED. Raises RunError."""
        return await javascript.call(self.body, self.visible(scope), limits)

    def visible(self, scope: Scope) -> dict[str, Json]:
        """Return the part of the scope that the script names."""
        visible = {name: value for name, value in scope.items() if name in self._names}
        if self._upstream and UPSTREAM in scope:
            named = {k: value for k, value in scope[UPSTREAM].items() if k in self._upstream}
            visible["$metadata"] = visible["$metadata"] | named
        return visible

    @classmethod
    def __get_pydantic_core_schema__(
        cls, _source: Any, _handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(cls._validate)

    @classmethod
    def _validate(cls, value: Json, info: core_schema.ValidationInfo) -> Self:
        if isinstance(value, dict | list) or value is None:
            raise ValueError(f"expected JavaScript as text, got {kind_of(value)}. Put it in quotes")
        text = Text.of(as_text(value))
        text.unset.clear()  # `${name}` is JavaScript's own here
        text.is_script = True
        script = cls(text.written, text.place)
        if info.context:
            info.context.scripts.append(script)
        return script


class Expression(Script):
    """A JavaScript expression. A plain path such as `$vars.a.b` is resolved without QuickJS."""

    def __init__(self, source: str, place: Place) -> None:
        super().__init__(source, place)
        whole = [found for found in self.references if found.text == source.strip()]
        self._path = whole[0] if whole else None

    @property
    def body(self) -> str:
        return f"return ({self.source}\n);"

    @property
    def is_path(self) -> bool:
        return self._path is not None

    @property
    def may_be_missing(self) -> bool:
        return "?." in self.source

    async def evaluate(self, scope: Scope) -> Json:
        """Return the expression's value, which may be UNDEFINED. Raises RunError."""
        if SETTLED in scope and self in scope[SETTLED]:
            return scope[SETTLED][self]
        if self._upstream:
            scope = self.visible(scope)
        if self._path and (value := _look_up(self._path, scope)) is not _NEEDS_ENGINE:
            return value
        try:
            return await self.run(scope, Limits())
        except RunError as error:
            cause = error.message.split(". ")[0].removesuffix(" (line 1)")
            raise RunError("expression_error", f"{self} failed: {cause}.") from None

    async def gives_number(self, scope: Scope) -> bool:
        """Tells NaN and infinity from null, which is what JSON makes of them."""
        body = f"return typeof ({self.source}\n) == 'number';"
        return bool(await javascript.call(body, self.visible(scope), Limits()))

    def __str__(self) -> str:
        return f"{{{{ {clip(self.source.strip(), 200)} }}}} on line {self.place.line}"


class Condition(Expression):
    """An expression that is tested for truth. It may be written with or without `{{ }}`."""

    def __init__(self, source: str, place: Place) -> None:
        bare = source.strip()
        # Braces are needed everywhere else, so people write them here too.
        wrapped = bare.startswith("{{") and bare.endswith("}}") and bare.count("{{") == 1
        super().__init__(bare[2:-2] if wrapped else source, place)

    @property
    def body(self) -> str:
        return f"return !!({self.source}\n);"

    async def holds(self, scope: Scope) -> bool:
        value = await self.evaluate(scope)
        return isinstance(value, dict | list) or (value is not UNDEFINED and bool(value))


def _look_up(path: Reference, scope: Scope) -> Json:
    value = scope.get(path.name, UNDEFINED)
    for index, key in enumerate(path.keys):
        if isinstance(value, dict):
            value = value.get(str(key), UNDEFINED)
        elif isinstance(value, list) and isinstance(key, int):
            value = value[key] if key < len(value) else UNDEFINED
        elif (value is None or value is UNDEFINED) and index in path.optional:
            return UNDEFINED
        else:
            return _NEEDS_ENGINE  # for `.length`, or for JavaScript's own error
    return value
