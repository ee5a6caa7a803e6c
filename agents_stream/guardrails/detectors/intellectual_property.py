"""The `intellectual_property` check."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from agents_stream.guardrails.detectors.base import (
    Detector,
    Finding,
    Match,
    Scanner,
    Threshold,
    without_stalling,
)
from agents_stream.guardrails.detectors.folding import fold

_SIGN = r"(?:©|\([cC]\))"
_YEARS = r"(?:19|20)\d\d(?: ?[-,] ?(?:\d{2,4}|present)){0,10}"
_NAME = r"[A-ZÀ-Þ][\w&'-]{0,40}"
_NOTICE = (
    rf"(?:(?i:\bcopyright):? ?(?:{_SIGN} ?(?:{_YEARS})?|{_YEARS})"
    rf"|© ?(?:{_YEARS})?|\([cC]\) {_YEARS})"
    rf",? ?(?:by |the )?(?P<holder>{_NAME}(?:(?:,? |(?<= \w)\. ){_NAME}){{0,6}})"
    rf"|(?i:\bcopyright) ?{_SIGN} ?{_YEARS}|(?i:\ball rights reserved\b)"
)


class IntellectualProperty(Detector):
    """Text or code that reproduces protected works, licence texts, and copyright notices."""

    corpus: str | None = None
    """The protected works: a text file, a JSON Lines file of `{"text"}`, or a folder of those."""
    min_words: Annotated[int, Field(ge=8)] = 20
    """How many words a passage must share with one work."""
    threshold: Threshold = 0.5
    """The share of a passage's words that must be the work's, up to 1 for no edit at all."""
    licences: bool = True
    """Whether well-known licence texts count, such as the GPL's."""
    notices: bool = True
    """Whether copyright notices count."""

    @model_validator(mode="after")
    def _looks_for_something(self) -> Self:
        if not (self.corpus or self.licences or self.notices):
            raise ValueError(
                "nothing is looked for. Give a `corpus`, or allow `licences` or `notices`"
            )
        return self

    async def open(self, folder: Path) -> Scanner:
        from agents_stream.grounding.loading import load_once
        from agents_stream.guardrails.detectors.corpus import LICENCES, index_corpus
        from agents_stream.guardrails.detectors.fingerprints import FingerprintIndex

        indexes = {}
        if self.corpus:
            path = (folder / Path(self.corpus).expanduser()).resolve()
            indexes["protected_text"] = await load_once(index_corpus, path)
        if self.licences:
            indexes["licence"] = await load_once(FingerprintIndex.load, LICENCES)

        def find(text: str) -> Finding:
            folded = fold(text)
            matches = list(_notices(folded.text)) if self.notices else []
            for kind, index in indexes.items():
                matches += index.find(folded.text, kind, self.min_words)
            counted = (folded.restore(match) for match in matches if match.score >= self.threshold)
            return Finding.of(counted, max((match.score for match in matches), default=0.0))

        async def scan(text: str) -> Finding:
            return await without_stalling(find, text)

        return scan


def _notices(text: str) -> Iterator[Match]:
    for found in re.finditer(_NOTICE, text):
        yield Match(*found.span(), "copyright_notice", source=found["holder"])
