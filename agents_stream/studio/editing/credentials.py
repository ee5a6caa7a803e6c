"""Finds credentials in a file that may be no valid flow: by keys' names, and by their looks."""

import re
from collections.abc import Iterator

from agents_stream.core.fields import TYPE_NAMES
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import is_secret_name
from agents_stream.guardrails.detectors.patterns import find_patterns

Span = tuple[int, int]

_VARIABLE = r"\$\{(?P<name>\w+)(?::-(?P<value>[^{}]*))?\}"
_NOT_LITERAL = re.compile(rf"^(?:Bearer|Basic|Token) +|\{{\{{.*?\}}\}}|{_VARIABLE}", re.DOTALL)
_NAMED = (
    re.compile(_VARIABLE),
    re.compile(r"(?:[?&;]|(?<!\S)--?)(?P<name>[\w-]+)=(?P<value>(?!\$\{)[^&#;\s{]+)"),
)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:(?P<value>[^/@\s]+)@")


def find_credentials(name: str, text: str) -> Iterator[Span]:
    """`name` is the key that the text stands under."""
    if is_secret_name(name) and text not in TYPE_NAMES:
        yield from _literal_parts(text, 0, len(text))
        return
    for pattern in _NAMED:
        for found in pattern.finditer(text):
            if found["value"] and is_secret_name(found["name"]):
                yield found.span("value")
    for found in _URL_PASSWORD.finditer(text):
        yield from _literal_parts(text, *found.span("value"))
    for match in find_patterns(text):
        if match.type == "SECRET" and not re.search(r"[${}]", text[match.start : match.end]):
            yield match.start, match.end


def named_items(value: dict[str, Json] | list[Json]) -> Iterator[tuple[str, Json]]:
    """In a command, `--token` names the item after it."""
    if isinstance(value, dict):
        yield from value.items()
        return
    for before, item in zip(["", *value], value, strict=False):
        yield (before if re.fullmatch(r"--?[a-zA-Z][\w-]*", str(before)) else ""), item


def all_credentials(value: Json, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield from (value[start:end] for start, end in find_credentials(name, value))
    elif isinstance(value, dict | list):
        for key, item in named_items(value):
            yield from all_credentials(item, key)


def _literal_parts(text: str, start: int, end: int) -> Iterator[Span]:
    """All but `${VAR}`, `{{ }}` and a scheme such as Bearer. A variable's fallback is literal."""
    spans = []
    for found in _NOT_LITERAL.finditer(text, start, end):
        spans += [(start, found.start()), found.span("value")]
        start = found.end()
    return ((first, last) for first, last in [*spans, (start, end)] if text[first:last].strip())
