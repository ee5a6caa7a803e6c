"""Runs blocking work on texts in a thread, in batches, and only once for the same text."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from agents_stream.core.fair_queue import FairQueue

Result = TypeVar("Result")

BATCH_CHARS = 8_000
BULK_CHARS = 2_000
# Even an empty text's result takes memory.
_OVERHEAD_CHARS = 20


def is_bulk(texts: Sequence[str]) -> bool:
    """Whether the work on these texts is too long for short texts to wait behind it."""
    return sum(map(len, texts)) > BULK_CHARS


class _Lane:
    """A thread, and the texts that wait for it."""

    def __init__(self, name: str) -> None:
        self.thread = ThreadPoolExecutor(1, thread_name_prefix=name)
        self.queue = FairQueue[str]()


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
        self._usual, self._bulk = _Lane("inference"), _Lane("bulk-inference")
        self._lock = threading.Lock()
        self._pending: dict[str, Future[Result]] = {}
        self._recent: OrderedDict[str, Result] = OrderedDict()

    async def results(self, texts: Sequence[str]) -> list[Result]:
        """Returns each text's result, in order, or raises what `work` raised for one of them.

        Calls with much text go to a second thread, so that they delay no short call.
        """
        lane = self._bulk if is_bulk(texts) else self._usual
        with self._lock:
            futures = [self._future(text, lane) for text in texts]
            if lane.queue:
                lane.thread.submit(self._drain, lane)
        return [f.result() if f.done() else await asyncio.wrap_future(f) for f in futures]

    def _future(self, text: str, lane: _Lane) -> Future[Result]:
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
            lane.queue.add(text)
        return future

    def _drain(self, lane: _Lane) -> None:
        while batch := self._take(lane):
            self._run_batch(batch)

    def _take(self, lane: _Lane) -> list[str]:
        batch, size = [], 0
        with self._lock:
            while lane.queue and size < BATCH_CHARS:
                text = lane.queue.pop()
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
