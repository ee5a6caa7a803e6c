"""Identifies a text's language, which decides the encoder that reads it."""

import re
import threading
from functools import cache, lru_cache
from typing import Any

ENGLISH = "en"
_CODES = (
    "ar bg ca cs da de el en es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr "
    "ms my nl no pl pt ro ru sk sl sq sr sv th tr uk ur vi zh"
)
MULTILINGUAL_LANGUAGES = frozenset(_CODES.split())
"""The languages that the multilingual encoder was trained on, by their ISO 639-1 codes."""

# Margins are in log odds. The identifier is naive Bayes, so they overstate its certainty.
_MARGIN = 10.0
_LOWER_CASE_MARGIN = 4.0
_UNKNOWN_MARGIN = 25.0
_SAMPLE_CHARS = 2000
# The identifier takes short texts in the encoder's languages for these close relatives.
_RELATIVES = {"af", "an", "bs", "fo", "fy", "la", "lb", "nn", "oc", "wa"}
_CODE = re.compile(r"[0-9_/\\@=<>{}\[\]|]|[a-z][A-Z]|[A-Za-z][.:(][A-Za-z]|^.{40}")
_ASCII_RUN = re.compile(r"[!-~]+")
_loading = threading.Lock()


def language_of(text: str, margin: float = _MARGIN) -> str:
    """Returns the ISO 639-1 code of the text's language: English, unless another wins by `margin`.

    Code, paths and numbers are no evidence, and nor are capitalised words alone: an English text
    may hold names and addresses from anywhere. The first call blocks for a second.
    """
    return _identify(text[:_SAMPLE_CHARS], margin)


@lru_cache(maxsize=1024)
def _identify(text: str, margin: float) -> str:
    prose = _ASCII_RUN.sub(lambda run: "" if _CODE.search(run[0]) else run[0], text)
    words = (prose.lower() if prose.isupper() else prose).split()
    scores = _scores(words)
    best = max(scores, key=scores.__getitem__)
    known = max(MULTILINGUAL_LANGUAGES, key=scores.__getitem__)
    if scores[best] - scores[known] < _UNKNOWN_MARGIN:
        best = known
    if scores[best] - scores[ENGLISH] < margin:
        return ENGLISH
    lower_case = _scores([word for word in words if not word.lstrip("\"'(")[:1].isupper()])
    return best if lower_case[best] - lower_case[ENGLISH] >= _LOWER_CASE_MARGIN else ENGLISH


def _scores(words: list[str]) -> dict[str, float]:
    with _loading:
        identifier = _identifier()
    return dict(identifier.rank(f" {' '.join(words)} "))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    # Longer codes are dialects and creoles, which English and its neighbours are taken for.
    identifier.set_languages({code for code in identifier.labels if len(code) == 2} - _RELATIVES)
    return identifier
