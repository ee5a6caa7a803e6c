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

from agents_stream.grounding.index.store import Passage, open_store
from agents_stream.grounding.index.words import Words
from agents_stream.grounding.onnx_model import Floats

_SPARE_CANDIDATES = 40


class Hit(NamedTuple):
    passage: Passage
    score: float
    """From 0 to 1. It doesn't depend on which other passages were found."""


class _Part(NamedTuple):
    rows: NDArray[np.intp]
    files: Query | None


class Snapshot:
    """Every method blocks."""

    def __init__(self, path: Path) -> None:
        with open_store(path) as store:
            self.about = store.about()
            self._passages = list(store.passages())
            self._vectors = store.vectors()
            self._words = Words(store.words(), self.about.recipe.language)
        whole = _Part(np.arange(len(self._passages)), None)
        self._parts: dict[tuple[str, ...], _Part] = {(): whole}

    def rank(
        self, query: str, vector: Floats, results: int, threshold: float, paths: Sequence[str]
    ) -> list[Hit]:
        """The score is the mean of closeness in meaning and of the share of the query's words."""
        part = self._part(tuple(paths))
        if not len(part.rows):
            return []
        cosines = self._vectors @ vector
        count = min(results + _SPARE_CANDIDATES, len(part.rows))
        nearest = part.rows[np.argpartition(cosines[part.rows], -count)[-count:]].tolist()
        shares = self._words.shares(query, part.files, nearest)
        floor = self.about.floor
        scores = {
            row: ((float(cosines[row]) - floor) / (1 - floor) + shares.get(row, 0)) / 2
            for row in sorted({*nearest, *shares})
        }
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:results]
        hits = [Hit(self._passages[row], round(min(max(scores[row], 0), 1), 4)) for row in best]
        return [hit for hit in hits if hit.score >= threshold]

    def covers(self, paths: Sequence[str]) -> bool:
        return bool(len(self._part(tuple(paths)).rows))

    def _part(self, paths: tuple[str, ...]) -> _Part:
        if paths not in self._parts:
            wanted, files, rows = _matcher(paths), [], list[int]()
            by_file = groupby(range(len(self._passages)), lambda row: self._passages[row].source)
            for file, (source, its_rows) in enumerate(by_file):
                if wanted.match(source):
                    files.append(file)
                    rows += its_rows
            self._parts[paths] = _Part(np.array(rows, np.intp), self._words.among(files))
        return self._parts[paths]


def _matcher(paths: Sequence[str]) -> re.Pattern[str]:
    """Each is a file, a folder, or a pattern in which `*` crosses folders."""
    names = [path.removeprefix("./").strip("/") for path in paths]
    literal = [rf"{re.escape(name)}(/|\Z)" for name in names]
    return re.compile("|".join([*literal, *(translate(n.replace("**/", "*")) for n in names)]))
