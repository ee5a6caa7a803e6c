"""Finds text that reproduces known works, by the runs of words that they share.

Case, accents, punctuation and layout are ignored. An edit spoils only the runs that hold it, and
the runs on both sides join up again if they lie about as far apart as in the work.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agents_stream.guardrails.detectors.base import Match

RUN = 4
"""The number of words in a fingerprint."""
MAX_GAP = 12
"""The most words that may be changed, added or left out at one place."""
MAX_PLACES = 8
"""The most occurrences that are followed for one fingerprint, so that time stays linear."""

_IDEOGRAPHS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # scripts that put no space between words
_WORD = re.compile(rf"[{_IDEOGRAPHS}]|[^\W_{_IDEOGRAPHS}]+(?:-\r?\n[^\W_]+)?")


@dataclass(slots=True)
class _Chain:
    """A sequence of fingerprints that the text shares with a work. Positions count words."""

    first: int
    last: int
    place: int
    """Where the last run stands in the index."""
    shared: int = RUN


@dataclass(frozen=True)
class FingerprintIndex:
    """The fingerprints of all works, end to end and then sorted. It holds none of their text."""

    names: NDArray[np.str_]
    starts: NDArray[np.int64]
    """The place of each work's first fingerprint, and then the end."""
    prints: NDArray[np.uint32]
    places: NDArray[np.int64]

    @classmethod
    def of(cls, works: Mapping[str, NDArray[np.uint32]]) -> "FingerprintIndex":
        prints = np.concatenate(list(works.values()))
        places = prints.argsort(kind="stable")
        starts = np.cumsum([0, *map(len, works.values())])
        return cls(np.array(list(works)), starts, prints[places], places)

    @classmethod
    def load(cls, path: Path) -> "FingerprintIndex":
        with np.load(path) as works:
            return cls.of(dict(works))

    def find(self, text: str, kind: str, min_words: int) -> Iterator[Match]:
        """Yields the copied passages. Where works overlap, it names the one that shares most."""
        spans = [found.span() for found in _WORD.finditer(text)]
        claimed = bytearray(len(spans))
        chains = [
            (work, chain)
            for work, chain in self._chains(fingerprints(text))
            if chain.shared >= self._enough(work, min_words)
        ]
        for work, chain in sorted(chains, key=lambda pair: (-pair[1].shared, self._size(pair[0]))):
            first, end = chain.first, chain.last + RUN
            if claimed.count(0, first, end) >= self._enough(work, min_words):
                claimed[first:end] = b"\1" * (end - first)
                score = chain.shared / (end - first)
                yield Match(spans[first][0], spans[end - 1][1], kind, score, str(self.names[work]))

    def _size(self, work: int) -> int:
        return int(self.starts[work + 1] - self.starts[work]) + RUN - 1

    def _enough(self, work: int, min_words: int) -> int:
        """Returns how many shared words make a match: `min_words`, or all of a shorter work."""
        return min(min_words, self._size(work))

    def _chains(self, prints: NDArray[np.uint32]) -> Iterator[tuple[int, _Chain]]:
        low, high = (self.prints.searchsorted(prints, side) for side in ("left", "right"))
        growing: dict[int, list[_Chain]] = {}
        for word in np.flatnonzero(high > low).tolist():
            places = self.places[low[word] : min(high[word], low[word] + MAX_PLACES)]
            works = self.starts.searchsorted(places, "right") - 1
            for place, work in zip(places.tolist(), works.tolist(), strict=True):
                chains = growing.setdefault(work, [])
                yield from ((work, old) for old in chains if word - old.last > RUN + MAX_GAP)
                chains[:] = [chain for chain in chains if word - chain.last <= RUN + MAX_GAP]
                _extend(chains, word, place)
        yield from ((work, chain) for work, chains in growing.items() for chain in chains)


def _extend(chains: list[_Chain], word: int, place: int) -> None:
    for chain in chains:
        if word > chain.last and 0 < place - chain.place <= RUN + MAX_GAP:
            chain.shared += min(RUN, word - chain.last, place - chain.place)
            chain.last, chain.place = word, place
            return
    if len(chains) < 4 * MAX_PLACES:
        chains.append(_Chain(word, word, place))


def fingerprints(text: str) -> NDArray[np.uint32]:
    """Returns a hash of each run of `RUN` consecutive words."""
    words = np.fromiter(map(_hash, _WORD.findall(text)), np.uint32)
    prints = np.zeros(max(0, len(words) - RUN + 1), np.uint32)
    for offset in range(RUN):
        prints = (prints ^ words[offset : offset + len(prints)]) * np.uint32(0x9E3779B1)
        prints ^= prints >> 15
    return prints


@lru_cache(maxsize=16384)
def _hash(word: str) -> int:
    letters = filter(str.isalnum, unicodedata.normalize("NFKD", word.casefold()))
    return zlib.crc32("".join(letters).encode())
