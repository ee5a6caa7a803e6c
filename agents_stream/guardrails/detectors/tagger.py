"""Finds names and street addresses with a small convolutional network over the shared encoder.

The encoder knows what words mean but ignores case and layout, so each word's form goes in too.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from agents_stream.grounding.encoder import Encoded
from agents_stream.grounding.onnx_model import Floats
from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.head import softmax
from agents_stream.guardrails.detectors.scripts import UNSPACED
from agents_stream.guardrails.detectors.windows import Span

TAGS = ("", "PERSON", "ADDRESS")
DILATIONS = (1, 2, 4, 1)
_WORD = re.compile(rf"[^\W_{UNSPACED}]+|\S")
_ID = re.compile(r"[A-Za-z_-]*\d[!-~]*")
_MARKS = ".,:'\"-/@(>#"


class Tagger:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._weights = weights

    def tag(self, encoded: Encoded, taken: bytes | bytearray, threshold: float) -> list[Match]:
        """Returns the names and addresses. `taken` marks characters known to be something else."""
        spans = words(encoded.text)
        chances = softmax(self._logits(features(encoded, spans)))
        chances[[bool(taken[start]) for start, _ in spans], 1:] = 0
        return list(_runs(encoded.text, spans, chances, threshold))

    def _logits(self, rows: Floats) -> Floats:
        """Returns the mean of several networks, whose weights are stacked on the first axis."""
        weights = self._weights
        hidden = np.maximum(rows @ weights["in"] + weights["in_bias"], 0)
        for layer, dilation in enumerate(DILATIONS):
            mixed = with_neighbours(hidden, dilation) @ weights[f"mix{layer}"]
            hidden += np.maximum(mixed + weights[f"mix{layer}_bias"], 0)
        logits: Floats = hidden @ weights["out"] + weights["out_bias"]
        return np.asarray(logits.mean(axis=0))


def words(text: str) -> list[Span]:
    """In scripts that have no spaces, each character counts as a word."""
    return [found.span() for found in _WORD.finditer(text)]


def features(encoded: Encoded, spans: Sequence[Span]) -> Floats:
    """Returns a row per word: the mean of its token vectors, its form, and the gap before it."""
    text, states = encoded.text, encoded.states
    # A token may span several words, such as ")." or a few Chinese characters.
    first = np.searchsorted([end for _, end in encoded.offsets], [s for s, _ in spans], "right")
    last = np.searchsorted([start for start, _ in encoded.offsets], [e for _, e in spans])
    sums = np.concatenate([np.zeros((1, states.shape[1])), states.cumsum(axis=0)])
    pieces = (last - first)[:, np.newaxis]
    meanings = (sums[last] - sums[first]) / pieces.clip(min=1)
    ends = [0, *(end for _, end in spans)]
    gaps = [text[end:start] for end, (start, _) in zip(ends, spans, strict=False)]
    caseless = text.islower() or text.isupper()
    layout = [(not gap, "\n" in gap, caseless) for gap in gaps]
    forms = [_form(text[start:end]) for start, end in spans]
    return np.hstack([meanings, pieces > [1, 2, 3], forms, layout], dtype=np.float32)


def with_neighbours(rows: Floats, distance: int) -> Floats:
    before, after = np.zeros_like(rows), np.zeros_like(rows)
    before[..., distance:, :] = rows[..., :-distance, :]
    after[..., :-distance, :] = rows[..., distance:, :]
    return np.concatenate([before, rows, after], axis=-1)


@lru_cache(maxsize=8192)
def _form(word: str) -> tuple[bool, ...]:
    script = unicodedata.name(word[0], "")
    return (
        word.istitle(),
        word.isupper(),
        word.islower(),
        word[0].isupper(),
        word.isdigit(),
        word.isalpha(),
        word.isalnum(),
        word.isascii(),
        script.startswith("LATIN"),
        *(len(word) > length for length in (1, 2, 3, 4, 5, 8)),
        *(word == mark for mark in _MARKS),
    )


def _runs(text: str, spans: list[Span], chances: Floats, threshold: float) -> Iterator[Match]:
    """Joins adjacent words of one tag. One must reach the threshold, and the rest half of it."""
    scores = chances[:, 1:].sum(axis=1).clip(max=1).tolist()
    tags = (chances[:, 1:].argmax(axis=1) + 1).tolist()
    runs: list[list[int]] = []
    previous = -2
    for index, (start, end) in enumerate(spans):
        if scores[index] < threshold / 2:
            continue
        goes_on = index == previous + 1 and tags[index] == tags[previous]
        is_name = TAGS[tags[index]] == "PERSON"
        if not goes_on or (is_name and "\n" in text[spans[previous][1] : start]):
            runs.append([])
        if text[start:end].isalnum():
            runs[-1].append(index)
        previous = index
    for run in filter(None, runs):
        start, end = spans[run[0]][0], spans[run[-1]][1]
        score = max(scores[index] for index in run)
        is_id = TAGS[tags[run[0]]] == "PERSON" and _ID.fullmatch(text, start, end)
        if score >= threshold and end - start > 1 and not is_id:
            yield Match(start, end, TAGS[tags[run[0]]], score)
