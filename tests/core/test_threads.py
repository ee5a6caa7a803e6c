import asyncio
import threading
import weakref
from functools import partial

import pytest

from agents_stream.core.threads import Threads


async def test_no_call_waits_for_another_while_there_are_threads():
    threads = Threads(50, "test")
    for _ in range(20):
        all_running = threading.Barrier(50, timeout=20)
        places = await asyncio.gather(*(threads.run(all_running.wait) for _ in range(50)))
        assert sorted(places) == list(range(50))


async def test_each_call_is_made_once_whichever_loop_asks():
    threads, made = Threads(3, "test"), []

    async def ask(numbers):
        for number in numbers:
            await threads.run(partial(made.append, number))

    loops = (asyncio.to_thread(asyncio.run, ask(range(n, 4000, 4))) for n in range(4))
    await asyncio.gather(*loops)
    assert sorted(made) == list(range(4000))


@pytest.mark.parametrize("kind", [IndexError, RuntimeError, SystemExit])
async def test_an_error_reaches_its_caller_only(kind):
    def fail():
        raise kind

    threads = Threads(1, "test")
    failing, other = threads.run(fail), threads.run(lambda: 1)
    with pytest.raises(kind):
        await failing
    assert await other == 1


async def test_a_cancelled_call_is_dropped_unless_it_has_begun():
    threads, began, may_end, made = Threads(1, "test"), threading.Event(), threading.Event(), []
    running = threads.run(lambda: (began.set(), may_end.wait(20), made.append("running")))
    queued = threads.run(partial(made.append, "queued"))
    assert began.wait(20)
    running.cancel()
    queued.cancel()
    may_end.set()
    assert await threads.run(made.copy) == ["running"]


async def test_a_refused_thread_fails_one_call(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    threads, made = Threads(1, "test"), []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RuntimeError):
            threads.run(partial(made.append, "refused"))
    assert await threads.run(made.copy) == []


async def test_an_idle_thread_keeps_no_result():
    threads = Threads(1, "test")
    result = weakref.ref(await threads.run(set))
    async with asyncio.timeout(5):
        while result() is not None:
            await asyncio.sleep(0.01)
