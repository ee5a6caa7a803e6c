"""Templates that work out a name for each event: its conversation's key, or its tenant."""

from typing import ClassVar, Self

from pydantic_core import core_schema

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, as_text, kind_of
from agents_stream.core.source import Text
from agents_stream.core.tenants import CONTROL_CHARACTER
from agents_stream.expressions.expression import Expression, Scope
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.expressions.templates import Template

MAX_KEY_CHARS = 512


class KeyTemplate(Template):
    """A template whose expressions must each give text or a number. A lone path needs no braces."""

    error_code: ClassVar = "no_conversation_key"
    noun: ClassVar = "conversation key"
    setting: ClassVar = "conversation.key"

    @classmethod
    def parse(cls, value: Json, info: core_schema.ValidationInfo) -> Self:
        parsed = super().parse(value, info)
        if parsed.parts != [parsed.prefix] or not parsed.prefix.startswith(("$vars", "$metadata")):
            return parsed
        expression = Expression(parsed.prefix, Text.of(value).place)
        if info.context:
            info.context.scripts.append(expression)
        return cls([expression]).noted_at(Text.of(value), info)

    async def key(self, scope: Scope) -> str:
        """Raises RunError if the event has no usable key."""
        expressions = [part for part in self.parts if isinstance(part, Expression)]
        key = self.fill([await self._piece(each, scope) for each in expressions])
        if not key.strip():
            raise self._unusable("it is empty")
        if len(key) > MAX_KEY_CHARS:
            raise self._unusable(
                f"it has {len(key):,} characters, and the limit is {MAX_KEY_CHARS}"
            )
        return key

    async def _piece(self, expression: Expression, scope: Scope) -> str:
        try:
            value = await expression.evaluate(scope)
        except RunError as error:
            raise self._unusable(error.message.removesuffix(".")) from None
        if value is UNDEFINED or (isinstance(value, str) and not value.strip()):
            raise self._unusable(f"{expression} is {'missing' if value is UNDEFINED else 'empty'}")
        if type(value) not in (str, int, float):
            raise self._unusable(f"{expression} is {kind_of(value)}, not text or a number")
        # JSON does not tell 7.0 from 7.
        is_whole = isinstance(value, float) and value.is_integer()
        return as_text(int(value) if is_whole else value).strip()

    def _unusable(self, why: str) -> RunError:
        fix = f"Mend the event or `{self.setting}`, or skip such records with `input.when`."
        return RunError(self.error_code, f"The event has no usable {self.noun}: {why}. {fix}")


class TenantTemplate(KeyTemplate):
    error_code = "no_tenant"
    noun = "tenant"
    setting = "input.tenant"

    async def key(self, scope: Scope) -> str:
        if CONTROL_CHARACTER.search(tenant := await super().key(scope)):
            raise self._unusable("it has a control character, such as a line break")
        return tenant
