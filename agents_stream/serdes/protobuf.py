"""Reads Protobuf as JSON values, in the forms that Avro's have.

Protobuf's own JSON would make text of every 64-bit number, and leave out the fields not set.
"""

import math
import struct
from base64 import b64encode
from contextlib import suppress
from decimal import Decimal
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from agents_stream.core.jsonio import Json, as_text, decode, encode

ANY = "google.protobuf.Any"
DECIMAL = "confluent.type.Decimal"
WRAPPERS_FILE = "google/protobuf/wrappers.proto"
STRUCT_FILE = "google/protobuf/struct.proto"
AS_TEXT = {
    "google.protobuf.Timestamp": "a time with its zone, such as 2026-05-28T20:26:40Z",
    "google.protobuf.Duration": "a duration in seconds, such as 1.5s",
    "google.protobuf.FieldMask": "field names in camelCase, joined by commas",
}


def read_message(descriptor: Any, data: bytes) -> Json:
    message = GetMessageClass(descriptor).FromString(data)
    if not message.IsInitialized():
        raise ValueError(f"it lacks the required field {message.FindInitializationErrors()[0]}")
    return decode(encode(_message(message)))  # for the limit on nesting


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def packed_type(owner: Any, type_url: str) -> Any:
    """Return the descriptor of what an `Any` holds. Raises KeyError if the schema lacks it."""
    return owner.DESCRIPTOR.file.pool.FindMessageTypeByName(type_url.rpartition("/")[2])


def _message(message: Any) -> Json:
    kind = message.DESCRIPTOR
    if kind.file.name == WRAPPERS_FILE:
        return _item(kind.fields[0], message.value)
    if kind.file.name == STRUCT_FILE:
        return _json(message)
    if kind.full_name == ANY:
        return _any(message)
    if kind.full_name == DECIMAL:
        digits = int.from_bytes(message.value, "big", signed=True)
        return str(Decimal(f"{digits}E{-message.scale}"))
    if kind.full_name in AS_TEXT:
        with suppress(ValueError, json_format.Error):  # one out of range stays as it is stored
            return json_format.MessageToDict(message)
    fields = {field.name: _field(message, field) for field in kind.fields}
    if kind.extension_ranges:
        extensions = [pair for pair in message.ListFields() if pair[0].is_extension]
        fields |= {field.full_name: _value(field, value) for field, value in extensions}
    return fields


def _field(message: Any, field: Any) -> Json:
    is_unset = field.has_presence and not message.HasField(field.name)
    if is_unset and (field.containing_oneof or not field.has_default_value):
        return None
    return _value(field, getattr(message, field.name))


def _value(field: Any, value: Any) -> Json:
    if is_map(field):
        # Sorted, so that equal keys of records are equal as text.
        item = field.message_type.fields_by_name["value"]
        return {as_text(key): _item(item, value[key]) for key in sorted(value)}
    return [_item(field, each) for each in value] if field.is_repeated else _item(field, value)


def _item(field: Any, value: Any) -> Json:
    if field.message_type:
        return _message(value)
    if field.enum_type:
        named = field.enum_type.values_by_number.get(value)
        return None if field.enum_type.file.name == STRUCT_FILE else named.name if named else value
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if field.type == field.TYPE_FLOAT:
        return _shortest(value)
    return b64encode(value).decode() if isinstance(value, bytes) else value


def _shortest(value: float) -> float:
    """Return a 32-bit float as it was written: 0.1, and not 0.10000000149."""
    for digits in range(6, 9):
        with suppress(OverflowError):
            if struct.pack("<f", short := float(f"{value:.{digits}g}")) == struct.pack("<f", value):
                return short
    return float(f"{value:.9g}")


def _json(message: Any) -> Json:
    """Convert a `Struct`, a `ListValue` or a `Value`."""
    fields = message.DESCRIPTOR.fields_by_name
    name = message.WhichOneof("kind") if len(fields) > 1 else next(iter(fields))
    value = _value(fields[name], getattr(message, name)) if name else None
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value or 0) if is_whole else value


def _any(message: Any) -> Json:
    try:
        value = _message(
            GetMessageClass(packed_type(message, message.type_url)).FromString(message.value)
        )
    except (KeyError, DecodeError):
        return {"@type": message.type_url, "@bytes": b64encode(message.value).decode()}
    return {"@type": message.type_url, **(value if isinstance(value, dict) else {"value": value})}
