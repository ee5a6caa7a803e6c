"""The base of the checks that classify text, with the built-in model or an ONNX one."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeAlias

from pydantic import model_validator

from agents_stream.guardrails.detectors.base import (
    Detector,
    Finding,
    Match,
    Scanner,
    Threshold,
    without_stalling,
)
from agents_stream.guardrails.detectors.folding import fold
from agents_stream.guardrails.detectors.windows import Span, groups

Scores: TypeAlias = dict[str, float]
Classify: TypeAlias = Callable[[Sequence[str]], Awaitable[list[Scores]]]


class Classifier(Detector):
    threshold: Threshold = 0.5
    """The score, above 0 and up to 1, from which the check triggers."""
    model: str | None = None
    """An ONNX text classifier to use instead of the built-in one, by hub name or folder."""
    labels: list[str] = []
    """The labels of `model` that count as a match."""

    @model_validator(mode="after")
    def _labels_go_with_a_model(self) -> Self:
        if self.model and not self.labels:
            raise ValueError("`model` needs `labels`: list those of its labels that count")
        if self.labels and not self.model:
            raise ValueError("`labels` are those of a `model`. Name one, or leave them out")
        return self

    async def _open_model(self, folder: Path) -> Classify | None:
        """Loads the ONNX classifier that `model` names. Returns None if it names none."""
        if not self.model:
            return None
        from agents_stream.guardrails.detectors.onnx_classifier import open_classifier

        return (await open_classifier(self.model, self.labels, folder)).classify


def scanner(
    classify: Classify,
    split: Callable[[str], Iterator[Span]],
    thresholds: Mapping[str, float],
    inner_odds: float = 1,
) -> Scanner:
    """Returns a scanner that scores each window from `split`, for the labels in `thresholds`.

    `inner_odds` multiplies the odds of a span that lies within an earlier one.
    """

    async def scan(text: str) -> Finding:
        folded = await without_stalling(fold, text)
        spans = await without_stalling(lambda plain: list(split(plain)), folded.text)
        matches, highest, covered = [], 0.0, 0
        for group in groups(spans):
            rows = await classify([folded.text[start:end] for start, end in group])
            for span, scores in zip(group, rows, strict=True):
                odds, covered = inner_odds if span[0] < covered else 1, max(covered, span[1])
                for label, threshold in thresholds.items():
                    highest = max(highest, score := with_odds(scores[label], odds))
                    if score >= threshold:
                        matches.append(folded.restore(Match(*span, label, score)))
        return Finding.of(matches, highest)

    return scan


def with_odds(probability: float, factor: float) -> float:
    """Returns the probability whose odds are `factor` times as high."""
    return probability * factor / (1 + probability * (factor - 1))
