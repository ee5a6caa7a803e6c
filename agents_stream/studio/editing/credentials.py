"""Replaces the credentials in a file's content by `[secret …]` marks, and restores them on save.

The file may not be a valid flow, so credentials are found by their keys' names and their format.
"""

import hmac
import os
import re
from collections.abc import Iterator

from agents_stream.core.errors import FileError
from agents_stream.core.fields import TYPE_NAMES
from agents_stream.core.jsonio import Json, encode
from agents_stream.core.secrets import SHORTEST, is_secret_name, secrets
from agents_stream.guardrails.detectors.patterns import find_patterns

Span = tuple[int, int]

_VARIABLE = r"\$\{(?P<name>\w+)(?::-(?P<value>[^{}]*))?\}"
_NOT_LITERAL = re.compile(rf"^(?:Bearer|Basic|Token) +|\{{\{{.*?\}}\}}|{_VARIABLE}", re.DOTALL)
_NAMED = (
    re.compile(_VARIABLE),
    re.compile(r"(?:[?&;]|(?<!\S)--?)(?P<name>[\w-]+)=(?P<value>(?!\$\{)[^&#;\s{]+)"),
)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:(?P<value>[^/@\s]+)@")
_MARK = re.compile(r"\[secret [0-9a-f]{8}\]")
_KEY = os.urandom(16)


def keyed_hash(data: bytes) -> str:
    """Hash with a per-process key, since a plain hash would let a reader test password guesses."""
    return hmac.new(_KEY, data, "sha256").hexdigest()


class CredentialRedactor:
    """Redacts one file's content as `shown`, and remembers the value behind each mark.

    Set `is_data` for a data set. There a `key` or a `password` is an ordinary field, so only
    credentials that this process already knows are hidden.
    """

    def __init__(
        self, content: Json, *, is_data: bool, marks: dict[str, Json] | None = None
    ) -> None:
        self._is_data = is_data
        self._originals = {} if marks is None else marks
        found = () if is_data else (*_all_credentials(content), *_webhook_urls(content))
        # These are hidden wherever they occur, so leave out plain words, as in `key: customer_id`.
        self._known = {v for v in found if len(v) >= SHORTEST and not re.fullmatch("[a-z_ ]+", v)}
        for value in self._known:
            secrets.add(value)
        self.shown: Json = self._hide(content, "")

    def restore(self, value: Json) -> Json:
        """Replace each mark by its original value. Raises FileError for an unknown mark."""
        if isinstance(value, dict):
            return {key: self.restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.restore, value))
        if not isinstance(value, str):
            return value
        if _MARK.fullmatch(value):
            return self._original_of(value)
        return _MARK.sub(lambda mark: str(self._original_of(mark[0])), value)

    def _original_of(self, mark: str) -> Json:
        if mark not in self._originals:
            raise FileError(f"{mark} stands for nothing in this file. Write the value itself.")
        return self._originals[mark]

    def _hide(self, value: Json, name: str) -> Json:
        if isinstance(value, dict):
            named = zip(value, _named_items(value, name), strict=True)
            return {key: self._hide(item, own) for key, (own, item) in named}
        if isinstance(value, list):
            return [self._hide(item, flag) for flag, item in _named_items(value, name)]
        if not isinstance(value, str):
            is_pin = type(value) is int and is_secret_name(name) and not self._is_data
            return self._mark(value) if is_pin else value
        shown, position = "", 0
        for start, end in sorted(self._spans(name, value), key=lambda span: (span[0], -span[1])):
            if end > position:
                shown += value[position:start] + self._mark(value[max(start, position) : end])
                position = end
        return shown + value[position:]

    def _spans(self, name: str, text: str) -> Iterator[Span]:
        # Text that looks like a mark is replaced too, so that `restore` returns it unchanged.
        yield from (found.span() for found in _MARK.finditer(text))
        for value in self._known:
            yield from (found.span() for found in re.finditer(re.escape(value), text))
        if not self._is_data:
            yield from _find_credentials(name, text)
        elif secrets.hide(text) != text:
            yield 0, len(text)

    def _mark(self, value: Json) -> str:
        mark = f"[secret {keyed_hash(encode(value))[:8]}]"
        self._originals[mark] = value
        return mark


def _find_credentials(name: str, text: str) -> Iterator[Span]:
    """Yield the start and end of each credential in `text`, the value of the key `name`."""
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


def _named_items(value: dict[str, Json] | list[Json], name: str) -> Iterator[tuple[str, Json]]:
    """Yield each item with its name. In a list, a flag such as `--token` names the next item."""
    if isinstance(value, dict):
        # The `key` of a conversation, or of a record that is published, is no credential.
        is_keyed = name == "conversation" or value.get("type") in ("publish", "connector")
        yield from (("" if is_keyed and key == "key" else key, value[key]) for key in value)
        return
    for before, item in zip(["", *value], value, strict=False):
        yield (before if re.fullmatch(r"--?[a-zA-Z][\w-]*", str(before)) else ""), item


def _all_credentials(value: Json, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield from (value[start:end] for start, end in _find_credentials(name, value))
    elif isinstance(value, dict | list):
        for key, item in _named_items(value, name):
            yield from _all_credentials(item, key)


def _webhook_urls(content: Json) -> Iterator[str]:
    """Yield what the file has of each `monitor.webhooks.<name>.url`, which anyone could post to."""
    match content:
        case {"monitor": {"webhooks": dict(webhooks)}}:
            for webhook in webhooks.values():
                url = webhook.get("url") if isinstance(webhook, dict) else None
                # A mere scheme or host beside a variable is no secret, and is in other values too.
                for part in _all_credentials(url, "webhook_url"):
                    if part == url or re.match(r"\w+://[^/]+/.", part):
                        yield part


def _literal_parts(text: str, start: int, end: int) -> Iterator[Span]:
    """Return the spans outside `${VAR}`, `{{ }}` and a scheme such as Bearer.

    The fallback in `${VAR:-fallback}` is written in the file, so it is returned too.
    """
    spans = []
    for found in _NOT_LITERAL.finditer(text, start, end):
        spans += [(start, found.start()), found.span("value")]
        start = found.end()
    return ((first, last) for first, last in [*spans, (start, end)] if text[first:last].strip())
