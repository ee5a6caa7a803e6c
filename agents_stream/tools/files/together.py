"""Runs many pieces of work, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


async def each(
    work: Callable[[Item], Awaitable[Result]], items: Iterable[Item], parallel: int
) -> list[Result]:
    """The results in order. The first error ends the rest, and is raised as it is."""
    results: dict[int, Result] = {}
    remaining = enumerate(items)

    async def take_turns() -> None:
        for index, item in remaining:
            results[index] = await work(item)
            await asyncio.sleep(0)  # work that fails at once must not hold the loop

    await all_of(*(take_turns() for _ in range(parallel)))
    return [results[index] for index in range(len(results))]


async def all_of(*work: Awaitable[object]) -> None:
    tasks = list(map(asyncio.ensure_future, work))
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
