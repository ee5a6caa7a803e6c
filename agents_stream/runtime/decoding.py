"""Decodes the value and the key of an event's record: as JSON, or by a registry's schema."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

from agents_stream.core.errors import RunError, ServerError
from agents_stream.core.fields import object_of
from agents_stream.core.http import Http
from agents_stream.core.jsonio import MAX_EVENT_BYTES, Json, as_text, decode
from agents_stream.core.log import log
from agents_stream.flow.input import Input
from agents_stream.models.limiter import backoff
from agents_stream.runtime.base import Record
from agents_stream.runtime.events import HEADER_PREFIX, decode_event, replay_in
from agents_stream.serdes import framing
from agents_stream.serdes.framing import Frame, Part
from agents_stream.serdes.reader import RecordReader
from agents_stream.serdes.registry import RegistryClient
from agents_stream.steps.step import iso_time

RecordHeaders = Sequence[tuple[str, bytes]]

# A long or a UUID, which may start with a zero byte as a schema's ID does.
_BINARY_KEY_BYTES = (8, 16)
_LIKELY_IDS = range(1, 2**24)
_UNKNOWN_SECONDS = 10
_LATEST_TIMESTAMP_MS = 2**33 * 1000


class EventDecoder:
    """Each call waits out an outage of the registry."""

    def __init__(self, events: Input, http: Http) -> None:
        self.outage: str | None = None
        """Why the registry holds up decoding, if it does."""
        self._apicurio_id: str | None = None
        self._readers: dict[Part, RecordReader] = {}
        self._loading = asyncio.Lock()
        self._unknown: dict[int | UUID, RunError] = {}
        """What binary keys have been taken for lately, so that not each costs a request."""
        self._unknown_until = 0.0
        if settings := events.schema_registry:
            client, required = RegistryClient(settings, http), object_of(events.fields)["required"]
            # With a `path`, the fields are not the record's own.
            required = () if events.path else required
            subject = events.topic and f"{events.topic}-value"
            self._apicurio_id = settings.apicurio_id
            self._readers["value"] = RecordReader(client, "event", required, subject)
            self._readers["key"] = RecordReader(client, "key")

    async def value(self, value: bytes | None, headers: RecordHeaders) -> Json:
        """Raises RunError."""
        if value is None or len(value) > MAX_EVENT_BYTES:
            return decode_event(value)
        if frame := self._from_headers(value, "value", headers):
            return await self._read(frame, "value")
        unread = framing.why_unread("value", headers, self._apicurio_id) if headers else None
        if self._readers and framing.has_prefix(value) and not unread:
            return await self._read(framing.from_prefix(value, "The event"), "value")
        try:
            return decode_event(value)
        except RunError:
            if unread:
                raise RunError("undecodable", f"The event is not JSON, and {unread}") from None
            raise

    async def key(self, key: bytes | None, headers: RecordHeaders) -> str | None:
        """Return the key as `$metadata.key` shows it. Raises RunError."""
        if key is None or not self._readers:
            return text_of(key)
        if frame := self._from_headers(key, "key", headers):
            return _as_key(await self._read(frame, "key"))
        if unread := framing.why_unread("key", headers, self._apicurio_id):
            with suppress(ValueError):
                return _as_key(decode(key))
            raise RunError("undecodable", f"The key {unread}")
        if len(key) < 5 or key[0]:
            return text_of(key)
        frame = framing.from_prefix(key, "The key")
        may_be_binary = len(key) in _BINARY_KEY_BYTES or frame.schema_id not in _LIKELY_IDS
        try:
            return _as_key(await self._read(frame, "key"))
        except RunError:
            if may_be_binary:
                return text_of(key)
            raise

    def _from_headers(self, data: bytes, part: Part, headers: RecordHeaders) -> Frame | None:
        if not (self._apicurio_id and headers):
            return None
        return framing.from_headers(data, part, headers, self._apicurio_id)

    async def _read(self, frame: Frame, part: Part) -> Json:
        reader = self._readers[part]
        if not reader.knows(frame.schema_id):
            async with self._loading:
                await (self._load_for_key if part == "key" else self._load)(reader, frame.schema_id)
        return reader.read(frame)

    async def _load_for_key(self, reader: RecordReader, schema_id: int | UUID) -> None:
        if time.monotonic() > self._unknown_until:
            self._unknown, self._unknown_until = {}, time.monotonic() + _UNKNOWN_SECONDS
        if known := self._unknown.get(schema_id):
            raise RunError(known.code, known.message)
        try:
            await self._load(reader, schema_id)
        except RunError as error:
            self._unknown[schema_id] = error
            raise

    async def _load(self, reader: RecordReader, schema_id: int | UUID) -> None:
        failures = 0
        try:
            while not reader.knows(schema_id):
                try:
                    await reader.load(schema_id)
                except ServerError as error:
                    if not failures:
                        log.warning("schema registry paused", reason=error.message)
                    self.outage, failures = error.message, failures + 1
                    await asyncio.sleep(backoff(failures, longest=5))
        finally:
            self.outage = None


def record_fields(record: Record, *, is_own: bool) -> dict[str, Json]:
    """Return a record's `headers` and `timestamp`, as `$metadata` shows them."""
    original = (replay_in(record.headers) if is_own else None) or record
    milliseconds = min(max(original.timestamp, 0), _LATEST_TIMESTAMP_MS)
    return {
        "headers": {
            name: text_of(value)
            for name, value in record.headers
            if not (is_own and name.startswith(HEADER_PREFIX))
        },
        "timestamp": iso_time(datetime.fromtimestamp(milliseconds / 1000, UTC)),
    }


def schema_headers(headers: RecordHeaders) -> RecordHeaders:
    """Return the headers that decoding needs. A dead letter keeps them for its retry."""
    return [
        (name, value)
        for name, value in headers
        if value is not None
        and (name in framing.SCHEMA_HEADERS or name.startswith(framing.APICURIO_PREFIX))
    ]


def text_of(raw: bytes | None) -> str | None:
    """Return a key or a header's value as text: as it is if it is UTF-8, and else in Base64."""
    try:
        return None if raw is None else raw.decode()
    except UnicodeDecodeError:
        return b64encode(raw or b"").decode()


def _as_key(decoded: Json) -> str | None:
    return None if decoded is None else as_text(decoded)
