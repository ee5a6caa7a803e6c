"""Swaps the credentials that are written in a file for numbered marks, and back."""

import re
from collections.abc import Iterator

from agents_stream.core.errors import FileError
from agents_stream.core.fields import TYPE_NAMES
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import SHORTEST, is_secret_name, secrets
from agents_stream.guardrails.detectors.patterns import find_patterns

_MARK = re.compile(r"\[secret (\d+)\]")
_VARIABLE = r"\$\{(?P<name>\w+)(?::-(?P<value>[^{}]*))?\}"
_NOT_LITERAL = re.compile(rf"^(?:Bearer|Basic|Token) +|\{{\{{.*?\}}\}}|{_VARIABLE}", re.DOTALL)
_NAMED = (
    re.compile(_VARIABLE),
    re.compile(r"(?:[?&;]|(?<!\S)--?)(?P<name>[\w-]+)=(?P<value>(?!\$\{)[^&#;\s{]+)"),
)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:(?P<value>[^/@\s]+)@")


class Vault:
    """It needs no valid flow, so it goes by keys' names and by what credentials look like."""

    def __init__(self, content: Json) -> None:
        self._kept: list[Json] = []
        self._known = {
            text[start:end]
            for name, text in _named_texts(content)
            for start, end in _credentials(name, text)
            if end - start >= SHORTEST
        }
        for value in self._known:
            secrets.add(value)
        self.shown: Json = self._hide(content, "")

    def restore(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self.restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.restore, value))
        if not isinstance(value, str):
            return value
        if whole := _MARK.fullmatch(value):
            return self._behind(whole)
        return _MARK.sub(lambda mark: str(self._behind(mark)), value)

    def _behind(self, mark: re.Match[str]) -> Json:
        if not 0 < int(mark[1]) <= len(self._kept):
            raise FileError(f"{mark[0]} stands for nothing in this file. Write the value itself.")
        return self._kept[int(mark[1]) - 1]

    def _hide(self, value: Json, name: str) -> Json:
        if isinstance(value, dict):
            return {key: self._hide(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._hide(item, flag) for flag, item in _flagged(value)]
        if type(value) in (int, float) and is_secret_name(name):
            return self._mark(value)
        if not isinstance(value, str):
            return value
        # Text that looks like a mark is kept behind one, or it would come back as a credential.
        lookalikes = [found.span() for found in _MARK.finditer(value)]
        repeats = [m.span() for known in self._known for m in re.finditer(re.escape(known), value)]
        shown, position = "", 0
        for start, end in sorted({*_credentials(name, value), *repeats, *lookalikes}):
            if end > position:
                shown += value[position:start] + self._mark(value[max(start, position) : end])
                position = end
        return shown + value[position:]

    def _mark(self, value: Json) -> str:
        if value not in self._kept:
            self._kept.append(value)
        return f"[secret {self._kept.index(value) + 1}]"


def _credentials(name: str, text: str) -> Iterator[tuple[int, int]]:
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


def _literal_parts(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """All but `${VAR}`, `{{ }}` and a scheme such as Bearer. A variable's fallback is literal."""
    spans = []
    for found in _NOT_LITERAL.finditer(text, start, end):
        spans += [(start, found.start()), found.span("value")]
        start = found.end()
    return ((first, last) for first, last in [*spans, (start, end)] if text[first:last].strip())


def _named_texts(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else _flagged(value):
            yield from _named_texts(item, key)


def _flagged(items: list[Json]) -> Iterator[tuple[str, Json]]:
    """In a command, `--token` names the item after it."""
    for before, item in zip(["", *items], items, strict=False):
        yield (before if re.fullmatch(r"--?[\w-]+", str(before)) else ""), item
