"""Finds a flow's unfinished runs: unread, queued, under way or waiting."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from agents_stream.core.errors import RunError
from agents_stream.core.http import Http
from agents_stream.core.jsonio import decode
from agents_stream.engine.conversations.messages import Arrival
from agents_stream.engine.conversations.state import QUEUE
from agents_stream.engine.identity import BATCH, RUN, RunIdentity, identify, identity_of, labels_of
from agents_stream.engine.input import Event
from agents_stream.engine.messages import Candidate, RetryRequest
from agents_stream.engine.packing import is_packed, load, unpack
from agents_stream.engine.start import retry_id
from agents_stream.engine.wait_state import PARKED, Parked
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Record, Runtime
from agents_stream.runtime.decoding import EventDecoder, record_fields
from agents_stream.runtime.events import origin_of, run_id_of, unwrap_event
from agents_stream.runtime.tenant_queues import QUEUED
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Origin, RunContext


async def unfinished_runs(
    runtime: Runtime, flow: Outline, label: str
) -> AsyncGenerator[RunIdentity, None]:
    """Yield each run that has this label, once. An event that has begun no run counts as one."""
    seen: set[str] = set()
    async with aclosing(_Search(flow, label).identities(runtime)) as found:
        async for run in found:
            if run and run.flow == flow.name and label in run.labels and run.run_id not in seen:
                seen.add(run.run_id)
                yield run


class _Search:
    def __init__(self, flow: Outline, label: str) -> None:
        self._flow = flow
        self._topics = Topics(flow.name)
        self._label = label
        # A record that lacks the run's or the batch's ID needn't be parsed.
        self._id = label.partition(":")[2].encode() if label.startswith((RUN, BATCH)) else b""

    async def identities(self, runtime: Runtime) -> AsyncGenerator[RunIdentity | None, None]:
        """In the order in which runs travel, so that few that move meanwhile are missed."""
        async with aclosing(Http()) as http, aclosing(runtime.unfinished(self._flow)) as records:
            decoder = EventDecoder(self._flow.events, http)
            async for record in records:
                if record.topic.startswith(self._topics.node("")):
                    yield self._of_message(record.value or b"")
                elif record.topic != self._topics.decisions:
                    yield await self._of_event(record, decoder)
        for part in (f"/{QUEUE}", QUEUED, PARKED):
            async with aclosing(runtime.stored(self._flow.name, part)) as values:
                async for value in values:
                    yield self._of_message(value)

    def _of_message(self, value: bytes) -> RunIdentity | None:
        flow = self._flow.name
        with suppress(ValueError, AttributeError):  # a record that is not ours
            value = unpack(value) if is_packed(value) else value
            if self._id not in value and b'"kind":"retry"' not in value:
                return None
            match decode(value).get("kind"):
                case "token":
                    return identity_of(flow, load(value, RunContext))
                case "parked":
                    return identity_of(flow, load(value, Parked).context)
                case "candidate":
                    return identity_of(flow, load(value, Candidate).context)
                case "arrival":
                    arrival = load(value, Arrival)
                    return identity_of(flow, arrival.context, arrival.key)
                case "retry":
                    letter = load(value, RetryRequest).letter
                    origin, key = letter.origin.replace(row=None, batch=None), letter.key
                    labels = labels_of(flow, retry_id(letter.run_id), origin, letter.event_id, key)
                    return RunIdentity(flow=flow, labels=labels)
        return None

    async def _of_event(self, record: Record, decoder: EventDecoder) -> RunIdentity | None:
        origin = origin_of(record, own_topic=record.topic == self._topics.input)
        run_id = run_id_of(self._topics, record, origin)
        if self._id and self._label not in labels_of(self._flow.name, run_id, origin, None):
            return None
        return await identify_record(self._flow, record, decoder, run_id, origin)


async def identify_record(
    flow: Outline, record: Record, decoder: EventDecoder, run_id: str, origin: Origin
) -> RunIdentity | None:
    """Return the identity that `start` gives an event's record, or None if it skips that."""
    is_own = record.topic.startswith((Topics(flow.name).input, Topics(flow.name).node("")))
    value, problem = unwrap_event(record) if is_own else (record.value, None)
    fields, decoded = record_fields(record, is_own=is_own), None
    try:
        fields["key"] = await decoder.key(record.key, record.headers)
        decoded = await decoder.value(value, record.headers)
    except RunError as error:
        problem = problem or error
    event = Event(decoded, problem, fields, from_upstream=not is_own, is_tombstone=not value)
    found = await identify(flow.name, flow.events, flow.key_source, run_id, origin, event)
    return found[0] if found else None
