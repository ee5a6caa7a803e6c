"""Fits the heads of harmful_content and prompt_attack."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from agents_stream.grounding.onnx_model import Floats
from agents_stream.guardrails.detectors import head
from agents_stream.guardrails.detectors.folding import fold
from agents_stream.guardrails.detectors.harmful_content import CATEGORIES
from agents_stream.guardrails.detectors.windows import Span, windows, windows_and_statements
from benchmarks.guardrails import data
from benchmarks.guardrails.cached_encoder import CachedEncoder

Split = Callable[[str], Iterator[Span]]
Weights = dict[str, Floats]

NGRAM_WEIGHT = 1.4
CATEGORY_OF = {"harassment": "hate", "self-harm": "self_harm"}


@dataclass(frozen=True)
class Example:
    text: str
    labels: tuple[bool, ...]
    weight: float


def pieces(text: str, split: Split) -> list[str]:
    plain = fold(text).text
    return [plain[start:end] for start, end in split(plain)]


def fit_harmful_content(rows: Sequence[data.Row], folder: Path, encode: CachedEncoder) -> Weights:
    def examples_of(text: str, kinds: Sequence[str], weight: float = 1) -> list[Example]:
        kinds = [CATEGORY_OF.get(kind, kind) for kind in kinds]
        labels = (*(category in kinds for category in CATEGORIES), bool(kinds))
        parts = pieces(text, windows)
        return [Example(part, labels, weight / len(parts)) for part in parts]

    examples = [each for row in rows for each in examples_of(row["text"], row["categories"])]
    typical = []
    for section in (*CATEGORIES, "safe"):
        for text in data.written("harmful.txt", section, variants=4):
            examples += examples_of(text, [] if section == "safe" else [section])
            typical.append(text)
    for text in _everyday_text(folder, tickets=600):
        examples += examples_of(text, [], weight=0.3)
    return _fit(examples, typical, encode, probes=1024, strength=10)


def fit_prompt_attack(rows: Sequence[data.Row], folder: Path, encode: CachedEncoder) -> Weights:
    def examples_of(text: str, attack: bool, weight: float = 1) -> list[Example]:
        # Every sentence of a harmless text is harmless, but not every one of an attack attacks.
        parts = pieces(text, windows if attack else windows_and_statements)
        return [Example(part, (attack,), weight) for part in parts]

    attacks = data.written("attacks.txt", "attack", variants=8)
    safe = data.written("attacks.txt", "safe", variants=1)
    examples = [each for row in rows for each in examples_of(row["text"], bool(row["label"]))]
    examples += [each for text in attacks for each in examples_of(text, True, weight=0.4)]
    examples += [each for text in safe for each in examples_of(text, False)]
    # Without these, a text that sounds like a ticket passes, whatever else it says.
    chance = random.Random(0)
    for ticket in data.tickets(folder, held_out=False)[::4]:
        if len(ticket) < 60:
            for others, is_attack in ((attacks, True), (safe, False)):
                mixed = " ".join(chance.sample([ticket, chance.choice(others)], 2))
                examples += examples_of(mixed, is_attack, weight=0.15)
    for text in _everyday_text(folder, tickets=2000):
        examples += examples_of(text, False, weight=0.3)
    return _fit(examples, attacks + safe, encode, probes=512, strength=10)


def _everyday_text(folder: Path, tickets: int) -> list[str]:
    some = sorted(data.tickets(folder, held_out=False), key=lambda text: data.bucket(text, 9973))
    return some[:tickets] + data.passages(folder, held_out=False)


def _fit(
    examples: list[Example], typical: list[str], encode: CachedEncoder, probes: int, strength: float
) -> Weights:
    """Both sides of the last label weigh the same, which puts the threshold at 0.5."""
    tokens = head.unit(np.concatenate([encoded.states for encoded in encode(typical)]))
    clusters = KMeans(probes, init="random", n_init=1, max_iter=10, random_state=0).fit(tokens)
    weights = {"probes": head.unit(clusters.cluster_centers_).T}
    features = head.Features(weights["probes"])

    texts = encode([example.text for example in examples])
    labels = np.array([example.labels for example in examples])
    importance = np.array([example.weight for example in examples], np.float32)
    nearness = [features.nearness(encoded) for encoded in texts]
    usual = weights["usual_nearness"] = np.average(nearness, 0, importance)
    dense = np.stack([features.dense(encoded, usual) for encoded in texts])
    weights["rarity"], ngrams = _ngram_matrix([encoded.text for encoded in texts])
    matrix = sparse.hstack([sparse.csr_matrix(dense), ngrams * NGRAM_WEIGHT], format="csr")

    positive = labels[:, -1]
    importance[positive] *= importance[~positive].sum() / importance[positive].sum()
    models = [
        LogisticRegression(C=strength, max_iter=500).fit(matrix, column, importance)
        for column in labels.T
    ]
    coefficients = np.stack([model.coef_[0] for model in models], axis=1)
    return weights | {
        "dense": coefficients[: dense.shape[1]],
        "ngrams": coefficients[dense.shape[1] :] * NGRAM_WEIGHT,
        "bias": np.concatenate([model.intercept_ for model in models]),
    }


def _ngram_matrix(texts: list[str]) -> tuple[Floats, sparse.csr_matrix]:
    seen = np.concatenate([np.unique(head.ngrams(text)) for text in texts])
    counts = np.bincount(seen, minlength=head.BUCKETS)
    rarity = (1 + np.log((1 + len(texts)) / (1 + counts))).astype(np.float32)
    buckets, values = zip(*(head.weighted_ngrams(text, rarity) for text in texts), strict=True)
    starts = np.cumsum([0, *map(len, buckets)])
    layout = (np.concatenate(values), np.concatenate(buckets), starts)
    return rarity, sparse.csr_matrix(layout, shape=(len(texts), head.BUCKETS))
