"""The classifier that memory fits, and how it keeps up with the examples."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from pathlib import Path

import numpy as np
import psutil
import pytest
from structlog.testing import capture_logs

from agents_stream.grounding.memory import fitting
from agents_stream.grounding.memory.collection import ExampleCollection
from agents_stream.grounding.memory.memory import Memory
from agents_stream.grounding.memory.settings import MemorySettings
from agents_stream.steps.examples import Example
from tests.memory.tickets import TICKETS

OUTPUTS = {"topic": {"enum": ["card", "transfer", "login", "loan"]}}
ROWS = [(text, {"topic": topic}) for text, topic in TICKETS]
LOANS = [
    f"{subject} {complaint}."
    for subject in ("My mortgage", "The car loan", "Our student loan")
    for complaint in ("costs too much interest", "was refused", "must be paid off early")
]


def taught(text, topic):
    example = Example.learned("n", text, {"topic": topic}, "model", None)
    return {example.id: example}


async def topic_of(memory, text):
    found = await memory.recall(text)
    return found.answer and found.answer.outputs["topic"]


@pytest.fixture
async def memory():
    async with aclosing(await Memory.open("n", MemorySettings(), OUTPUTS, Path())) as memory:
        yield memory


@pytest.fixture
def in_a_process(monkeypatch):
    monkeypatch.setattr(fitting, "_SMALL_EXAMPLES", 0)


def test_the_head_finds_a_label_that_is_not_the_texts_subject():
    chance, noise = random.Random(0), np.random.default_rng(0)
    subjects = noise.normal(size=(10, 32))
    kinds = {"bug": "crashes with an error", "feature": "would be nice to have"}

    def issues(count):
        labels = chance.choices(list(kinds), k=count)
        texts = [f"{chance.getrandbits(64):x} {kinds[label]}" for label in labels]
        vectors = subjects[noise.integers(10, size=count)] + noise.normal(size=(count, 32)) / 2
        return texts, labels, np.float32(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    texts, labels, vectors = issues(400)
    examples = [
        Example(id=text, node="n", text=text, outputs={"kind": label}, source="file")
        for text, label in zip(texts, labels, strict=True)
    ]
    (collection := ExampleCollection(0.9)).change([], examples, vectors)
    texts, labels, vectors = issues(200)
    assert not any(collection.recall(vector).answer for vector in vectors)
    answers = [collection.recall(*each).answer for each in zip(vectors, texts, strict=True)]
    right = [a.outputs["kind"] == label for a, label in zip(answers, labels, strict=True) if a]
    assert len(right) > 180 and all(right)


async def test_a_new_label_is_learnt_and_forgotten_with_its_examples(memory):
    await memory.load(ROWS)
    asked = "My car loan costs too much interest."
    assert await topic_of(memory, asked) is None
    lessons = {name: e for text in LOANS for name, e in taught(text, "loan").items()}
    await memory.learn(lessons)
    assert (await topic_of(memory, asked), (await memory.recall(asked)).decided_by) == (
        "loan",
        "head",
    )
    await memory.learn(dict.fromkeys(lessons))
    assert await topic_of(memory, asked) is None


async def test_a_large_fit_stalls_neither_the_loop_nor_look_ups(memory, in_a_process):
    await memory.load(ROWS)
    first = memory.collection.fit
    lessons = {name: e for text in LOANS for name, e in taught(text, "loan").items()}
    await memory.learn(lessons)
    refit, gaps = asyncio.create_task(memory.refit()), []
    assert await topic_of(memory, "My debit card was stolen today.") == "card"
    assert memory.collection.fit is first
    began = time.thread_time()
    while not refit.done():
        gaps.append(await asyncio.sleep(0.05))
    assert time.thread_time() - began < 0.1 and len(gaps) > 2
    assert len(memory.collection.fit.columns) == 4


async def test_a_deleted_example_stops_counting_before_the_next_fit(memory, in_a_process):
    lessons = {name: e for text in LOANS for name, e in taught(text, "loan").items()}
    await memory.learn(lessons)
    await memory.load(ROWS)
    fitted = memory.collection.fit
    assert await topic_of(memory, LOANS[0]) == "loan"
    await memory.learn(dict.fromkeys(lessons))
    assert await topic_of(memory, LOANS[0]) is None and memory.collection.fit is fitted


async def test_a_fit_that_is_cancelled_before_its_thread_starts_leaves_no_process(in_a_process):
    loop, snapshot = asyncio.get_running_loop(), fitting.Snapshot([None], [], np.empty((0, 0)))
    before = psutil.Process().children()
    loop.set_default_executor(ThreadPoolExecutor(1))
    busy = loop.run_in_executor(None, time.sleep, 0.2)
    fit = asyncio.create_task(fitting.fit_off_loop(snapshot, in_background=True))
    await asyncio.sleep(0)
    (child,) = set(psutil.Process().children()).difference(before)
    fit.cancel()
    await asyncio.wait([fit, busy])
    assert fit.cancelled() and not psutil.pid_exists(child.pid)


async def test_without_a_process_the_vote_decides_and_the_log_says_why(
    memory, in_a_process, monkeypatch
):
    monkeypatch.setattr(fitting.sys, "executable", "/bin/false")
    with capture_logs() as logs:
        await memory.load(ROWS)
    assert "ended with status 1" in next(each for each in logs if "reason" in each)["reason"]
    found = await memory.recall("My debit card was stolen today.")
    assert (found.answer.outputs, found.decided_by) == ({"topic": "card"}, "vote")


async def test_a_head_holds_a_sample_of_many_examples_with_every_label(memory, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_HEAD_EXAMPLES", 45)
    await memory.load([*ROWS, *((text, {"topic": "loan"}) for text in LOANS)])
    fit = memory.collection.fit
    assert len(fit.rows) == 45 and len({fit.labels[name] for name in fit.rows}) == 4
    assert await topic_of(memory, "My car loan costs too much interest.") == "loan"
