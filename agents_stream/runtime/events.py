"""Writes and reads the records that come from outside a flow: events and decisions.

An event is plain JSON with no envelope. What our own senders add travels in headers, which count
on `<flow>.input` alone.
"""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json

from agents_stream.core.data import Data
from agents_stream.core.errors import AgentsStreamError, RunError, SetupError
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import MAX_EVENT_BYTES, Json, decode
from agents_stream.core.wording import clip
from agents_stream.engine.packing import pack, unpack
from agents_stream.engine.records import Decision
from agents_stream.files.entries import FileRow
from agents_stream.runtime.base import ROW_HEADER, Outgoing, Record, Runtime
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Origin, Row
from agents_stream.steps.spans import clean_tracestate, parse_traceparent

HEADER_PREFIX = "agents-stream-"
RUN_HEADER = "agents-stream-run"
"""The run ID that a client has chosen, and waits for."""
BATCH_HEADER = "agents-stream-batch"
"""The ID that `send` has given its file."""
PROBLEM_HEADER = "agents-stream-problem"
"""The code and message to fail with, for what could not be made an event."""
PACKED_HEADER = "agents-stream-packed"
"""The value is compressed, since it would not fit otherwise."""
REPLAY_HEADER = "agents-stream-replay"
"""The record is a copy of an earlier event's. The header holds a ReplayMark."""
FIRST_PLACE_HEADER = "agents-stream-first-place"
"""Where and when a node's record was written before it was moved: `partition:offset:timestamp`."""

MAX_KEY_BYTES = 1024
MAX_HEADER_BYTES = 16 * 1024
MAX_DECISION_BYTES = 64 * 1024
RUN_ID = re.compile(r"[0-9a-f]{32}")
_ROW = re.compile(rb"([0-9a-f]{32}):(\d{1,15}):(\d{1,15})")
_FIRST_PLACE = re.compile(rb"(\d{1,9}):(\d{1,19}):(\d{1,19})")

Headers = list[tuple[str, bytes]]


class ReplayMark(Data):
    """Says what a replayed event is a copy of."""

    of: str
    """The run that the original started."""
    flow_version: str
    """The version to run it under."""
    timestamp: int
    """The original record's."""
    from_upstream: bool
    """The original is from `input.topic`."""


class EventEncoder:
    """Makes records for a flow's input topic. An invalid event becomes a record that fails."""

    def __init__(self, topic: str, partitions: int, limits: SizeLimits) -> None:
        self.limits = limits
        self._topic = topic
        self.partitions = partitions

    @classmethod
    async def open(cls, runtime: Runtime, flow: str) -> Self:
        """Raises SetupError if the topic doesn't exist."""
        topic, limits = Topics(flow).input, SizeLimits()
        partitions, max_bytes = await runtime.describe(topic)
        if not partitions:
            raise SetupError(
                f"There is no topic {topic}. Start a worker first, or load the flow with "
                "`load_flow`, which lets a client create its topics."
            )
        if max_bytes:
            limits.learn(topic, max_bytes)
        return cls(topic, partitions, limits)

    def encode_row(
        self, row: FileRow, batch: str | None, *, live: bool = False
    ) -> tuple[Outgoing, RunError | None]:
        """Return the row's record, and the error that its run will fail with, if that is known.

        A `live` row counts as an event of upstream's would, and has its batch only for a cancel.
        """
        headers = []
        if batch:
            mark = BATCH_HEADER, batch.encode()
            headers.append(mark if live else _row_header(batch, row.number, row.line))
        value, problem = self._fit(row.value, row.problem, headers, f"Line {row.line}: ")
        return Outgoing(self._topic, None, value, headers, row.number % self.partitions), problem

    def encode_event(
        self,
        event: object,
        chosen_id: str,
        key: str | None,
        headers: Mapping[str, str] | None,
        *,
        live: bool,
    ) -> tuple[Outgoing, RunError | None]:
        """Return the event's record, and the error that its run will fail with, if that is known.

        `chosen_id` is the run's ID or, if the event is not `live`, that of a batch of one row.
        Raises AgentsStreamError for a key or a header that the record can't have.
        """
        given = _user_headers(dict(headers or {}))
        if key is not None and not (isinstance(key, str) and len(key.encode()) <= MAX_KEY_BYTES):
            raise AgentsStreamError(
                f"An event's `key` must be text of up to {MAX_KEY_BYTES:,} bytes."
            )
        given.append((RUN_HEADER, chosen_id.encode()) if live else _row_header(chosen_id, 1, 1))
        problem = None
        try:
            decode(value := to_json(event, inf_nan_mode="constants"))
        except (ValueError, PydanticSerializationError) as error:
            cause = clip(str(error), 300)
            advice = "Give a dict of text, finite numbers, booleans, None, lists and dicts"
            value = b"null"
            problem = RunError("invalid_input", f"The event is not JSON ({cause}). {advice}.")
        value, problem = self._fit(value, problem, given, "")
        return Outgoing(self._topic, None if key is None else key.encode(), value, given), problem

    def _fit(
        self, value: bytes, problem: RunError | None, headers: Headers, place: str
    ) -> tuple[bytes, RunError | None]:
        """Compress or cut a value that is over the topic's limit, and say so in the headers."""
        theirs = sum(len(k) + len(v) for k, v in headers if not k.startswith(HEADER_PREFIX))
        limit = self.limits.of(self._topic) - theirs
        if limit < len(value) <= MAX_EVENT_BYTES and len(packed := pack(value)) <= limit:
            value = packed
            headers.append((PACKED_HEADER, b"1"))
        elif len(value) > limit:
            error = _too_large(
                len(value), MAX_EVENT_BYTES if len(value) > MAX_EVENT_BYTES else limit
            )
            problem = problem or RunError(error.code, place + error.message)
            value = value[: limit // 100]
        if problem:
            said = f"{problem.code} {clip(problem.message, 500)}"
            headers.append((PROBLEM_HEADER, said.encode(errors="replace")))
        return value, problem


def first_place(record: Record) -> tuple[int, int, int]:
    """Return the partition, offset and timestamp that a node's record had before any `grow`."""
    for name, value in record.headers:
        if name == FIRST_PLACE_HEADER and (found := _FIRST_PLACE.fullmatch(value or b"")):
            return int(found[1]), int(found[2]), int(found[3])
    return record.partition, record.offset, record.timestamp


def record_run_id(flow: str, record: Record) -> str:
    return stable_id(flow, record.topic, record.partition, record.offset, record.timestamp)


def row_run_id(flow: str, batch: str, number: int) -> str:
    return stable_id(flow, batch, number)


def chosen_run_id(record: Record) -> str | None:
    """Return the run ID that a client gave the event, if any."""
    given = next((value for name, value in record.headers if name == RUN_HEADER), None)
    return text if given and RUN_ID.fullmatch(text := _text(given)) else None


def replay_in(headers: Sequence[tuple[str, bytes]]) -> ReplayMark | None:
    for name, value in headers:
        if name == REPLAY_HEADER:
            with suppress(ValueError):
                return ReplayMark.model_validate_json(value or b"")
    return None


def run_id_of(topics: Topics, record: Record, origin: Origin) -> str:
    """Return the ID of the run that an event starts, or would start."""
    if origin.row:
        return row_run_id(topics.flow, origin.row.batch, origin.row.number)
    chosen = chosen_run_id(record) if record.topic == topics.input else None
    return chosen or record_run_id(topics.flow, record)


def unwrap_event(record: Record) -> tuple[bytes | None, RunError | None]:
    """Undo EventEncoder's work: return the event's bytes, and the error to fail with, if any."""
    headers = dict(record.headers)
    if problem := headers.get(PROBLEM_HEADER):
        code, _, message = problem.decode(errors="replace").partition(" ")
        return record.value, RunError(code[:40], message)
    if PACKED_HEADER not in headers or not record.value:
        return record.value, None
    try:
        return unpack(record.value), None
    except ValueError as error:
        return record.value, RunError("undecodable", f"The packed event is damaged: {error}.")


def decode_event(value: bytes | None) -> Json:
    """Parse a JSON event. Raises RunError."""
    if not value:
        what = "null, as in a tombstone" if value is None else "empty"
        raise RunError("undecodable", f"The event's value is {what}. Send a JSON object.")
    if len(value) > MAX_EVENT_BYTES:
        raise _too_large(len(value), MAX_EVENT_BYTES)
    try:
        return decode(value.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise RunError("undecodable", _explain(value, error)) from None


def origin_of(record: Record, *, own_topic: bool) -> Origin:
    """Read what the result will echo: the record's key, its trace context and its row."""
    origin = Origin()
    if record.key is not None and len(record.key) <= MAX_KEY_BYTES:
        try:
            origin.key = record.key.decode()
        except UnicodeDecodeError:
            origin.key_base64 = b64encode(record.key).decode()
    states = []
    for name, value in record.headers:
        if name.lower() == "traceparent" and parse_traceparent(text := _text(value)):
            origin.traceparent = text
        elif name.lower() == "tracestate":
            states.append(_text(value))
        elif own_topic and name == ROW_HEADER and (row := _ROW.fullmatch(value or b"")):
            origin.row = Row(batch=row[1].decode(), number=int(row[2]), line=int(row[3]))
        elif own_topic and name == BATCH_HEADER and RUN_ID.fullmatch(batch := _text(value)):
            origin.batch = batch
        elif own_topic and name == REPLAY_HEADER and (replay := replay_in(record.headers)):
            origin.replay_of = replay.of
    if states and origin.traceparent:
        origin.tracestate = clean_tracestate(",".join(states))
    return origin


def read_decision(record: Record) -> Decision:
    """Parse a record of the `decisions` topic. Raises ValueError with the reason to refuse it."""
    if len(record.value or b"") > MAX_DECISION_BYTES:
        raise ValueError(f"it is over {MAX_DECISION_BYTES:,} bytes.")
    try:
        decision = Decision.model_validate_json(record.value or b"")
    except ValidationError as error:
        first = error.errors()[0]
        cause = clip(" ".join([*map(str, first["loc"]), first["msg"]]), 300)
        raise ValueError(f'it must be JSON like {{"id": …, "outcome": …}} ({cause}).') from None
    decision.id = decision.id or (record.key or b"").decode(errors="replace")
    decision.decided_at = datetime.fromtimestamp(min(max(record.timestamp / 1000, 0), 2**33), UTC)
    return decision


def _user_headers(headers: Mapping[str, str]) -> Headers:
    for name, text in headers.items():
        if not (isinstance(name, str) and isinstance(text, str)) or name.startswith(HEADER_PREFIX):
            raise AgentsStreamError(
                f"The header {name!r} can't be sent. Its name and its value must be text, and "
                f"names that start with '{HEADER_PREFIX}' are reserved."
            )
    encoded = [(name, text.encode()) for name, text in headers.items()]
    if sum(len(name) + len(value) for name, value in encoded) > MAX_HEADER_BYTES:
        raise AgentsStreamError(
            f"An event's `headers` are over {MAX_HEADER_BYTES:,} bytes. Put the data in the event."
        )
    return encoded


def _row_header(batch: str, number: int, line: int) -> tuple[str, bytes]:
    return ROW_HEADER, f"{batch}:{number}:{line}".encode()


def _too_large(size: int, limit: int) -> RunError:
    return RunError(
        "too_large",
        f"The event is {size:,} bytes, and the limit is {limit:,}. Send a reference instead.",
    )


def _explain(value: bytes, error: ValueError) -> str:
    if value[0] == 0:
        return "The event is not JSON, and looks like Avro. Set `input.schema_registry`."
    try:
        value.decode()
    except UnicodeDecodeError as invalid:
        return f"The event is not valid UTF-8, at byte {invalid.start}. Encode it as UTF-8."
    return f"The event is not valid JSON: {error}."


def _text(header: bytes | None) -> str:
    return (header or b"").decode("latin-1").strip(" \t")
