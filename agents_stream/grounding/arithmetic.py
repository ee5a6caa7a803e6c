"""Runs numpy work off the event loop, on one core."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy  # noqa: F401  (the controller knows only the libraries loaded before it)
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_thread = ThreadPoolExecutor(1, thread_name_prefix="arithmetic")
_blas = ThreadpoolController().select(user_api="blas")


async def compute(work: Callable[..., Result], *arguments: object) -> Result:
    """Returns `work(*arguments)`. All callers share one thread, so calls never overlap."""

    def on_one_core() -> Result:
        # After a small product, BLAS's other threads spin for far longer than it took.
        with _blas.limit(limits=1):
            return work(*arguments)

    return await asyncio.get_running_loop().run_in_executor(_thread, on_one_core)
