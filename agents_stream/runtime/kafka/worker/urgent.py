"""Gets answers and cancelled runs past a task's backlog, however long that is."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from agents_stream.runtime.base import Record
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.kafka import reading
from agents_stream.runtime.kafka.records import is_finished_copy
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.kafka.worker.checkpointer import Checkpointer

AT_ONCE = 200
# A record that finishes out of turn splits a range in the checkpoint, which must stay small.
MOST_RANGES = 5000


class UrgentReader:
    """Reads a partition a second time, ahead of its task, while a pause or a cancel needs that."""

    def __init__(
        self,
        task: Assignment,
        checkpointer: Checkpointer,
        start: Callable[[Record], asyncio.Task[None] | None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        """`start` begins a record whatever the task's load, unless it has begun already."""
        self._task = task
        self._checkpointer = checkpointer
        self._start = start
        self._background = Background(on_error)
        self._reading: asyncio.Task[None] | None = None
        self._position = 0

    def run_if(self, is_needed: bool) -> None:
        if is_needed and not self._reading:
            self._reading = self._background.spawn(self._read())
        elif not is_needed:
            self._background.cancel()
            self._reading = None

    def rewind(self) -> None:
        """Stop, and begin again at the oldest unfinished record, since more may be urgent now."""
        self.run_if(False)
        self._position = 0

    async def _read(self) -> None:
        task, progress, begun = self._task, self._checkpointer.progress, list[asyncio.Task[None]]()
        self._position = max(self._position, progress.low)
        batches = reading.follow(task.shared.cluster, {task.source: self._position})
        async with aclosing(batches):
            async for records in batches:
                for count, record in enumerate(records, 1):
                    if is_finished_copy(record, task.handler.topics):
                        continue
                    if await task.handler.is_urgent(record):
                        while len(progress) > MOST_RANGES:
                            await asyncio.sleep(0.5)
                        begun += filter(None, [self._start(record)])
                        progress.pass_over(self._position, record.offset - 1)
                    self._position = record.offset + 1
                    if len(begun) == AT_ONCE:
                        await asyncio.wait(begun)
                        await self._checkpointer.commit()
                        begun = []
                    elif count % AT_ONCE == 0:
                        await asyncio.sleep(0)
