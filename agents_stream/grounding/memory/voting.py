"""The weighted vote of the nearest examples, and the calibration of its threshold."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from agents_stream.grounding.onnx_model import Floats

Ints: TypeAlias = NDArray[np.int64]
Rightness: TypeAlias = NDArray[np.bool_] | Floats
"""Whether each answer was right. It is a share where one text has several labels."""

VOTERS = 15
# An example that is this much less similar than another has 1/e of its weight.
SHARPNESS = 0.04
# Text counts as unlike the examples if 99% of them have a nearer neighbour than it has.
UNFAMILIAR_QUANTILE = 0.01
# Long texts on many subjects are often no more similar than 0.3 to their nearest neighbour.
LEAST_SIMILARITY = 0.2
# Leave-one-out compares at most this many pairs, which takes a few seconds.
MAX_PAIRS = 200_000_000
_PAIRS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Calibration:
    """The results of answering each example from all the others (leave-one-out)."""

    min_similarity: float = 1
    """A text whose nearest example is less similar than this is unfamiliar."""
    confidence: Floats | None = None
    similarity: Floats | None = None
    """Each example's similarity to its nearest neighbour."""
    vote_is_right: Rightness | None = None
    nearest_is_right: Rightness | None = None
    voters: Ints | None = None
    """The labels of each example's nearest neighbours."""
    voter_similarities: Floats | None = None

    def threshold(self, precision: float) -> float:
        """Returns the lowest confidence at which votes reach `precision`, or infinity if none."""
        return _least_score(self.confidence, self.vote_is_right, precision)

    def single_threshold(self, precision: float) -> float:
        """Returns the lowest similarity at which the nearest example alone reaches `precision`."""
        return max(
            _least_score(self.similarity, self.nearest_is_right, precision), self.min_similarity
        )

    def coverage(self, precision: float) -> float:
        """Returns the share of the examples that memory would answer at `precision`."""
        if self.confidence is None:
            return 0
        return float((self.confidence >= self.threshold(precision)).mean())


def nearest(similarities: Floats, count: int) -> tuple[Ints, Floats]:
    """Returns the columns and values of each row's `count` highest entries, highest first."""
    count = min(count, similarities.shape[1])
    columns = np.argpartition(similarities, -count, axis=1)[:, -count:]
    values = np.take_along_axis(similarities, columns, axis=1)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1), np.take_along_axis(values, order, axis=1)


def vote(labels: Ints, similarities: Floats, min_similarity: float) -> tuple[Ints, Floats]:
    """Returns the winner's column and its share of the weight, for each row of voters.

    Each row must list its voters nearest first.
    """
    weights = np.exp((similarities - 1) / SHARPNESS)
    support = ((labels[:, :, None] == labels[:, None, :]) * weights[:, None, :]).sum(axis=2)
    # One more voter stands for "none of these", so that agreement among far examples is weak.
    share = support.max(axis=1) / (weights.sum(axis=1) + math.exp((min_similarity - 1) / SHARPNESS))
    return support.argmax(axis=1), share * (similarities[:, 0] >= min_similarity)


def shares(labels: Ints, similarities: Floats, count: int) -> Floats:
    """Returns the share of the weight that each of `count` labels has, for each row of voters."""
    weights = np.exp((similarities - similarities[:, :1]) / SHARPNESS)
    found = np.zeros((len(labels), count), np.float32)
    np.add.at(found, (np.arange(len(labels))[:, None], labels), weights)
    found /= found.sum(axis=1, keepdims=True)
    return found


def leave_one_out(
    vectors: Floats, labels: Ints, texts: Ints, tried: Ints | None = None
) -> Calibration:
    """Answers each example, or those in the rows `tried`, from the others.

    Equal texts are left out together, or a repeated row would predict its own label.
    """
    distinct = np.unique(texts, return_index=True)[1]
    if len(distinct) <= VOTERS or len(np.unique(labels)) < 2:
        return Calibration()
    if tried is None:
        tried = distinct[:: math.ceil(len(distinct) * len(vectors) / MAX_PAIRS)]
    found = []
    for rows in np.array_split(tried, math.ceil(len(tried) * len(vectors) / _PAIRS_AT_ONCE)):
        similarities = vectors[rows] @ vectors.T
        similarities[texts[rows, None] == texts] = -1
        found.append(nearest(similarities, VOTERS))
    voters = labels[np.concatenate([columns for columns, _ in found])]
    similarities = np.concatenate([values for _, values in found])
    min_similarity = max(
        float(np.quantile(similarities[:, 0], UNFAMILIAR_QUANTILE)), LEAST_SIMILARITY
    )
    winners, confidence = vote(voters, similarities, min_similarity)
    agrees = voters == labels[tried, None]
    return Calibration(
        min_similarity,
        confidence,
        similarities[:, 0],
        vote_is_right=agrees[np.arange(len(tried)), winners],
        nearest_is_right=agrees[:, 0],
        voters=voters,
        voter_similarities=similarities,
    )


def _least_score(scores: Floats | None, right: Rightness | None, precision: float) -> float:
    if scores is None or right is None:
        return math.inf
    order = np.argsort(-scores, kind="stable")
    # The next answer is counted as wrong, so a few lucky examples can't show a high precision.
    shown = np.cumsum(right[order], dtype=np.float64) / np.arange(2, len(order) + 2)
    enough = np.nonzero((shown >= precision) & (scores[order] > 0.5))[0]
    return float(scores[order[enough[-1]]]) if len(enough) else math.inf
