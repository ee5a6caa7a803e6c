"""Builds the search terms of a run from its words, its status and its nodes.

All three are in one full-text index, so any mix of filters is a single index query.
"""

import re
import unicodedata
from collections.abc import Iterator

from agents_stream.core.jsonio import Json

MAX_CHARACTERS = 4000
# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{1,64}}")
_ACCENT = re.compile("[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """Split text into search words, without case or accents."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(text.casefold())


def text_of(value: Json) -> str:
    """Join the text and numbers in a value. Keys are left out, since every run has the same."""
    return " ".join(_leaves(value))[:MAX_CHARACTERS]


def tag(kind: str, name: str) -> str:
    """Return the term for a status or a node. It holds `=`, so no word can be mistaken for it."""
    return f"{kind}={name.encode(errors='replace').hex()}"


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)[:MAX_CHARACTERS]
