"""Scripted replies that wait for something to happen, and not for a time."""

import asyncio
import time


async def when(condition, reply, seconds=0):
    """Replies `seconds` after the condition holds. If it never does, the test's asserts say so."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
    await asyncio.sleep(seconds)
    return reply
