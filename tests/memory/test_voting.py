import math

import numpy as np
import pytest

from agents_stream.grounding.memory.collection import ExampleCollection
from agents_stream.steps.examples import Example


def clusters(random, centres, count, spread):
    labels = random.integers(len(centres), size=count)
    vectors = centres[labels] + random.normal(size=(count, centres.shape[1])) * spread
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), labels


def filled(precision, vectors, labels, texts=None):
    collection = ExampleCollection(precision)
    examples = [
        Example(id=str(i), node="n", text=str(text), outputs={"label": int(label)}, source="file")
        for i, (label, text) in enumerate(zip(labels, texts or range(len(labels)), strict=True))
    ]
    collection.change([], examples, vectors)
    return collection


@pytest.mark.parametrize("precision", [0.9, 0.97])
def test_unseen_points_are_answered_at_the_precision_asked_for(precision):
    random = np.random.default_rng(1)
    centres = random.normal(size=(12, 16)) + 2
    collection = filled(precision, *clusters(random, centres, 4000, 1.3))
    vectors, labels = clusters(random, centres, 3000, 1.3)
    answers = [collection.recall(vector).answer for vector in vectors]
    right = [a.outputs["label"] == label for a, label in zip(answers, labels, strict=True) if a]
    assert 0.1 < len(right) / len(labels) < 0.95
    assert np.mean(right) == pytest.approx(precision, abs=0.02)


def test_repeated_rows_do_not_vouch_for_each_other():
    random = np.random.default_rng(2)
    vectors, _ = clusters(random, np.ones((1, 16)), 200, 1)
    labels = random.integers(4, size=200)
    twice = filled(0.9, np.tile(vectors, (2, 1)), np.tile(labels, 2), [*range(200)] * 2)
    assert twice.threshold == math.inf


@pytest.mark.parametrize(("count", "answers"), [(32, False), (40, True)])
def test_a_precision_needs_enough_examples_to_show_it(count, answers):
    vectors, labels = clusters(np.random.default_rng(3), np.eye(2, 16), count, 0.02)
    assert bool(filled(0.97, vectors, labels).recall(vectors[0]).answer) is answers


def test_examples_that_all_have_one_answer_show_nothing():
    vectors, labels = clusters(np.random.default_rng(4), np.eye(1, 16), 200, 0.02)
    assert filled(0.9, vectors, labels).recall(vectors[0]).doubt == "too_few_examples"


def test_a_removed_example_leaves_the_others_with_their_own_vectors():
    vectors, labels = clusters(np.random.default_rng(5), np.eye(3, 16), 60, 0.2)
    collection = filled(0.9, vectors, labels)
    collection.change(["0", "17", "59"], [], np.empty((0, 16), np.float32))
    nearest = [collection.recall(vector).neighbours[0][0].id for vector in vectors]
    assert [i for i, name in enumerate(nearest) if name != str(i)] == [0, 17, 59]


def test_one_example_of_a_new_label_sends_its_neighbours_to_the_model():
    random, centres = np.random.default_rng(5), np.eye(16)[:2]
    collection = filled(0.9, *clusters(random, centres, 200, 0.05))
    near, far = centres.astype(np.float32)
    lesson = Example(id="new", node="n", text="new", outputs={"label": 2}, source="model")
    collection.change([], [lesson], clusters(random, centres[:1], 1, 0.035)[0])
    assert [collection.recall(each, "?").doubt for each in (near, far)] == ["new_label", None]
    collection.change(["new"], [], np.empty((0, 16), np.float32))
    assert collection.recall(near, "?").answer.outputs == {"label": 0}
