"""Holds one agent's examples with their vectors, and answers a text by their vote."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from agents_stream.core.jsonio import encode
from agents_stream.grounding.memory.voting import (
    VOTERS,
    Calibration,
    Ints,
    leave_one_out,
    nearest,
    vote,
)
from agents_stream.grounding.onnx_model import Floats
from agents_stream.steps.examples import Example, gist

Doubt: TypeAlias = Literal["not_allowed", "too_few_examples", "unfamiliar", "unsure", "corrected"]

# A person's answer counts as the nearest unless another example is nearer by more than this.
CORRECTION_REACH = 0.1
RECALIBRATE_AT = 0.05


@dataclass(frozen=True)
class Recall:
    """The result of looking a text up in memory."""

    neighbours: Sequence[tuple[Example, float]]
    """The nearest examples with their similarities, nearest first."""
    confidence: float = 0
    answer: Example | None = None
    """The nearest example with the winning outputs, or None if memory may not answer."""
    doubt: Doubt | None = None
    """Why memory may not answer."""


class ExampleCollection:
    """One agent's examples and vectors. Every method blocks, and none is thread-safe."""

    def __init__(self, precision: float | None) -> None:
        self.calibration = Calibration()
        self.threshold = self._single_threshold = math.inf
        self._precision = precision
        self._examples: list[Example] = []
        self._rows: dict[str, int] = {}
        self._vectors: Floats = np.empty((0, 0), np.float32)
        self._changes = 0

    def __len__(self) -> int:
        return len(self._examples)

    def change(self, removed: Iterable[str], added: Sequence[Example], vectors: Floats) -> None:
        """Removes and adds examples, and recalibrates once enough of them have changed."""
        for example_id in (*removed, *(example.id for example in added)):
            self._remove(example_id)
        size = len(self) + len(added)
        if size > len(self._vectors):
            room = np.empty((size + size // 4, vectors.shape[1]), np.float32)
            room[: len(self), : self._vectors.shape[1]] = self._vectors[: len(self)]
            self._vectors = room
        for example, vector in zip(added, vectors, strict=True):
            self._vectors[len(self)], self._rows[example.id] = vector, len(self)
            self._examples.append(example)
        self._changes += len(added)
        if self._precision and self._changes > RECALIBRATE_AT * size:
            self._calibrate(self._precision)

    def recall(self, vector: Floats) -> Recall:
        """Returns the examples nearest to `vector`, with an answer if their vote is confident."""
        if not self._examples:
            return Recall([], doubt="too_few_examples")
        rows, similarities = nearest((self._vectors[: len(self)] @ vector)[None], VOTERS)
        found = [
            (self._examples[row], float(s)) for row, s in zip(rows[0], similarities[0], strict=True)
        ]
        if not self._precision:
            return Recall(found, doubt="not_allowed")
        if self.threshold == math.inf:
            return Recall(found, doubt="too_few_examples")
        if found[0][1] < self.calibration.min_similarity:
            return Recall(found, doubt="unfamiliar")
        return self._apply_corrections(self._vote(found))

    def _vote(self, voters: Sequence[tuple[Example, float]]) -> Recall:
        labels = _numbered(_label(example) for example, _ in voters)
        similarities = np.array([similarity for _, similarity in voters], np.float32)
        winner, share = vote(labels[None], similarities[None], self.calibration.min_similarity)
        if share[0] < self.threshold:
            return Recall(voters, float(share[0]), doubt="unsure")
        return Recall(voters, float(share[0]), voters[winner[0]][0])

    def _apply_corrections(self, by_all: Recall) -> Recall:
        """Lets a person's nearby answer overrule the vote, however many examples disagree."""
        found = by_all.neighbours
        people = [(example, near) for example, near in found if example.source == "person"]
        if not people or people[0][1] < found[0][1] - CORRECTION_REACH:
            return by_all
        if by_all.answer and by_all.answer.outputs == people[0][0].outputs:
            return by_all
        if len(people) == len(found):
            return by_all
        by_people = self._vote(people)
        others = [each for each in found if each[0].source != "person"]
        if by_people.answer and people[0][1] >= max(
            self._single_threshold, others[0][1] - CORRECTION_REACH / 2
        ):
            return Recall([*people, *others], by_people.confidence, by_people.answer)
        return Recall([people[0], *(n for n in found if n != people[0])], doubt="corrected")

    def _remove(self, example_id: str) -> None:
        if (row := self._rows.pop(example_id, None)) is None:
            return
        last = self._examples.pop()
        if row < len(self):
            self._examples[row], self._rows[last.id] = last, row
            self._vectors[row] = self._vectors[len(self)]
        self._changes += 1

    def _calibrate(self, precision: float) -> None:
        labels = _numbered(map(_label, self._examples))
        texts = _numbered(gist(example.text) for example in self._examples)
        self.calibration = leave_one_out(self._vectors[: len(self)], labels, texts)
        self.threshold, self._single_threshold = (
            self.calibration.threshold(precision),
            self.calibration.single_threshold(precision),
        )
        self._changes = 0


def _label(example: Example) -> bytes:
    return encode(sorted(example.outputs.items()))


def _numbered(values: Iterable[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)
