"""Waits for something to happen, and not for a time, in async tests and scripted servers."""

import asyncio
import inspect
import time


async def until(condition, seconds=60):
    """Return the condition's first true value. It may be async. Raises TimeoutError."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)


async def when(condition, reply, seconds=0):
    """Replies `seconds` after the condition holds. If it never does, the test's asserts say so."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
    await asyncio.sleep(seconds)
    return reply
