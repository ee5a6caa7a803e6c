import asyncio
from contextlib import suppress

from agents_stream.runtime import concurrency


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
    await asyncio.wait_for(background.wait(), 5)
    assert (task.cancelled(), errors) == (True, [])
