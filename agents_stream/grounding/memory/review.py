"""What a fit says about its examples: the curve, confused labels and doubtful examples."""

from collections import Counter
from dataclasses import dataclass

from agents_stream.core.jsonio import Json, decode
from agents_stream.grounding.memory.fitting import Fit
from agents_stream.grounding.memory.voting import Calibration

# An example looks mislabelled if the others give it another label with this confidence.
MISLABELLED_AT = 0.8


@dataclass(frozen=True)
class Confusion:
    """The examples of one label that the others give a second label."""

    label: dict[str, Json]
    taken_for: dict[str, Json]
    count: int
    share: float
    """Their share of the examples with the first label."""


@dataclass(frozen=True)
class Suspect:
    """An example whose label the others contradict."""

    id: str
    label: dict[str, Json]
    looks_like: dict[str, Json]
    confidence: float


def saved_at(fit: Fit, precision: float) -> float:
    """Returns the share of texts like the examples that memory would answer at `precision`."""
    head = fit.head.calibration if fit.head else Calibration()
    return head.coverage(precision) or fit.vote.coverage(precision)


def confusions(fit: Fit) -> list[Confusion]:
    """Returns each pair of labels in which one is taken for the other, the most frequent first."""
    sizes = Counter(fit.labels[name] for name in fit.rows)
    pairs = Counter((label, guess) for _, label, guess, _ in _wrong_guesses(fit))
    return [
        Confusion(_outputs(label), _outputs(guess), count, round(count / sizes[label], 3))
        for (label, guess), count in pairs.most_common()
    ]


def suspects(fit: Fit) -> list[Suspect]:
    """Returns the examples that look mislabelled, the clearest first."""
    return [
        Suspect(name, _outputs(label), _outputs(guess), round(confidence, 3))
        for name, label, guess, confidence in sorted(_wrong_guesses(fit), key=lambda w: -w[3])
        if confidence >= MISLABELLED_AT
    ]


def _wrong_guesses(fit: Fit) -> list[tuple[str, bytes, bytes, float]]:
    """Returns the ID, label, guess and confidence of each example that the others get wrong."""
    if not fit.head or (confidence := fit.head.calibration.confidence) is None:
        return []
    labels = list(fit.columns)
    return [
        (name, fit.labels[name], guess, float(confidence[row]))
        for name, row in fit.rows.items()
        if (guess := labels[fit.head.guesses[row]]) != fit.labels[name]
    ]


def _outputs(label: bytes) -> dict[str, Json]:
    return dict(decode(label))
