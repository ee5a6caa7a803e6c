"""Fits the tagger of names and addresses, by Adam, in plain numpy."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from agents_stream.grounding.onnx_model import Floats
from agents_stream.guardrails.detectors import tagger
from agents_stream.guardrails.detectors.folding import fold
from agents_stream.guardrails.detectors.head import softmax
from benchmarks.guardrails.cached_encoder import CachedEncoder
from benchmarks.guardrails.head_fit import Weights
from benchmarks.guardrails.inventor import Tagged
from benchmarks.guardrails.tagged_text import training_text

NETWORKS = 3
WIDTH = 128
EPOCHS = 5
BATCH_WORDS = 1000
RATE = 0.003
DROPOUT = 0.2
WORD_DROPOUT = 0.1
"""The share of words whose meaning is hidden, so that the tagger learns from their context."""
MISSED_NAME_COSTS = (3, 1.5)
"""In false alarms, for English and for the rest. A missed name leaks, while a false alarm only
masks a word. But the multilingual tagger takes far more words for names to begin with."""
GAP = -1
"""The tag of the empty rows that keep the texts of a batch from seeing each other."""

Sample = tuple[Floats, np.ndarray]


def fit_tagger(folder: Path, encode: CachedEncoder) -> Weights:
    samples = list(_samples(training_text(folder, encode.is_multilingual), encode))
    meanings = len(encode(["probe"])[0].vector)
    networks = [_fit(samples, meanings, np.random.default_rng(seed)) for seed in range(NETWORKS)]
    weights = {
        key: np.stack([np.atleast_2d(each[key]) for each in networks]) for key in networks[0]
    }
    cost = MISSED_NAME_COSTS[encode.is_multilingual]
    weights["out_bias"][..., tagger.TAGS.index("PERSON")] += np.log(cost)
    return weights


def _fit(samples: list[Sample], meanings: int, chance: np.random.Generator) -> Weights:
    """`meanings` is how many of a row's first features come from the encoder."""
    weights = _initial(samples[0][0].shape[1], chance)
    plan = [batch for _ in range(EPOCHS) for batch in _batches(samples, chance)]
    means = {key: np.zeros_like(value) for key, value in weights.items()}
    squares = {key: np.zeros_like(value) for key, value in weights.items()}
    for step, batch in enumerate(plan, 1):
        rows, tags = map(np.concatenate, zip(*batch, strict=True))
        rows[chance.random(len(rows)) < WORD_DROPOUT, :meanings] = 0
        rate = RATE * min(step / 200, 1 - step / len(plan))
        for key, gradient in _gradients(weights, rows, tags, chance).items():
            means[key] += 0.1 * (gradient - means[key])
            squares[key] += 0.01 * (gradient**2 - squares[key])
            weights[key] -= rate * (means[key] / (squares[key] ** 0.5 + 1e-7) + 0.1 * weights[key])
    return weights


def _samples(texts: list[Tagged], encode: CachedEncoder) -> Iterator[Sample]:
    chance, gap = random.Random(0), max(tagger.DILATIONS)
    recased = []
    for parts in texts:
        recase = chance.choices([str, str.lower, str.upper], [86, 12, 2])[0]
        recased.append([(fold(recase(text)).text, tag) for text, tag in parts])
    wholes = ["".join(text for text, _ in parts) for parts in recased]
    for parts, encoded in zip(recased, encode(wholes), strict=True):
        by_character = [tagger.TAGS.index(tag) for text, tag in parts for _ in text]
        spans = tagger.words(encoded.text)
        rows = np.pad(tagger.features(encoded, spans), ((0, gap), (0, 0)))
        yield rows, np.array([by_character[start] for start, _ in spans] + [GAP] * gap)


def _batches(samples: list[Sample], chance: np.random.Generator) -> Iterator[list[Sample]]:
    batch, size = [], 0
    for index in chance.permutation(len(samples)):
        batch.append(samples[index])
        size += len(samples[index][1])
        if size >= BATCH_WORDS:
            yield batch
            batch, size = [], 0


def _initial(inputs: int, chance: np.random.Generator) -> Weights:
    shapes = {"in": (inputs, WIDTH), "out": (WIDTH, len(tagger.TAGS))}
    shapes |= {f"mix{layer}": (3 * WIDTH, WIDTH) for layer in range(len(tagger.DILATIONS))}
    weights = {}
    for name, shape in shapes.items():
        weights[name] = chance.standard_normal(shape, np.float32) / shape[0] ** 0.5
        weights[f"{name}_bias"] = np.zeros(shape[1], np.float32)
    return weights


def _gradients(
    weights: Weights, rows: Floats, tags: np.ndarray, chance: np.random.Generator
) -> Weights:
    is_word = (tags != GAP)[:, np.newaxis]
    inputs, gates, gradients = {}, {}, {}

    def kept(shape: tuple[int, ...]) -> Floats:
        return (chance.random(shape, np.float32) > DROPOUT) / np.float32(1 - DROPOUT)

    def forward(name: str, given: Floats) -> Floats:
        result = given @ weights[name] + weights[f"{name}_bias"]
        inputs[name], gates[name] = given, (result > 0) * is_word * kept(result.shape)
        return result * gates[name]

    def backward(name: str, error: Floats) -> Floats:
        error = error * gates[name]
        gradients[name], gradients[f"{name}_bias"] = inputs[name].T @ error, error.sum(axis=0)
        return error @ weights[name].T

    layers = [(f"mix{layer}", distance) for layer, distance in enumerate(tagger.DILATIONS)]
    hidden = forward("in", rows * kept(rows.shape))
    for name, distance in layers:
        hidden = hidden + forward(name, tagger.with_neighbours(hidden, distance))

    error = softmax(hidden @ weights["out"] + weights["out_bias"])
    error[np.arange(len(tags)), tags] -= 1
    inputs["out"], gates["out"] = hidden, is_word / np.float32(BATCH_WORDS)
    error = backward("out", error)
    for name, distance in reversed(layers):
        left, own, right = np.split(backward(name, error), 3, axis=1)
        error += own
        error[:-distance] += left[distance:]
        error[distance:] += right[:-distance]
    backward("in", error)
    return gradients
