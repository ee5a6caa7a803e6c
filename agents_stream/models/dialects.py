"""The subset of JSON Schema that each provider accepts, and how a request is translated to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agents_stream.models.chat import Call, Message, Request
from agents_stream.models.schemas import Dialect, adapt, rename_keys

_STRUCTURE = frozenset({"type", "description", "properties", "required", "items", "enum", "anyOf"})
_BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"})
_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_LOOKAROUND_OR_BACKREFERENCE = r"\(\?<?[=!]|\\[1-9]"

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


@dataclass(frozen=True)
class Dialects:
    """A provider's dialects for tool parameters and for structured answers."""

    tools: Dialect
    answers: Sequence[Dialect]
    """The first that can express a schema is used. With none, no response format is sent."""

    def translate(self, request: Request, *, plainly: bool) -> Request:
        """Return the request with its schemas in these dialects, or in their `plain` forms."""
        if not (request.tools or request.schema):
            return request

        def chosen(dialect: Dialect) -> Dialect:
            if request.has_placeholders:
                dialect = replace(dialect, formats=frozenset(), refused_patterns="^")
            return plain(dialect) if plainly else dialect

        tools, aliases = [], {}
        for tool in request.tools:
            adapted = adapt(tool.parameters, chosen(self.tools))
            assert adapted
            tools.append(replace(tool, parameters=adapted.schema))
            if adapted.aliases:
                aliases[tool.name] = adapted.aliases
        messages = [_aliased(m, aliases) for m in request.messages] if aliases else request.messages
        request = replace(request, messages=messages, tools=tools)
        for dialect in self.answers if request.schema else ():
            assert request.schema
            if adapted := adapt(request.schema, chosen(dialect)):
                return replace(request, schema=adapted.schema, is_strict=dialect.closed)
        return replace(request, schema=None)

    def restore_keys(self, calls: Sequence[Call], request: Request) -> None:
        """Rename the calls' arguments in place, from their aliases back to the tools' real keys."""
        for call in calls if self.tools.key_characters else ():
            for tool in request.tools:
                if tool.name == call.name and (adapted := adapt(tool.parameters, self.tools)):
                    keys = {alias: key for key, alias in adapted.aliases.items()}
                    call.arguments = rename_keys(call.arguments, keys)


def _aliased(message: Message, aliases: Mapping[str, Mapping[str, str]]) -> Message:
    calls = [
        replace(call, arguments=rename_keys(call.arguments, aliases.get(call.name, {})))
        for call in message.calls
    ]
    return replace(message, calls=calls)
