"""The `start` node: every run begins here, so here the ledger counts it as received."""

from aiokafka import ConsumerRecord, TopicPartition

from agents_stream.core import clock
from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.hashes import stable_id
from agents_stream.core.http import Http
from agents_stream.core.jsonio import MAX_EVENT_BYTES, Json, encode
from agents_stream.engine.engine import Engine
from agents_stream.engine.messages import ChildStart, Effects, Send, send_context
from agents_stream.engine.packing import load, unpack
from agents_stream.flow.graph import START
from agents_stream.runtime.events import decode_event, origin_of
from agents_stream.runtime.handlers.base import Handler, Job, position_of
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read_all
from agents_stream.runtime.records import (
    NODE_MESSAGE,
    PACKED_HEADER,
    PROBLEM_HEADER,
    START_MESSAGE,
    Candidate,
    DeadLetter,
    Mark,
    Position,
    RetryRequest,
)
from agents_stream.runtime.schema_registry import Registry
from agents_stream.runtime.serializer import SizeLimits, Writes
from agents_stream.runtime.state_store import StateStore
from agents_stream.steps.context import Delivery, Origin, RunContext, Usage

SEEN = "seen/"
RETRIED = "retried/"


class StartHandler(Handler):
    def __init__(self, engine: Engine, limits: SizeLimits, cluster: Cluster) -> None:
        super().__init__(engine, START, limits)
        self._cluster = cluster
        self._starter = engine.starter
        self._settings = engine.flow.settings.input
        registry = self._settings.schema_registry
        self._registry = registry and Registry(self._settings, engine.resources[Http])

    async def handle(self, record: ConsumerRecord, job: Job) -> Writes:
        if record.topic != self.topics.node(START):
            return await self._on_event(record, job)
        try:
            message = START_MESSAGE.validate_json(unpack(record.value or b""))
        except ValueError as error:
            return self.unreadable(record, error)
        if not (isinstance(message, Candidate) and message.context.origin.row):
            await job.admit(live=isinstance(message, Candidate))
        if isinstance(message, RetryRequest):
            return await self._on_retry(message.letter, job.store)
        if isinstance(message, ChildStart):
            return self.serializer.serialize(await self._starter.admit_child(message))
        return self._on_candidate(message, job.store, position_of(record))

    def due_of(self, key: str, value: bytes) -> float | None:
        return load(value, Mark).due if key.startswith(SEEN) else None

    @property
    def outage(self) -> str | None:
        return self._registry.outage if self._registry else None

    async def _on_event(self, record: ConsumerRecord, job: Job) -> Writes:
        own_topic = record.topic == self.topics.input
        origin = origin_of(record, own_topic=own_topic)
        if not (row := origin.row):
            await job.admit(live=True)
        run_id = (
            stable_id(self.topics.flow, row.batch, row.number) if row else self.run_id_of(record)
        )
        value, problem = _as_sent(record) if own_topic else (record.value, None)
        source = position_of(record)
        return await self._begin(run_id, origin, value, source, problem or job.culprit)

    async def _begin(
        self,
        run_id: str,
        origin: Origin,
        value: bytes | None,
        source: Position | None,
        problem: RunError | None = None,
    ) -> Writes:
        event = None
        try:
            event = None if problem else await self._decode(value)
        except RunError as error:
            problem = error
        context = self._starter.new_context(run_id, origin, event)
        try:
            if problem:
                raise problem
            event = await self._starter.accept(context, event)
        except RunError as error:
            effects = self._starter.turn_away(context, error)
            return _received(self.serializer.serialize(effects, source, value))
        if not self._settings.dedupe or context.event_id is None:
            return _received(
                self.serializer.serialize(self._starter.admit(context, event), source, value)
            )
        # Duplicates may arrive on any partition, so one more hop brings them together.
        send = Send(
            self.topics.flow, START, str(context.event_id), Candidate(context=context, event=event)
        )
        effects = Effects([send], instead=lambda error: self._starter.turn_away(context, error))
        writes = self.serializer.serialize(effects, source, value)
        return _received(writes) if writes.counts["failed"] else writes

    async def _decode(self, value: bytes | None) -> Json:
        if self._registry and value and value[0] == 0 and len(value) <= MAX_EVENT_BYTES:
            return await self._registry.decode(value)
        return decode_event(value)

    def _on_candidate(self, candidate: Candidate, store: StateStore, source: Position) -> Writes:
        context = candidate.context.replace(flow_version=self.engine.flow.version)
        key, now = f"{SEEN}{context.event_id}", clock.time()
        seen = store.get(key, Mark)
        if seen is None or (seen.due or 0) <= now or context.origin.retry_of:
            effects = self._starter.admit(context, candidate.event)
            effects.state[key] = Mark(run_id=context.run_id, due=now + (self._settings.dedupe or 0))
        elif context.origin.row:
            # `run` owes each row a result.
            message = f"An event with this ID has already started run {seen.run_id}."
            effects = self._starter.turn_away(context, RunBlocked("duplicate", message))
        else:
            writes = Writes()
            writes.counts["duplicates"] += 1
            return writes
        return _received(self.serializer.serialize(effects, source, encode(candidate.event)))

    async def _on_retry(self, letter: DeadLetter, store: StateStore) -> Writes:
        run_id, key = retry_id(letter.run_id), f"{RETRIED}{letter.run_id}"
        origin = letter.origin.model_copy(update={"retry_of": letter.run_id, "row": None})
        if deliveries := letter.deliveries():
            writes = self._restart(run_id, origin, deliveries)
        else:
            writes = await self._read_again(run_id, origin, letter)
        if key in store:
            return Writes()
        writes.state[key] = encode(Mark(run_id=run_id))
        return writes

    def _restart(self, run_id: str, origin: Origin, deliveries: list[Delivery]) -> Writes:
        flow, fresh = self.engine.flow, self._starter.new_context(run_id, origin)
        stranded = any(
            self.engine.router.variables.stranding(d.context, d.node) for d in deliveries
        )
        effects = Effects(instead=lambda error: self._starter.turn_away(fresh, error))
        for delivery in deliveries:
            old = delivery.context
            context = old.replace(
                run_id=run_id,
                origin=origin,
                key_seed=old.key_seed or old.run_id,
                # A stranded token keeps its version, so that its node says what is wrong.
                flow_version=old.flow_version if stranded else flow.version,
                started_at=fresh.started_at,
                usage=Usage(),
                visit=old.visit and old.visit.model_copy(update={"failures": 0}),
            )
            effects.outputs.append(send_context(flow.name, delivery.node, context))
        return _received(self.serializer.serialize(effects))

    async def _read_again(self, run_id: str, origin: Origin, letter: DeadLetter) -> Writes:
        source = letter.source
        value = letter.original.open() if letter.original else await self._fetch(source)
        if source and letter.error.code == "unreadable_record" and letter.error.node != START:
            try:
                message = NODE_MESSAGE.validate_json(unpack(value or b""))
            except ValueError:
                pass  # it may be an event that was sent to the wrong topic
            else:
                # A newer release wrote it. Its own run is still open, and now goes on.
                key = message.run_id if isinstance(message, RunContext) else message.to.run_id
                send = Send(self.topics.flow, letter.error.node, key, message)
                return self.serializer.serialize(Effects([send]))
        return await self._begin(run_id, origin, value, source)

    async def _fetch(self, source: Position | None) -> bytes | None:
        if source is None:
            return None
        partition = TopicPartition(source.topic, source.partition)
        if partition not in await self._cluster.partitions(source.topic):
            return None
        if source.offset not in (await self._cluster.spans([partition]))[partition]:
            return None
        found = await read_all(self._cluster, {partition: range(source.offset, source.offset + 1)})
        return _as_sent(found[0])[0] if found else None


def retry_id(failed_run_id: str) -> str:
    return stable_id("retry", failed_run_id)


def _as_sent(record: ConsumerRecord) -> tuple[bytes | None, RunError | None]:
    """Undo what `run` and `send` do to a row that is large, or that they could not read."""
    headers = dict(record.headers)
    if problem := headers.get(PROBLEM_HEADER):
        code, _, message = problem.decode(errors="replace").partition(" ")
        return record.value, RunError(code[:40], message)
    try:
        return unpack(
            record.value
        ) if PACKED_HEADER in headers and record.value else record.value, None
    except ValueError as error:
        return record.value, RunError("undecodable", f"The packed event is damaged: {error}.")


def _received(writes: Writes) -> Writes:
    writes.counts["received"] += 1
    return writes
