"""Decodes the value and the key of an event's record: as JSON, or by a registry's schema."""

from base64 import b64encode
from collections.abc import Sequence

from agents_stream.core.http import Http
from agents_stream.core.jsonio import MAX_EVENT_BYTES, Json
from agents_stream.flow.input import Input
from agents_stream.runtime.events import decode_event
from agents_stream.runtime.schema_registry import Registry

RecordHeaders = Sequence[tuple[str, bytes]]


class EventDecoder:
    def __init__(self, events: Input, http: Http) -> None:
        self._registry = events.schema_registry and Registry(events, http)

    @property
    def outage(self) -> str | None:
        """Why the registry holds up decoding, if it does."""
        return self._registry.outage if self._registry else None

    async def value(self, value: bytes | None, headers: RecordHeaders) -> Json:
        """Raises RunError."""
        if self._registry and value and value[0] == 0 and len(value) <= MAX_EVENT_BYTES:
            return await self._registry.decode(value)
        return decode_event(value)

    async def key(self, key: bytes | None, headers: RecordHeaders) -> str | None:
        """Return the key as `$metadata.key` shows it. Raises RunError."""
        return text_of(key)


def schema_headers(headers: RecordHeaders) -> RecordHeaders:
    """Return the headers that decoding needs. A dead letter keeps them for its retry."""
    return []


def text_of(raw: bytes | None) -> str | None:
    """Return a key or a header's value as text: as it is if it is UTF-8, and else in Base64."""
    try:
        return None if raw is None else raw.decode()
    except UnicodeDecodeError:
        return b64encode(raw or b"").decode()
