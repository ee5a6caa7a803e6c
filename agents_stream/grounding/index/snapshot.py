"""One version of an index, in memory, and how it ranks passages."""

import re
from collections.abc import Sequence
from fnmatch import translate
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tantivy import Query

from agents_stream.grounding.index.database import Passage, open_database
from agents_stream.grounding.index.keywords import KeywordIndex
from agents_stream.grounding.index.tokens import TokenIndex
from agents_stream.grounding.onnx_model import Floats

_SPARE_CANDIDATES = 40
# Of a candidate's first score, its tokens' match and its best sentence.
_WEIGHTS = (0.35, 0.45, 0.2)


class Hit(NamedTuple):
    passage: Passage
    score: float
    """The score, from 0 to 1. It doesn't depend on which other passages were found."""


class _Subset(NamedTuple):
    """The passages that a path filter keeps: their rows, and a keyword query for their files."""

    rows: NDArray[np.intp]
    files: Query | None


class Snapshot:
    """One version of an index, loaded into memory. Every method blocks."""

    def __init__(self, path: Path) -> None:
        with open_database(path) as database:
            self.about = database.about()
            self._passages = list(database.passages())
            self._vectors = database.vectors()
            self._keywords = KeywordIndex(database.words(), self.about.recipe)
            self._tokens: TokenIndex | None = None
            if self.about.recipe.embedding.token_bits:
                self._tokens = TokenIndex(database.tokens(), self.about.dimensions)
                if len(self._tokens) != len(self._passages):
                    raise ValueError("some passages have no token bits")
        whole = _Subset(np.arange(len(self._passages)), None)
        self._subsets: dict[tuple[str, ...], _Subset] = {(): whole}

    def rank(
        self,
        query: str,
        vector: Floats,
        results: int,
        threshold: float,
        paths: Sequence[str],
        tokens: Floats | None = None,
    ) -> list[Hit]:
        """Returns the best hits. A score is the mean of the rescaled cosine and normalized BM25.

        With the vectors of the query's `tokens`, the best candidates are scored again, also by
        their tokens and by their best sentence.
        """
        subset = self._subset(tuple(paths))
        if not len(subset.rows):
            return []
        cosines = self._vectors @ vector
        count = min(results + _SPARE_CANDIDATES, len(subset.rows))
        nearest = subset.rows[np.argpartition(cosines[subset.rows], -count)[-count:]].tolist()
        bm25 = self._keywords.scores(query, subset.files, nearest)
        floor = self.about.floor
        scores = {
            row: ((float(cosines[row]) - floor) / (1 - floor) + bm25.get(row, 0)) / 2
            for row in sorted({*nearest, *bm25})
        }
        if self._tokens is not None and tokens is not None:
            rows = sorted(scores, key=scores.__getitem__, reverse=True)[:count]
            texts = (self._passages[row].indexed_text for row in rows)
            details = self._tokens.scores(tokens, rows), self._keywords.best_sentences(query, texts)
            blends = np.dot(_WEIGHTS, [[scores[row] for row in rows], *details]).tolist()
            # A code or a misspelt word means nothing to the encoder, and still gets its half.
            scores = {r: max(b, bm25.get(r, 0) / 2) for r, b in zip(rows, blends, strict=True)}
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:results]
        hits = [Hit(self._passages[row], round(min(max(scores[row], 0), 1), 4)) for row in best]
        return [hit for hit in hits if hit.score >= threshold]

    def covers(self, paths: Sequence[str]) -> bool:
        return bool(len(self._subset(tuple(paths)).rows))

    def _subset(self, paths: tuple[str, ...]) -> _Subset:
        if paths not in self._subsets:
            wanted, files, rows = _matcher(paths), [], list[int]()
            by_file = groupby(range(len(self._passages)), lambda row: self._passages[row].source)
            for file, (source, its_rows) in enumerate(by_file):
                if wanted.match(source):
                    files.append(file)
                    rows += its_rows
            self._subsets[paths] = _Subset(np.array(rows, np.intp), self._keywords.among(files))
        return self._subsets[paths]


def _matcher(paths: Sequence[str]) -> re.Pattern[str]:
    """Compiles `paths`. Each is a file, a folder, or a pattern in which `*` crosses folders."""
    names = [path.removeprefix("./").strip("/") for path in paths]
    literal = [rf"{re.escape(name)}(/|\Z)" for name in names]
    return re.compile("|".join([*literal, *(translate(n.replace("**/", "*")) for n in names)]))
