import asyncio
import threading

import pytest

from agents_stream.grounding.batching import Batcher


class Work:
    """Shouts, when it is let."""

    def __init__(self):
        self.batches, self.started, self.allowed = [], threading.Event(), threading.Event()

    def __call__(self, texts):
        self.started.set()
        assert self.allowed.wait(10)
        self.batches.append(list(texts))
        if "bad" in texts:
            raise ValueError("bad text")
        return [text.upper() for text in texts]


async def ask_while_busy(work, texts):
    batcher = Batcher(work)
    first = asyncio.create_task(batcher.results(["first"]))
    await asyncio.to_thread(work.started.wait)
    tasks = [asyncio.create_task(batcher.results([text])) for text in texts]
    await asyncio.sleep(0)
    return first, tasks


async def test_callers_share_a_batch_and_a_text_is_worked_on_once():
    work = Work()
    first, tasks = await ask_while_busy(work, ["a", "b", "a", "first"])
    work.allowed.set()
    assert await asyncio.gather(first, *tasks) == [["FIRST"], ["A"], ["B"], ["A"], ["FIRST"]]
    assert work.batches == [["first"], ["a", "b"]]


async def test_a_bad_text_fails_alone():
    work = Work()
    _, (bad, good) = await ask_while_busy(work, ["bad", "good"])
    work.allowed.set()
    assert await good == ["GOOD"]
    with pytest.raises(ValueError, match="bad text"):
        await bad


async def test_a_cancelled_caller_spares_another_with_the_same_text():
    work = Work()
    _, (impatient, patient) = await ask_while_busy(work, ["a", "a"])
    impatient.cancel()
    await asyncio.sleep(0)
    work.allowed.set()
    assert await patient == ["A"]


async def test_only_recent_texts_are_remembered():
    work = Work()
    work.allowed.set()
    batcher = Batcher(work, remember_chars=50)
    for text in "abacab":
        assert await batcher.results([text]) == [text.upper()]
    assert work.batches == [["a"], ["b"], ["c"], ["b"]]
