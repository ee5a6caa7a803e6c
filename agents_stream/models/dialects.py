"""The subset of JSON Schema that each provider accepts, and how a request is translated to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agents_stream.models.chat import Call, Message, Request, ToolOffer
from agents_stream.models.schemas import Dialect, adapt, rename_keys

_STRUCTURE = frozenset({"type", "description", "properties", "required", "items", "enum", "anyOf"})
_BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"})
_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_LOOKAROUND_OR_BACKREFERENCE = r"\(\?<?[=!]|\\[1-9]"

MAX_REMEMBERED_TOOL_SETS = 256

ANY = Dialect()
OPENAI_STRICT = Dialect(
    _STRUCTURE
    | _BOUNDS
    | {"additionalProperties", "const", "$ref", "pattern", "format", "title"}
    | {"exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    _FORMATS,
    _LOOKAROUND_OR_BACKREFERENCE,
    closed=True,
    all_required=True,
)
ANTHROPIC_TOOLS = Dialect(key_characters="a-zA-Z0-9_.-")
ANTHROPIC_ANSWERS = Dialect(
    _STRUCTURE | {"additionalProperties", "const", "default", "pattern", "format", "minItems"},
    _FORMATS | {"uri"},
    rf"{_LOOKAROUND_OR_BACKREFERENCE}|\\[bB]|\{{\d*,?\d{{3,}}\}}",
    closed=True,
    max_min_items=1,
)
MISTRAL_RS = Dialect(
    _STRUCTURE
    | _BOUNDS
    | {"additionalProperties", "const", "pattern", "format", "prefixItems"}
    | {"exclusiveMinimum", "exclusiveMaximum"},
    _FORMATS,
    rf"{_LOOKAROUND_OR_BACKREFERENCE}|\\[bB]",
)


def portable(dialect: Dialect) -> Dialect:
    """Restrict a dialect to what is safe on llama.cpp and Ollama.

    Neither can be recognised before it has answered. Given more than this, they silently drop the
    whole schema, garble the value, or crash.
    """
    all_but_simple = r"\A(?!\^)|(?<!\$)\Z|.[$^](?<!\[\^).|\\|\(\?|\d{3}[,}]|\A[^(]*\||\|[^)]*\Z"
    return replace(dialect, refused_patterns=all_but_simple, max_length=1999, needs_types=True)


def plain(dialect: Dialect) -> Dialect:
    """Restrict a dialect to types, names and choices, for a server that has rejected a schema."""
    basic = _STRUCTURE | {"additionalProperties"} if dialect.closed else _STRUCTURE
    return replace(dialect, keywords=basic, needs_types=True, splits_types=not dialect.closed)


class _Offers(NamedTuple):
    """A set of tools, before and after translation."""

    given: Sequence[ToolOffer]
    translated: Sequence[ToolOffer]
    aliases: Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Dialects:
    """A provider's dialects for tool parameters and for structured answers."""

    tools: Dialect
    answers: Sequence[Dialect]
    """The first that can express a schema is used. With none, no response format is sent."""
    _offers: dict[tuple[int, ...], _Offers] = field(default_factory=dict, init=False, compare=False)

    def translate(self, request: Request, *, plainly: bool) -> Request:
        """Return the request with its schemas in these dialects, or in their `plain` forms."""
        if not (request.tools or request.schema):
            return request
        _, tools, aliases = self._translate_tools(request, plainly)
        messages = [_aliased(m, aliases) for m in request.messages] if aliases else request.messages
        for dialect in self.answers if request.schema else ():
            assert request.schema
            if adapted := adapt(request.schema, _chosen(dialect, request, plainly)):
                return request.rewritten(messages, tools, adapted.schema, is_strict=dialect.closed)
        return request.rewritten(messages, tools, None, is_strict=request.is_strict)

    def _translate_tools(self, request: Request, plainly: bool) -> _Offers:
        # An agent offers the same objects in every call. Holding them keeps their IDs unique.
        key = (plainly, request.has_placeholders, *map(id, request.tools))
        if known := self._offers.get(key):
            return known
        tools, aliases = [], {}
        for tool in request.tools:
            adapted = adapt(tool.parameters, _chosen(self.tools, request, plainly))
            assert adapted
            tools.append(replace(tool, parameters=adapted.schema))
            if adapted.aliases:
                aliases[tool.name] = adapted.aliases
        if len(self._offers) >= MAX_REMEMBERED_TOOL_SETS:
            self._offers.clear()
        offers = self._offers[key] = _Offers(tuple(request.tools), tools, aliases)
        return offers

    def restore_keys(self, calls: Sequence[Call], request: Request) -> None:
        """Rename the calls' arguments in place, from their aliases back to the tools' real keys."""
        for call in calls if self.tools.key_characters else ():
            for tool in request.tools:
                if tool.name == call.name and (adapted := adapt(tool.parameters, self.tools)):
                    keys = {alias: key for key, alias in adapted.aliases.items()}
                    call.arguments = rename_keys(call.arguments, keys)


def _chosen(dialect: Dialect, request: Request, plainly: bool) -> Dialect:
    if request.has_placeholders:
        dialect = replace(dialect, formats=frozenset(), refused_patterns="^")
    return plain(dialect) if plainly else dialect


def _aliased(message: Message, aliases: Mapping[str, Mapping[str, str]]) -> Message:
    calls = [
        replace(call, arguments=rename_keys(call.arguments, aliases.get(call.name, {})))
        for call in message.calls
    ]
    return replace(message, calls=calls)
