"""Reads upstream's records: plain events, with no envelope."""

import re
from base64 import b64encode

from aiokafka import ConsumerRecord

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import MAX_EVENT_BYTES, Json, decode
from agents_stream.runtime.records import ROW_HEADER
from agents_stream.steps.context import Origin, Row
from agents_stream.steps.spans import clean_tracestate, parse_traceparent

MAX_KEY_BYTES = 1024
_ROW = re.compile(rb"([0-9a-f]{32}):(\d{1,15}):(\d{1,15})")


def decode_event(value: bytes | None) -> Json:
    """Raises RunError."""
    if not value:
        what = "null, as in a tombstone" if value is None else "empty"
        raise RunError("undecodable", f"The event's value is {what}. Send a JSON object.")
    if len(value) > MAX_EVENT_BYTES:
        raise too_large(len(value), MAX_EVENT_BYTES)
    try:
        return decode(value.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise RunError("undecodable", _explain(value, error)) from None


def too_large(size: int, limit: int) -> RunError:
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


def origin_of(record: ConsumerRecord, *, own_topic: bool) -> Origin:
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
    if states and origin.traceparent:
        origin.tracestate = clean_tracestate(",".join(states))
    return origin


def _text(header: bytes | None) -> str:
    return (header or b"").decode("latin-1").strip(" \t")
