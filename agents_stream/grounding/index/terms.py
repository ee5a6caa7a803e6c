"""Splits text into the terms of keyword search: one language's stems, or any language's n-grams."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from unicodedata import east_asian_width, normalize

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from agents_stream.grounding.index.metadata import IndexSettings

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|[\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]+"
_WIDE = rf"{_UNSPACED}\p{{Hangul}}ー"
_RUN = rf"[{_WIDE}]+|[\p{{L}}\p{{N}}\p{{M}}--[{_WIDE}]]+"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|。|\n\n")
_NGRAM_CHARS = 4
_LONGEST_WORD = 100


class Terms:
    """An index's way to split text. Tantivy applies `analyzer` to what `prepare` returns."""

    def __init__(self, settings: IndexSettings) -> None:
        self._runs: TextAnalyzer | None = None
        if settings.ngrams:
            runs = TextAnalyzerBuilder(Tokenizer.regex(_RUN)).filter(Filter.lowercase())
            self._runs = runs.filter(Filter.ascii_fold()).build()
            self.analyzer = TextAnalyzerBuilder(Tokenizer.whitespace()).build()
        else:
            self.analyzer = _stemmer(settings.language)

    def prepare(self, text: str) -> str:
        text = normalize("NFKC", text)
        if self._runs is None:
            return text
        return " ".join(term for run in self._runs.analyze(text) for term in _ngrams(run))

    def of(self, text: str) -> list[str]:
        return self.analyzer.analyze(self.prepare(text))

    def by_sentence(self, text: str) -> Iterator[Container[str]]:
        """Yields what terms each sentence has."""
        for sentence in _SENTENCE_END.split(normalize("NFKC", text)):
            if self._runs is None:
                yield set(self.analyzer.analyze(sentence))
            else:  # every n-gram is a substring of this, which is far quicker than listing them
                yield f"_{'_ _'.join(self._runs.analyze(sentence))}_"


def _ngrams(run: str) -> list[str]:
    """Returns a word and its n-grams, which also match its inflections and its compounds.

    A run of Chinese, Japanese or Korean gives its characters and their pairs.
    """
    if east_asian_width(run[0]) == "W":
        return [*run, *_windows(run, 2)]
    marked = f"_{run}_"
    if len(marked) <= _NGRAM_CHARS:
        return [marked]
    return [marked[:_LONGEST_WORD], *_windows(marked, _NGRAM_CHARS)]


def _windows(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(len(text) - size + 1)]


def _stemmer(language: str) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.regex(_WORD))
    builder = builder.filter(Filter.remove_long(_LONGEST_WORD)).filter(Filter.lowercase())
    if language != "none":
        with suppress(ValueError):  # it has no stop words for some of the languages
            builder = builder.filter(Filter.stopword(language))
        builder = builder.filter(Filter.stemmer(language))
    return builder.filter(Filter.ascii_fold()).build()
