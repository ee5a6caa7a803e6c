"""A user's Python function, as a flow file names it and as a worker calls it."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from agents_stream.core.importing import import_function

# Threads start only as needed. So many, because a call's timeout also runs while it queues.
_THREADS = ThreadPoolExecutor(1024, thread_name_prefix="user-function")


class Function:
    def __init__(self, reference: str, target: Callable[..., Any]) -> None:
        self.reference = reference
        self.target = target

    async def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """An async function runs on the event loop, any other in a thread."""
        bound = partial(self.target, *args, **kwargs)
        if inspect.iscoroutinefunction(self.target):
            return await bound()
        result = await asyncio.get_running_loop().run_in_executor(_THREADS, _call, bound)
        return await result if inspect.isawaitable(result) else result

    @classmethod
    def __get_pydantic_core_schema__(
        cls, _source: Any, _handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_after_validator_function(cls._find, core_schema.str_schema())

    @classmethod
    def _find(cls, reference: str, info: core_schema.ValidationInfo) -> Self:
        folder = info.context.folder if info.context else Path.cwd()
        return cls(reference, import_function(reference, folder))


def _call(bound: Callable[[], Any]) -> Any:
    try:
        return bound()
    except StopIteration as error:  # a future can't hold it, and would never finish
        raise RuntimeError("the function raised StopIteration") from error
