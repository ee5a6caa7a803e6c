"""Swaps the credentials that are written in a file for marks, and back."""

import hmac
import os
import re
from collections.abc import Iterator

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, encode
from agents_stream.core.secrets import SHORTEST, is_secret_name, secrets
from agents_stream.studio.editing.credentials import (
    Span,
    all_credentials,
    find_credentials,
    named_items,
)

_MARK = re.compile(r"\[secret [0-9a-f]{8}\]")
_KEY = os.urandom(16)


def fingerprint(data: bytes) -> str:
    """Keyed, since a plain hash would let a reader test guesses at a password."""
    return hmac.new(_KEY, data, "sha256").hexdigest()


class Vault:
    def __init__(self, content: Json, *, is_data: bool) -> None:
        """In data, a `key` or a `password` is only a field. Only known credentials count there."""
        self._is_data = is_data
        self._kept: dict[str, Json] = {}
        found = () if is_data else all_credentials(content)
        # A guess such as `key: customer_id` must not hide that word wherever else it stands.
        self._sure = {v for v in found if len(v) >= SHORTEST and not re.fullmatch("[a-z_ ]+", v)}
        for value in self._sure:
            secrets.add(value)
        self.shown: Json = self._hide(content, "")

    def restore(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self.restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.restore, value))
        if not isinstance(value, str):
            return value
        if _MARK.fullmatch(value):
            return self._behind(value)
        return _MARK.sub(lambda mark: str(self._behind(mark[0])), value)

    def _behind(self, mark: str) -> Json:
        if mark not in self._kept:
            raise FileError(f"{mark} stands for nothing in this file. Write the value itself.")
        return self._kept[mark]

    def _hide(self, value: Json, name: str) -> Json:
        if isinstance(value, dict):
            return {key: self._hide(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._hide(item, flag) for flag, item in named_items(value)]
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
        # Text that looks like a mark goes behind one too, so that it comes back as it was.
        yield from (found.span() for found in _MARK.finditer(text))
        for value in self._sure:
            yield from (found.span() for found in re.finditer(re.escape(value), text))
        if not self._is_data:
            yield from find_credentials(name, text)
        elif secrets.hide(text) != text:
            yield 0, len(text)

    def _mark(self, value: Json) -> str:
        mark = f"[secret {fingerprint(encode(value))[:8]}]"
        self._kept[mark] = value
        return mark
