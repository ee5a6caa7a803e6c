"""Holds one agent's examples with their vectors, and answers a text by its head and their vote."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from agents_stream.core.jsonio import Json, encode
from agents_stream.grounding.memory.fitting import Fit, Snapshot, fit, numbered
from agents_stream.grounding.memory.voting import VOTERS, Calibration, Ints, nearest, shares, vote
from agents_stream.grounding.onnx_model import Floats
from agents_stream.steps.examples import Example, gist

Doubt: TypeAlias = Literal[
    "not_allowed",
    "too_few_examples",
    "unfamiliar",
    "unsure",
    "corrected",
    "new_label",
    "tightened",
    "stopped",
    "unknown_language",
    "no_encoder",
    "preparing",
]
Neighbours: TypeAlias = Sequence[tuple[Example, float]]

# A person's answer counts as the nearest unless another example is nearer by more than this.
CORRECTION_REACH = 0.1
RECALIBRATE_AT = 0.05


@dataclass(frozen=True)
class Recall:
    """The result of looking a text up in memory."""

    neighbours: Neighbours
    """The nearest examples with their similarities, nearest first."""
    confidence: float = 0
    answer: Example | None = None
    """The nearest example with the winning outputs, or None if memory may not answer."""
    doubt: Doubt | None = None
    """Why memory may not answer."""
    threshold: float = math.inf
    """The confidence that an answer needed."""
    guess: Example | None = None
    """The example that would have been the answer, had the confidence been enough."""
    decided_by: Literal["head", "vote", "person"] | None = None
    language: str | None = None

    def withheld(self, doubt: Doubt, threshold: float = 0) -> "Recall":
        """Returns the same look-up without its answer."""
        return replace(self, answer=None, doubt=doubt, threshold=max(self.threshold, threshold))


class ExampleCollection:
    """One agent's examples and vectors. Every method blocks, and none is thread-safe."""

    def __init__(self, precision: float | None, labels: Collection[str] | None = None) -> None:
        """`labels` names the outputs that it decides. By default it decides all of them."""
        self.fit = Fit()
        self.threshold = self._single_threshold = self._head_threshold = math.inf
        self._precision = precision
        self._label_names = labels
        self._examples: list[Example] = []
        self._labels: dict[str, bytes] = {}
        self._label_counts: Counter[bytes] = Counter()
        self._rows: dict[str, int] = {}
        self._vectors: Floats = np.empty((0, 0), np.float32)
        self._changes = 0
        self._has_deletions = False
        # The head's examples that have since been deleted or relabelled.
        self._outdated: set[str] = set()
        # The head's scores for the examples that are newer than it.
        self._scores: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self._examples)

    @property
    def calibration(self) -> Calibration:
        """The vote's calibration, which `threshold` comes from. The head has its own."""
        return self.fit.vote

    @property
    def needs_fit(self) -> bool:
        has_changed = self._has_deletions or self._changes > RECALIBRATE_AT * len(self)
        return bool(self._precision) and has_changed

    def change(
        self,
        removed: Iterable[str],
        added: Sequence[Example],
        vectors: Floats,
        refit: bool = True,
    ) -> None:
        """Removes and adds examples. With `refit`, it fits again once enough have changed."""
        replaced = [example.id for example in added]
        deleted = sorted((self._rows.keys() & removed).difference(replaced))
        self._has_deletions |= bool(deleted)
        for example_id in (*deleted, *replaced):
            self._remove(example_id)
        size = len(self) + len(added)
        if size > len(self._vectors):
            room = np.empty((size + size // 4, vectors.shape[1]), np.float32)
            room[: len(self), : self._vectors.shape[1]] = self._vectors[: len(self)]
            self._vectors = room
        for example, vector in zip(added, vectors, strict=True):
            self._vectors[len(self)], self._rows[example.id] = vector, len(self)
            self._examples.append(example)
            self._labels[example.id] = label_of(example.outputs, self._label_names)
            self._label_counts[self._labels[example.id]] += 1
            if self._is_fitted(example.id):
                self._outdated.discard(example.id)
        self._changes += len(added)
        if refit and self.needs_fit:
            self.adopt(fit(self.snapshot()))

    def snapshot(self) -> Snapshot:
        """Returns a copy of the examples to fit to, and counts changes from now on."""
        self._changes, self._has_deletions = 0, False
        return self.contents()

    def contents(self) -> Snapshot:
        labels = [self._labels[example.id] for example in self._examples]
        return Snapshot(list(self._examples), labels, self._vectors[: len(self)].copy())

    def empty(self) -> "ExampleCollection":
        """Returns a new collection with the same settings."""
        return ExampleCollection(self._precision, self._label_names)

    def joined(self, other: "ExampleCollection", vector: Floats) -> "ExampleCollection":
        """Returns a view for one look-up: this one's fit, with the nearest examples of both."""
        view, both = copy.copy(self), [each for each in (self, other) if each]
        near = [(each, row) for each in both for row in each._nearest(vector)[0]]
        view._examples = [each._examples[row] for each, row in near]
        view._vectors = np.array([each._vectors[row] for each, row in near])
        view._rows = {example.id: row for row, example in enumerate(view._examples)}
        view._labels = {e.id: label_of(e.outputs, self._label_names) for e in view._examples}
        view._label_counts = self._label_counts + other._label_counts
        return view

    def adopt(self, fitted: Fit) -> None:
        """Answers by this fit from now on. The examples may have changed since its snapshot."""
        assert self._precision
        self.fit, self._scores = fitted, {}
        self._outdated = {name for name in fitted.rows if not self._is_fitted(name)}
        self.threshold = fitted.vote.threshold(self._precision)
        self._single_threshold = fitted.vote.single_threshold(self._precision)
        head = fitted.head
        self._head_threshold = head.threshold(self._precision) if head else math.inf

    def recall(self, vector: Floats, text: str | None = None) -> Recall:
        """Returns the examples nearest to `vector`, with an answer if memory is confident.

        The head needs the text too. Without it, the vote decides.
        """
        if not self._examples:
            return Recall([], doubt="too_few_examples")
        rows, similarities = self._nearest(vector)
        found = [(self._examples[row], float(s)) for row, s in zip(rows, similarities, strict=True)]
        if not self._precision:
            return Recall(found, doubt="not_allowed")
        has_head = text is not None and self._head_holds(vector, found[-1][1])
        threshold = self._head_threshold if has_head else self.threshold
        if threshold == math.inf:
            return Recall(found, doubt="too_few_examples")
        if found[0][1] < self.calibration.min_similarity:
            return Recall(found, doubt="unfamiliar", threshold=threshold)
        by_all = self._ask_head(found, vector, text or "") if has_head else self._vote(found)
        if by_all.answer and self._is_near_new_label(found, by_all.answer):
            by_all = by_all.withheld("new_label")
        return self._apply_corrections(by_all, text)

    def _nearest(self, vector: Floats) -> tuple[Ints, Floats]:
        rows, similarities = nearest((self._vectors[: len(self)] @ vector)[None], VOTERS)
        return rows[0], similarities[0]

    def _is_near_new_label(self, voters: Neighbours, answer: Example) -> bool:
        """Returns whether the model gave a nearby text a label that has too few examples to win."""
        return any(
            example.source == "model"
            and near >= voters[0][1] - CORRECTION_REACH
            and (label := self._labels[example.id]) != self._labels[answer.id]
            and self._label_counts[label] < VOTERS
            for example, near in voters
        )

    def _head_holds(self, vector: Floats, reach: float) -> bool:
        """Returns whether the head may answer: no example that it wrongly keeps is in `reach`."""
        if not self.fit.head or self._head_threshold == math.inf:
            return False
        outdated = self.fit.head.vectors[[self.fit.rows[name] for name in self._outdated]]
        return not (outdated @ vector >= reach).any()

    def _ask_head(self, voters: Neighbours, vector: Floats, text: str) -> Recall:
        from agents_stream.grounding.memory.head import adjustment

        head, columns = self.fit.head, dict(self.fit.columns)
        assert head
        labels = [columns.setdefault(self._labels[e.id], len(columns)) for e, _ in voters]
        fitted = len(self.fit.columns)
        scores = np.zeros(len(columns), np.float32)
        scores[:fitted] = head.scores(text, vector)
        neighbours = self._vectors[[self._rows[example.id] for example, _ in voters]]
        errors = np.zeros((len(voters), len(columns)), np.float32)
        for place, (example, _) in enumerate(voters):
            if not self._is_fitted(example.id):
                if example.id not in self._scores:
                    self._scores[example.id] = head.scores(example.text, neighbours[place])
                errors[place, :fitted] = -self._scores[example.id]
                errors[place, labels[place]] += 1
        if errors.any():
            scores += adjustment(neighbours, errors, vector)
        similarities = np.array([[similarity for _, similarity in voters]], np.float32)
        votes = shares(np.array([labels]), similarities, len(columns))[0]
        probabilities = head.probabilities(scores, votes)
        if (winner := int(probabilities.argmax())) not in labels:
            return Recall(voters, doubt="unsure", threshold=self._head_threshold)
        guess, confidence = voters[labels.index(winner)][0], float(probabilities[winner])
        found = Recall(voters, confidence, guess, None, self._head_threshold, guess, "head")
        return found if confidence >= found.threshold else found.withheld("unsure")

    def _vote(self, voters: Neighbours) -> Recall:
        labels = numbered(self._labels[example.id] for example, _ in voters)
        similarities = np.array([similarity for _, similarity in voters], np.float32)
        winner, share = vote(labels[None], similarities[None], self.calibration.min_similarity)
        guess = voters[winner[0]][0]
        found = Recall(voters, float(share[0]), guess, None, self.threshold, guess, "vote")
        return found if found.confidence >= found.threshold else found.withheld("unsure")

    def _apply_corrections(self, by_all: Recall, text: str | None) -> Recall:
        """Lets a person's nearby answer overrule the others, however many examples disagree."""
        found = by_all.neighbours
        people = [(example, near) for example, near in found if example.source == "person"]
        if not people or people[0][1] < found[0][1] - CORRECTION_REACH:
            return by_all
        person = people[0][0]
        others = [each for each in found if each[0].source != "person"]
        if text is not None and gist(text) == gist(person.text):
            return Recall([*people, *others], 1, person, None, by_all.threshold, person, "person")
        if by_all.answer and self._labels[by_all.answer.id] == self._labels[person.id]:
            return by_all
        if not others:
            return by_all
        by_people = self._vote(people)
        if by_people.answer and people[0][1] >= max(
            self._single_threshold, others[0][1] - CORRECTION_REACH / 2
        ):
            return replace(by_people, neighbours=[*people, *others], decided_by="person")
        rest = (each for each in found if each != people[0])
        return Recall([people[0], *rest], doubt="corrected", threshold=by_all.threshold)

    def _is_fitted(self, example_id: str) -> bool:
        """Returns whether the latest fit had this example with the label that it has now."""
        return self.fit.labels.get(example_id, b"") == self._labels.get(example_id)

    def _remove(self, example_id: str) -> None:
        if (row := self._rows.pop(example_id, None)) is None:
            return
        self._label_counts[self._labels.pop(example_id)] -= 1
        self._scores.pop(example_id, None)
        if example_id in self.fit.rows:
            self._outdated.add(example_id)
        last = self._examples.pop()
        if row < len(self):
            self._examples[row], self._rows[last.id] = last, row
            self._vectors[row] = self._vectors[len(self)]
        self._changes += 1


def label_of(outputs: Mapping[str, Json], names: Collection[str] | None) -> bytes:
    """Returns a key that is equal for outputs that agree in `names`, or in all if that is None."""
    return encode(sorted(item for item in outputs.items() if names is None or item[0] in names))
