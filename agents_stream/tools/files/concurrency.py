"""Runs coroutines concurrently, and cancels the rest when one fails."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


async def map_concurrently(
    work: Callable[[Item], Awaitable[Result]], items: Iterable[Item], parallel: int
) -> list[Result]:
    """Returns `work(item)` for each item in order, running at most `parallel` at once.

    The first error cancels the rest, and is raised unwrapped.
    """
    results: dict[int, Result] = {}
    remaining = enumerate(items)

    async def consume() -> None:
        for index, item in remaining:
            results[index] = await work(item)
            await asyncio.sleep(0)  # work that fails at once must not hold the loop

    await gather_or_cancel(*(consume() for _ in range(parallel)))
    return [results[index] for index in range(len(results))]


async def gather_or_cancel(*work: Awaitable[object]) -> None:
    """Awaits all of `work`. On an error, cancels the rest and waits for them to end."""
    tasks = list(map(asyncio.ensure_future, work))
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
