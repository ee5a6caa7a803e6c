import asyncio
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from agents_stream.runtime import concurrency
from agents_stream.runtime.kafka.worker.timers import Timers


async def test_stopping_ends_a_task_that_lost_its_cancellation(monkeypatch):
    monkeypatch.setattr(concurrency, "CANCEL_AGAIN_SECONDS", 0.01)
    errors, started = [], asyncio.Event()

    async def poll():
        started.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    background = concurrency.Background(errors.append)
    task = background.spawn(poll())
    await started.wait()
    background.cancel()
    async with asyncio.timeout(5):
        await background.wait()
    assert (task.cancelled(), errors) == (True, [])


async def test_timers_stop_when_cancelled_just_as_the_store_changes():
    store = SimpleNamespace(next_due=time.time() + 3600)
    timers = Timers(None, store, None, pytest.fail)
    for turns in range(5):
        running = asyncio.create_task(timers.run())
        await asyncio.sleep(0.01)
        timers.changed.set()
        for _ in range(turns):
            await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running], timeout=2)
        assert running.cancelled(), f"cancelled {turns} turns of the loop after the change"
