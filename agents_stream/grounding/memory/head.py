"""The classifier that memory fits to its examples: kernel ridge regression, mixed with the vote.

It is as accurate as a linear SVM on the same features, and one factorization also gives its answer
to each example from all the others, which calibration needs. Importing this takes a second.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from agents_stream.core.jsonio import well_formed
from agents_stream.grounding.memory.voting import Calibration, Ints, shares
from agents_stream.grounding.onnx_model import Floats

RIDGE = 0.3
NGRAM_WEIGHT = 0.5
NGRAM_CHARS = 1000
_COMMON_NGRAMS = 1500
_ROWS_AT_ONCE = 500
_ngrams = HashingVectorizer(
    analyzer="char", ngram_range=(2, 5), alternate_sign=False, norm=None, dtype=np.float32
)


@dataclass(frozen=True)
class Head:
    """Scores each label for a text, by the text's embedding and its character n-grams."""

    vectors: Floats
    ngrams: Any
    """The examples' TF-IDF rows, as a sparse matrix that is stored by column."""
    tfidf: Any
    weights: Floats
    """A row for each example, and a column for each label."""
    mix: NDArray[np.float64]
    """How much the scores count, and how much the neighbours' vote."""
    calibration: Calibration
    guesses: Ints
    """The label that each example gets from all the others."""

    def scores(self, text: str, vector: Floats) -> Floats:
        """Returns a score for each label: near 1 for the right one, and near 0 for the others."""
        asked = self.tfidf.transform(_count_ngrams([text]))
        shared = self.ngrams[:, asked.indices] @ asked.data
        scores: Floats = (_closeness(self.vectors @ vector) + NGRAM_WEIGHT * shared) @ self.weights
        return scores

    def threshold(self, precision: float) -> float:
        """Returns the lowest confidence at which answers reach `precision`, or infinity if none."""
        least, seen = self.calibration.threshold(precision), self.calibration.confidence
        assert seen is not None
        # Where every example passes, the least confident one says nothing of where errors begin.
        all_pass = least < math.inf and not ((seen > 0) & (seen < least)).any()
        return min(least, precision) if all_pass else least

    def probabilities(self, scores: Floats, votes: Floats) -> NDArray[np.float64]:
        return _probabilities(self.mix, scores, votes)


def fit_head(texts: Sequence[str], vectors: Floats, targets: Floats, vote: Calibration) -> Head:
    """Fits a head. `targets` has each text's share of each label, and `vote` is for these texts."""
    assert vote.voters is not None
    assert vote.voter_similarities is not None
    counts = _count_ngrams(texts)
    tfidf = TfidfTransformer(sublinear_tf=True).fit(counts)
    ngrams = tfidf.transform(counts).tocsc()
    weights, left_out = _solve(_kernel(vectors, ngrams), targets)
    votes = shares(vote.voters, vote.voter_similarities, targets.shape[1])
    mix = _fit_mix(left_out, votes, targets)
    probabilities = _probabilities(mix, left_out, votes)
    rows, guesses = np.arange(len(texts)), probabilities.argmax(axis=1)
    may_answer = (vote.voter_similarities[:, 0] >= vote.min_similarity) & (votes[rows, guesses] > 0)
    confidence = (probabilities[rows, guesses] * may_answer).astype(np.float32)
    calibration = Calibration(vote.min_similarity, confidence, vote_is_right=targets[rows, guesses])
    return Head(vectors, ngrams, tfidf, weights, mix, calibration, guesses)


def adjustment(neighbours: Floats, errors: Floats, vector: Floats) -> Floats:
    """Returns how a refit would change a text's scores, judged by its nearest examples alone.

    `errors` has the head's error on each neighbour that is newer than it, and 0 for the others.
    """
    kernel = _closeness(neighbours @ neighbours.T)
    kernel[np.diag_indices_from(kernel)] += NGRAM_WEIGHT
    change: Floats = _closeness(neighbours @ vector) @ np.linalg.solve(kernel, errors)
    return change


def _count_ngrams(texts: Sequence[str]) -> Any:
    return _ngrams.transform([well_formed(text[:NGRAM_CHARS]) for text in texts])


def _closeness(similarities: Floats) -> Floats:
    """The Gaussian kernel, for vectors of length 1."""
    return np.exp(2 * (similarities - 1))


def _kernel(vectors: Floats, ngrams: Any) -> Floats:
    """Returns the lower triangle of the examples' kernel matrix."""
    # A sparse product is slow on the n-grams that most texts have.
    by_use = np.argsort(-np.diff(ngrams.indptr), kind="stable")
    common = ngrams[:, by_use[:_COMMON_NGRAMS]].toarray()
    rare = ngrams[:, by_use[_COMMON_NGRAMS : np.count_nonzero(np.diff(ngrams.indptr))]].tocsr()
    kernel = np.zeros((len(vectors), len(vectors)), np.float32)
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        rows, so_far = slice(start, start + _ROWS_AT_ONCE), slice(start + _ROWS_AT_ONCE)
        shared = common[rows] @ common[so_far].T + (rare[so_far] @ rare[rows].T).toarray().T
        kernel[rows, so_far] = _closeness(vectors[rows] @ vectors[so_far].T) + NGRAM_WEIGHT * shared
    return kernel


def _solve(kernel: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Returns the weights, and each example's scores from the others. It overwrites `kernel`."""
    kernel[np.diag_indices_from(kernel)] += RIDGE
    factor, failed = lapack.spotrf(kernel.T, overwrite_a=True)
    if failed:
        raise ValueError("the encoder's vectors are not finite")
    root, _ = lapack.strtri(factor, overwrite_c=True)  # the kernel's inverse is root @ root.T
    weights = root @ (root.T @ targets)
    return weights, targets - weights / np.einsum("ij,ij->i", root, root)[:, None]


def _probabilities(mix: NDArray[np.float64], scores: Floats, votes: Floats) -> NDArray[np.float64]:
    found: NDArray[np.float64] = softmax(mix[0] * scores + mix[1] * votes, axis=-1)
    return found


def _fit_mix(scores: Floats, votes: Floats, targets: Floats) -> NDArray[np.float64]:
    """Returns the mix under which the labels are most likely."""

    def loss(mix: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = log_softmax(mix[0] * scores + mix[1] * votes, axis=1)
        errors = np.exp(logs) - targets
        slope = np.array([(errors * scores).sum(), (errors * votes).sum()])
        # The penalty keeps the mix finite where no example is wrong.
        return -(targets * logs).sum() + mix @ mix / 50, slope + mix / 25

    mix: NDArray[np.float64] = minimize(loss, [5.0, 0.0], jac=True, bounds=[(0, None)] * 2).x
    return mix
