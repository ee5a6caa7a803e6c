"""One record's handling on Kafka: it saves through its task, and is isolated after crashes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from agents_stream.core.errors import RunError
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.runtime.base import Record
from agents_stream.runtime.handlers import Job
from agents_stream.runtime.kafka.worker.checkpointer import Checkpointer
from agents_stream.runtime.kafka.worker.handover import UNKNOWN_OFFSET
from agents_stream.runtime.kafka.worker.scheduling import Suspicion
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.state_store import StateStore

_KILLED_A_WORKER = (
    "Workers crashed again and again on this run, at last while it ran alone. Look for a tool "
    "that exits, faults or runs out of memory on its data."
)


class KafkaJob(Job):
    def __init__(
        self,
        record: Record,
        store: StateStore,
        checkpointer: Checkpointer,
        crashed_on: int | None,
        on_progress: Callable[[], None],
    ) -> None:
        self._task, self._offset = checkpointer.assignment, record.offset
        super().__init__(record.offset, store, self._task.handler.serializer)
        self._checkpointer = checkpointer
        self._on_progress = on_progress
        if record.offset == crashed_on:
            self.forced_error = RunError("crashed_worker", _KILLED_A_WORKER)
        interruptions = checkpointer.checkpoint.interruptions
        caught_in = [each for each in interruptions if UNKNOWN_OFFSET < record.offset < each.until]
        crashes = sum(each.crash for each in caught_in)
        self.attempt = 1 + len(caught_in)
        self.was_in_a_crash = crashes > 0
        # While a suspected decision or event waited for its turn, a later one could overtake it.
        is_decision = (record.value or b"").startswith(b'{"v":1,"kind":"decided"')
        is_exempt = is_decision or self._task.handler.node == CONVERSATIONS
        self.suspicion = Suspicion.after(crashes) if crashes and not is_exempt else Suspicion.NONE

    async def commit(self, writes: Writes) -> None:
        await self._checkpointer.commit(writes)

    async def check_may_handle(self, *, live: bool, version: str | None = None) -> None:
        if version and (guard := self._task.shared.deploy_guard):
            await guard.admit(version)
        if trial := self._task.shared.trials.get(self._task.handler.topics.flow):
            await trial.admit(live=live)

    def note_progress(self) -> None:
        self._on_progress()

    def crash_guard(self) -> AbstractAsyncContextManager[None]:
        if self.suspicion is Suspicion.ALL_ALONE:
            return nullcontext()
        return self.alone() if self.suspicion else self._task.shared.isolation

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Name the record in the checkpoint while it runs. If the worker crashes, it fails."""
        async with self._task.shared.isolation.alone():
            try:
                self._checkpointer.checkpoint.suspect = self._offset
                await self._checkpointer.commit()
                yield
            finally:
                self._checkpointer.checkpoint.suspect = None
                current = asyncio.current_task()
                if not (current and current.cancelling()):
                    await self._checkpointer.commit()
