"""Hands a node topic's records to the node's station."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from aiokafka import ConsumerRecord

from agents_stream.core.outcomes import Publication
from agents_stream.core.step import Driver
from agents_stream.core.token import Token
from agents_stream.flow.engine import Engine
from agents_stream.flow.messages import Effects
from agents_stream.flow.station import Station
from agents_stream.flow.wait_state import PARKED, WAIT, Parked, WaitHeader
from agents_stream.runtime.handlers.base import Handler, Job, position_of
from agents_stream.runtime.packing import load, unpack
from agents_stream.runtime.records import NODE_MESSAGE, is_live
from agents_stream.runtime.tasks.store import Store
from agents_stream.runtime.wire import Bundle, SizeLimits, Wire


class NodeHandler(Handler):
    def __init__(self, engine: Engine, station: Station, limits: SizeLimits) -> None:
        super().__init__(engine, station.node, limits)
        self._station = station
        if station.models:
            # One partition can keep the model busy, and few records wait in memory for a turn.
            calls = max(model.settings.concurrency for model in station.models)
            self.capacity = calls + max(calls // 4, 8)

    async def handle(self, record: ConsumerRecord, job: Job) -> Bundle:
        try:
            saved = job.store.get(job.saved_key, Token)
            message = saved or NODE_MESSAGE.validate_json(unpack(record.value or b""))
        except ValueError as error:
            return self.unreadable(record, error)
        if isinstance(message, Token) and message.flow_version != self.engine.flow.version:
            await job.admit(live=is_live(message))
        if job.culprit and isinstance(message, Token):
            effects = self._station.fail(message, job.culprit)
        else:
            effects = await self._station.handle(message, job.store, _Driver(job, self.wire))
        return self.wire.bundle(effects, position_of(record))

    def keeps_its_place(self, record: ConsumerRecord) -> bool:
        # A decision stands before the timeout that it has beaten.
        return (record.value or b"").startswith(b'{"v":1,"kind":"decided"')

    def due_of(self, key: str, value: bytes) -> float | None:
        if not key.startswith(WAIT):
            return None
        header = load(value, WaitHeader)
        # A merge has no open slots. Its branches still come, and it fails when they have.
        return 1.0 if self._station.removed and header.open else header.due

    def inbox_of(self, key: str, store: Store, now: float) -> str | None:
        header = store.get(key, WaitHeader)
        assert header
        asked = [slot.deadline for slot in header.open.values() if slot.waits_for == "question"]
        if self._station.removed or not any(deadline and deadline <= now for deadline in asked):
            return None
        parked = store.get(PARKED + key.removeprefix(WAIT), Parked)
        assert parked
        return parked.token.parent.root_flow if parked.token.parent else self.topics.flow

    def on_due(self, key: str, store: Store, now: float) -> Bundle:
        header = store.get(key, WaitHeader)
        assert header
        return self.wire.bundle(self._station.on_due(header, now, store))

    @property
    def outage(self) -> str | None:
        return self._station.outage

    @property
    def degraded(self) -> str | None:
        return self._station.degraded


class _Driver(Driver):
    def __init__(self, job: Job, wire: Wire) -> None:
        self._job = job
        self._wire = wire

    async def save(self, token: Token, publications: Sequence[Publication]) -> None:
        effects = Effects(list(publications), {self._job.saved_key: token})
        await self._job.commit(self._wire.bundle(effects))

    def note_progress(self) -> None:
        self._job.note_progress()

    def hazard(self) -> AbstractAsyncContextManager[None]:
        return self._job.hazard()
