"""Hands a node topic's records to the node's station."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from aiokafka import ConsumerRecord

from agents_stream.engine.engine import Engine
from agents_stream.engine.executor import NodeExecutor
from agents_stream.engine.messages import Effects
from agents_stream.engine.packing import load, unpack
from agents_stream.engine.wait_state import PARKED, WAIT, Parked, WaitHeader
from agents_stream.runtime.handlers.base import Handler, Job, position_of
from agents_stream.runtime.records import NODE_MESSAGE, is_live
from agents_stream.runtime.serializer import Serializer, SizeLimits, Writes
from agents_stream.runtime.state_store import StateStore
from agents_stream.steps.context import RunContext
from agents_stream.steps.outcomes import Publication
from agents_stream.steps.step import Driver


class NodeHandler(Handler):
    def __init__(self, engine: Engine, executor: NodeExecutor, limits: SizeLimits) -> None:
        super().__init__(engine, executor.node, limits)
        self._executor = executor
        if executor.models:
            # One partition can keep the model busy, and few records wait in memory for a turn.
            calls = max(model.settings.concurrency for model in executor.models)
            self.capacity = calls + max(calls // 4, 8)

    async def handle(self, record: ConsumerRecord, job: Job) -> Writes:
        try:
            saved = job.store.get(job.saved_key, RunContext)
            message = saved or NODE_MESSAGE.validate_json(unpack(record.value or b""))
        except ValueError as error:
            return self.unreadable(record, error)
        if isinstance(message, RunContext) and message.flow_version != self.engine.flow.version:
            await job.admit(live=is_live(message))
        if job.culprit and isinstance(message, RunContext):
            effects = self._executor.fail(message, job.culprit)
        else:
            effects = await self._executor.handle(message, job.store, _Driver(job, self.serializer))
        return self.serializer.serialize(effects, position_of(record))

    def keeps_its_place(self, record: ConsumerRecord) -> bool:
        # A decision stands before the timeout that it has beaten.
        return (record.value or b"").startswith(b'{"v":1,"kind":"decided"')

    def due_of(self, key: str, value: bytes) -> float | None:
        if not key.startswith(WAIT):
            return None
        header = load(value, WaitHeader)
        # A merge has no open slots. Its branches still come, and it fails when they have.
        return 1.0 if self._executor.removed and header.open else header.due

    def inbox_of(self, key: str, store: StateStore, now: float) -> str | None:
        header = store.get(key, WaitHeader)
        assert header
        asked = [slot.deadline for slot in header.open.values() if slot.waits_for == "question"]
        if self._executor.removed or not any(deadline and deadline <= now for deadline in asked):
            return None
        parked = store.get(PARKED + key.removeprefix(WAIT), Parked)
        assert parked
        return parked.context.parent.root_flow if parked.context.parent else self.topics.flow

    def on_due(self, key: str, store: StateStore, now: float) -> Writes:
        header = store.get(key, WaitHeader)
        assert header
        return self.serializer.serialize(self._executor.on_due(header, now, store))

    @property
    def outage(self) -> str | None:
        return self._executor.outage

    @property
    def degraded(self) -> str | None:
        return self._executor.degraded


class _Driver(Driver):
    def __init__(self, job: Job, serializer: Serializer) -> None:
        self._job = job
        self._serializer = serializer

    async def save(self, context: RunContext, publications: Sequence[Publication]) -> None:
        effects = Effects(list(publications), {self._job.saved_key: context})
        await self._job.commit(self._serializer.serialize(effects))

    def note_progress(self) -> None:
        self._job.note_progress()

    def crash_guard(self) -> AbstractAsyncContextManager[None]:
        return self._job.crash_guard()
