"""A timeout whose clock stops while the work is held up through no fault of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_TICK = 0.25


@asynccontextmanager
async def timeout_unless(is_paused: Callable[[], bool], seconds: float) -> AsyncIterator[None]:
    """Raises TimeoutError."""
    async with asyncio.timeout(None) as limit:

        async def count_down() -> None:
            left = seconds
            while left > 0:
                await asyncio.sleep(tick := min(left, _TICK))
                if not is_paused():
                    left -= tick
            limit.reschedule(0)

        clock = asyncio.create_task(count_down())
        try:
            yield
        finally:
            clock.cancel()
