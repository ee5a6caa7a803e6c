"""Fits a head to weighted examples, by logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.cluster import KMeans

from agents_stream.grounding.onnx_model import Floats
from agents_stream.guardrails.detectors import head
from benchmarks.guardrails.cached_encoder import CachedEncoder

Weights = dict[str, Floats]

NGRAM_WEIGHT = 1.4
STRENGTH = 10
"""The inverse of the L2 penalty."""


@dataclass(frozen=True)
class Example:
    text: str
    labels: tuple[bool, ...]
    """The last says whether it should trigger the check."""
    weight: float
    language: str
    fold: int | None = None
    """The fold of cross-validation that its row is in."""


class HeadFit:
    """The examples' features, which no label affects, so that every fold can share them."""

    def __init__(
        self, examples: Sequence[Example], typical: list[str], encode: CachedEncoder, probes: int
    ) -> None:
        """`typical` are the texts whose tokens are clustered into the probes."""
        tokens = head.unit(np.concatenate([encoded.states for encoded in encode(typical)]))
        clusters = KMeans(probes, init="random", n_init=1, max_iter=10, random_state=0).fit(tokens)
        self._shared = {"probes": head.unit(clusters.cluster_centers_).T}
        features = head.Features(self._shared["probes"])

        self._examples = examples
        texts = encode([example.text for example in examples])
        nearness = [features.nearness(encoded) for encoded in texts]
        usual = np.average(nearness, 0, [example.weight for example in examples])
        self._shared["usual_nearness"] = usual = usual.astype(np.float32)
        self._dense = np.stack(
            [head.dense(text, near - usual) for text, near in zip(texts, nearness, strict=True)]
        )
        self._shared["rarity"], ngrams = _ngram_matrix([encoded.text for encoded in texts])
        self._ngrams = ngrams * np.float32(NGRAM_WEIGHT)

    def weights(self, without_fold: int = -1) -> Weights:
        """Both sides of the last label weigh the same, which puts the threshold at 0.5."""
        labels = np.array([example.labels for example in self._examples], np.float32)
        importance = np.array(
            [each.weight * (each.fold != without_fold) for each in self._examples], np.float32
        )
        positive = labels[:, -1] == 1
        importance[positive] *= importance[~positive].sum() / importance[positive].sum()
        dense, ngrams, bias = self._solve(labels, importance[:, np.newaxis])
        return self._shared | {"dense": dense, "ngrams": ngrams * NGRAM_WEIGHT, "bias": bias[0]}

    def _solve(self, labels: Floats, importance: Floats) -> list[Floats]:
        """scikit-learn takes one label and one kind of matrix, which is many times slower."""
        sizes = np.cumsum([self._dense.shape[1], head.BUCKETS, 1])

        def parts(flat: np.ndarray) -> list[Floats]:
            return np.split(flat.astype(np.float32).reshape(sizes[-1], -1), sizes[:-1])

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            dense, ngrams, bias = parts(flat)
            logits = self._dense @ dense + self._ngrams @ ngrams + bias
            errors = (head.sigmoid(logits) - labels) * importance
            slopes = [
                (errors.T @ self._dense).T + dense / STRENGTH,
                self._ngrams.T @ errors + ngrams / STRENGTH,
                errors.sum(axis=0, keepdims=True),
            ]
            misfit = (importance * (np.logaddexp(0, logits) - labels * logits)).sum(dtype=float)
            penalty = np.square(flat[: -labels.shape[1]]).sum() / (2 * STRENGTH)
            return misfit + penalty, np.concatenate(slopes, dtype=float).ravel()

        start = np.zeros(sizes[-1] * labels.shape[1])
        return parts(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x)


def _ngram_matrix(texts: list[str]) -> tuple[Floats, sparse.csr_matrix]:
    seen = np.concatenate([np.unique(head.ngrams(text)) for text in texts])
    counts = np.bincount(seen, minlength=head.BUCKETS)
    rarity = (1 + np.log((1 + len(texts)) / (1 + counts))).astype(np.float32)
    buckets, values = zip(*(head.weighted_ngrams(text, rarity) for text in texts), strict=True)
    starts = np.cumsum([0, *map(len, buckets)])
    layout = (np.concatenate(values), np.concatenate(buckets), starts)
    return rarity, sparse.csr_matrix(layout, shape=(len(texts), head.BUCKETS))
