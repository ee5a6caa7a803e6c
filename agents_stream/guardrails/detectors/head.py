"""A small classifier on top of the shared encoder.

It is linear in three sets of features: the sentence vector; each probe vector's highest similarity
to any token, which a long text does not dilute; and hashed character n-grams.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from agents_stream.grounding.encoder import Encoded
from agents_stream.grounding.onnx_model import Floats

BUCKETS = 2**15
RANDOM_PROBES = 2048


class Features:
    """Computes a text's similarity to the probes."""

    def __init__(self, probes: Floats) -> None:
        """`probes` has a column for each typical token of the training examples."""
        self._probes = (probes, _random_probes(len(probes)))

    def nearness(self, encoded: Encoded) -> Floats:
        tokens = unit(encoded.states) if len(encoded.states) else encoded.vector[np.newaxis]
        nearest = [(tokens @ probes).max(axis=0) for probes in self._probes]
        # Subtract the mean, since every maximum grows with the text's length.
        return np.concatenate([values - values.mean() for values in nearest])


class Head:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._weights = weights
        self._features = Features(weights["probes"])

    def probabilities(self, texts: Sequence[Encoded]) -> Floats:
        """Returns a row for each text, with a column for each label."""
        return sigmoid(np.stack([self._logits(encoded) for encoded in texts]))

    def _logits(self, encoded: Encoded) -> Floats:
        weights = self._weights
        features = dense(encoded, self._features.nearness(encoded) - weights["usual_nearness"])
        buckets, values = weighted_ngrams(encoded.text, weights["rarity"])
        logits: Floats = features @ weights["dense"] + values @ weights["ngrams"][buckets]
        return logits + weights["bias"]


def dense(encoded: Encoded, unusual_nearness: Floats) -> Floats:
    """Returns the features that come from the encoder."""
    typical, random = np.split(unusual_nearness, [-RANDOM_PROBES])
    return np.concatenate([encoded.vector / 2, unit(typical), unit(random)])


def ngrams(text: str) -> NDArray[np.int64]:
    """Returns the hash bucket of every run of 3 to 5 characters."""
    spaced = f" {' '.join(text.lower().split())} "
    codes = np.frombuffer(spaced.encode("utf-32-le"), np.uint32)
    hashes, found = np.zeros_like(codes), []
    for size in range(1, 6):
        hashes = (hashes[: len(codes[size - 1 :])] + codes[size - 1 :]) * np.uint32(0x9E3779B1)
        if size >= 3:
            found.append((hashes >> 16) % BUCKETS)
    return np.concatenate(found, dtype=np.int64)


def weighted_ngrams(text: str, rarity: Floats) -> tuple[NDArray[np.int64], Floats]:
    buckets, counts = np.unique(ngrams(text), return_counts=True)
    return buckets, unit((1 + np.log(counts, dtype=np.float32)) * rarity[buckets])


def unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / lengths.clip(min=1e-9), np.float32)


def sigmoid(logits: Floats) -> Floats:
    return (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)


def softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True), np.float32)


@cache
def _random_probes(size: int) -> Floats:
    # From a hash, since numpy's generators may change between versions.
    noise = hashlib.shake_128(b"probes").digest(size * RANDOM_PROBES)
    return np.frombuffer(noise, np.int8).reshape(size, -1).astype(np.float32) / np.float32(128)
