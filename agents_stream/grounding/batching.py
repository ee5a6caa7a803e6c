"""Runs blocking work on texts in one thread, in batches, and only once for the same text."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Result = TypeVar("Result")

BATCH_CHARS = 8_000
# Even an empty text's result takes memory.
_OVERHEAD_CHARS = 20


class Batcher(Generic[Result]):
    """Applies `work` to texts in batches, and caches the recent results.

    Texts that arrive while the thread is busy form its next batch, so no caller waits for a batch
    to fill. It belongs to no event loop, and can serve a whole process.
    """

    def __init__(
        self, work: Callable[[Sequence[str]], Sequence[Result]], remember_chars: int = 100_000
    ) -> None:
        self._work = work
        self._room = remember_chars
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="inference")
        self._lock = threading.Lock()
        self._queue: OrderedDict[str, None] = OrderedDict()
        self._pending: dict[str, Future[Result]] = {}
        self._recent: OrderedDict[str, Result] = OrderedDict()

    async def results(self, texts: Sequence[str]) -> list[Result]:
        """Returns each text's result, in order, or raises what `work` raised for one of them."""
        with self._lock:
            futures = [self._future(text) for text in texts]
            if self._queue:
                self._thread.submit(self._drain)
        return [f.result() if f.done() else await asyncio.wrap_future(f) for f in futures]

    def _future(self, text: str) -> Future[Result]:
        if text in self._pending:
            return self._pending[text]
        future: Future[Result] = Future()
        # A running future can't be cancelled, so one caller's timeout doesn't affect the others.
        future.set_running_or_notify_cancel()
        if text in self._recent:
            self._recent.move_to_end(text)
            future.set_result(self._recent[text])
        else:
            self._pending[text] = future
            self._queue[text] = None
        return future

    def _drain(self) -> None:
        while batch := self._take():
            self._run_batch(batch)

    def _take(self) -> list[str]:
        batch, size = [], 0
        with self._lock:
            while self._queue and size < BATCH_CHARS:
                text, _ = self._queue.popitem(last=False)
                batch.append(text)
                size += len(text) + _OVERHEAD_CHARS
        return batch

    def _run_batch(self, batch: list[str]) -> None:
        try:
            results = dict(zip(batch, self._work(batch), strict=True))
        except Exception as error:
            if len(batch) == 1:
                with self._lock:
                    self._pending.pop(batch[0]).set_exception(error)
            else:  # one bad text must not fail the rest of its batch
                for text in batch:
                    self._run_batch([text])
            return
        with self._lock:
            for text, result in results.items():
                self._remember(text, result)
                self._pending.pop(text).set_result(result)

    def _remember(self, text: str, result: Result) -> None:
        self._recent[text] = result
        self._room -= len(text) + _OVERHEAD_CHARS
        while self._room < 0:
            oldest, _ = self._recent.popitem(last=False)
            self._room += len(oldest) + _OVERHEAD_CHARS
