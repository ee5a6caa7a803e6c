"""Handles the `start` node's records: events, and its own topic's candidates, calls and retries."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from agents_stream.core.errors import RunError
from agents_stream.core.http import Http
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.conversations.messages import OWNER_MESSAGE
from agents_stream.engine.engine import Engine
from agents_stream.engine.input import Event
from agents_stream.engine.messages import (
    NODE_MESSAGE,
    START_MESSAGE,
    Candidate,
    ChildStart,
    RetryRequest,
    Send,
    send_context,
)
from agents_stream.engine.packing import unpack
from agents_stream.engine.records import DeadLetter
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.runtime.base import Record, Runtime
from agents_stream.runtime.decoding import (
    EventDecoder,
    RecordHeaders,
    record_fields,
    schema_headers,
)
from agents_stream.runtime.events import (
    REPLAY_HEADER,
    chosen_run_id,
    first_place,
    origin_of,
    replay_in,
    run_id_of,
    unwrap_event,
)
from agents_stream.runtime.handlers import Handler, Job, position_of
from agents_stream.runtime.serializer import SizeLimits, Writes, is_live
from agents_stream.runtime.state_store import StateStore
from agents_stream.steps.context import RunContext


class StartHandler(Handler):
    def __init__(self, engine: Engine, limits: SizeLimits, runtime: Runtime) -> None:
        super().__init__(engine, START, limits)
        self._runtime = runtime
        self._own_topic = self.topics.node(START)

    @property
    def _decoder(self) -> EventDecoder:
        resources = self.engine.resources
        return resources.get(EventDecoder) or resources.add(
            EventDecoder(self.engine.flow.settings.input, resources[Http])
        )

    @property
    def outage(self) -> str | None:
        return self._decoder.outage or self.engine.versions.outage

    @property
    def tenant_capacity(self) -> int:
        return 64  # a look-ahead needs only the CPU, and this many fill an encoder's batch

    def keeps_order(self, topic: str) -> bool:
        return self.engine.flow.settings.conversation is not None and topic != self._own_topic

    async def is_urgent(self, record: Record) -> bool:
        if record.topic == self._own_topic:
            return False
        origin = origin_of(record, own_topic=record.topic == self.topics.input)
        controls, after_cancel = self.engine.controls, self._after_cancel(record)
        if not controls.flows[self.topics.flow].may_cancel(after_cancel, origin.batch_id):
            return False
        event = replace(await self.read_event(record), after_cancel=after_cancel)
        found = await self.engine.identify(run_id_of(self.topics, record, origin), origin, event)
        return bool(found and controls.cancel_of(self.topics.flow, found[0]))

    def _after_cancel(self, record: Record) -> int:
        controls = self.engine.controls.flows[self.topics.flow]
        if not controls.last_cancel:
            return 0
        place = record.partition, record.offset, record.timestamp
        partition, offset, at = first_place(record) if record.topic == self._own_topic else place
        return controls.cancel_before(record.topic, partition, offset, at / 1000)

    async def _handle(self, record: Record, job: Job) -> Writes:
        if record.topic != self._own_topic:
            with self.engine.current:  # its decoder may wait for a registry
                return await self._on_event(record, job)
        try:
            message = START_MESSAGE.validate_json(unpack(record.value or b""))
        except ValueError as error:
            return self._unreadable(record, error)
        if isinstance(message, RunContext):
            return await self._in_turn(message, record, job, partial(self._on_turn, message, job))
        if not (isinstance(message, Candidate) and message.context.origin.row):
            await job.check_may_handle(live=isinstance(message, Candidate))
        if isinstance(message, ChildStart):
            return self.serializer.serialize(await self.engine.on_child(message))
        if isinstance(message, Candidate):
            effects = await self.engine.on_candidate(message, job.store)
            return self.serializer.serialize(effects, position_of(record), encode(message.event))
        await self.engine.versions.load(message.letter.run_id, lambda: [message.flow_version])
        with self.engine.current:
            return await self._on_retry(message, job.store, self._after_cancel(record))

    async def _on_turn(self, context: RunContext, job: Job) -> Writes:
        if not context.origin.row:
            await job.check_may_handle(live=is_live(context))
        return self.serializer.serialize(await self.engine.on_turn(context, job.forced_error))

    async def read_event(self, record: Record) -> Event:
        """Decode an event's record, and start no run."""
        is_own = record.topic == self.topics.input
        return await self._read(record, *(unwrap_event(record) if is_own else (record.value, None)))

    async def _on_event(self, record: Record, job: Job) -> Writes:
        own_topic = record.topic == self.topics.input
        origin = origin_of(record, own_topic=own_topic)
        chosen = chosen_run_id(record) if own_topic else None
        run_id = run_id_of(self.topics, record, origin)
        if not origin.row:
            await job.check_may_handle(live=not origin.replay_of)
        value, sent_problem = unwrap_event(record) if own_topic else (record.value, None)
        event = await self._read(record, value, sent_problem or job.forced_error)
        if origin.replay_of and (replay := replay_in(record.headers)):
            event = replace(event, flow_version=replay.flow_version)
        if after_cancel := self._after_cancel(record):
            event = replace(event, after_cancel=after_cancel)
        effects = await self.engine.on_event(run_id, origin, event, awaited=bool(chosen))
        if sent_problem and (chosen or sent_problem.code == "too_large"):
            return self.serializer.serialize(effects)  # the record lacks the event, so no retry
        headers = _kept_headers(record)
        return self.serializer.serialize(effects, position_of(record), value, headers)

    async def _on_retry(
        self, request: RetryRequest, store: StateStore, after_cancel: int
    ) -> Writes:
        letter = request.letter
        if letter.restart:
            effects = await self.engine.on_retry(request, None, store, after_cancel)
            return self.serializer.serialize(effects)
        value = letter.original.open() if letter.original else None
        headers: RecordHeaders = [(name, kept.open()) for name, kept in letter.headers.items()]
        # The flow may have been mended to read more of the record than the letter has kept.
        lacking = self.engine.versions.upstream_fields - {"envelope", *(letter.upstream or ())}
        source, record = letter.source, None
        if source and (value is None or (lacking and self._holds_events(source.topic))):
            record = await self._runtime.read_at(source)
        if record:
            value, headers = unwrap_event(record)[0], _kept_headers(record)
        original: Event | Send | None = self._as_message(letter, value)
        if original is None and record:
            original = replace(await self._read(record, value), at=None)
        elif original is None:
            upstream = {"key": letter.origin.key or letter.origin.key_base64}
            original = replace(
                await self._decode(source.topic if source else self._own_topic, value, headers),
                upstream=upstream | (letter.upstream or {}),
                conversation_key=letter.queued_under,
            )
        effects = await self.engine.on_retry(request, original, store, after_cancel)
        return self.serializer.serialize(effects, source, value, headers)

    async def _read(
        self, record: Record, value: bytes | None, problem: RunError | None = None
    ) -> Event:
        """Decode a record's value, and what else of it the flow uses."""
        flow, upstream = self.engine.flow, {}
        if flow.keeps_record_fields or self.engine.versions.upstream_fields:
            try:
                upstream = await self._describe(record)
            except RunError as error:
                problem = problem or error
        if problem:
            return Event(problem=problem, upstream=upstream)
        event = await self._decode(record.topic, value, record.headers)
        if not (upstream or flow.settings.conversation):
            return event
        at = record.timestamp / 1000 if record.timestamp > 0 else None
        return replace(event, upstream=upstream, at=at)

    async def _decode(self, topic: str, value: bytes | None, headers: RecordHeaders) -> Event:
        from_upstream = topic != self.topics.input and self._holds_events(topic)
        if topic == self.topics.input and headers and (replay := replay_in(headers)):
            from_upstream = replay.from_upstream
        try:
            return Event(await self._decoder.value(value, headers), from_upstream=from_upstream)
        except RunError as error:
            return Event(problem=error, from_upstream=from_upstream, is_tombstone=value is None)

    async def _describe(self, record: Record) -> dict[str, Json]:
        described = record_fields(record, is_own=record.topic == self.topics.input)
        if "key" in self.engine.versions.upstream_fields:  # it may need the registry
            described["key"] = await self._decoder.key(record.key, record.headers)
        elif self.engine.flow.keeps_record_fields:
            with suppress(RunError):
                described["key"] = await self._decoder.key(record.key, record.headers)
        return described

    def _holds_events(self, topic: str) -> bool:
        return not topic.startswith(self.topics.node(""))

    def _as_message(self, letter: DeadLetter, value: bytes | None) -> Send | None:
        """Parse a record that an older release could not read on a node's topic, if this can."""
        flow, node = self.topics.flow, letter.error.node
        if not letter.source or letter.error.code != "unreadable_record" or node == START:
            return None
        try:
            if node == CONVERSATIONS:
                return OWNER_MESSAGE.validate_json(unpack(value or b"")).send(flow)
            message = NODE_MESSAGE.validate_json(unpack(value or b""))
        except ValueError:
            return None  # it may be an event that was sent to the wrong topic
        if isinstance(message, RunContext):
            return send_context(flow, node, message)
        return Send(flow, node, message.to.run_id, message)


def _kept_headers(record: Record) -> RecordHeaders:
    """Return the headers that a dead letter needs for its retry."""
    replay = [(name, value) for name, value in record.headers if name == REPLAY_HEADER and value]
    return [*schema_headers(record.headers), *replay]
