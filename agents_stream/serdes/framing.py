"""How a record names its schema: before its data, as Confluent does, or in a header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias
from uuid import UUID

from agents_stream.core.errors import RunError

Part: TypeAlias = Literal["key", "value"]
Headers: TypeAlias = Sequence[tuple[str, bytes]]

SCHEMA_HEADERS = ("__key_schema_id", "__value_schema_id")
APICURIO_PREFIX = "apicurio."
# By the first byte: an ID follows, or a GUID.
_ID_BYTES = {0: 4, 1: 16}
_APICURIO_IDS = ("contentId", "globalId")
_MAX_VARINT_BYTES = 5


@dataclass(frozen=True, slots=True)
class Frame:
    """A key or a value, with what tells its schema."""

    schema_id: int | UUID
    data: bytes
    """With a prefix, a Protobuf message's indexes are at its start."""
    in_header: bool = False
    indexes: bytes = b""
    """What followed the ID in Confluent's header."""
    message_names: tuple[str, ...] | None = None
    """Apicurio's headers name a Protobuf message, and have no indexes."""


def has_prefix(data: bytes) -> bool:
    return bool(data) and data[0] in _ID_BYTES


def from_prefix(data: bytes, what: str) -> Frame:
    """Raises RunError if the data is too short to hold an ID."""
    if not has_prefix(data) or len(data) < (end := 1 + _ID_BYTES[data[0]]):
        raise RunError("undecodable", f"{what} has no whole schema ID. Check its producer.")
    raw = data[1:end]
    return Frame(UUID(bytes=raw) if data[0] else int.from_bytes(raw, "big"), data[end:])


def from_headers(data: bytes, part: Part, headers: Headers, apicurio_id: str) -> Frame | None:
    """Return None if no header names a schema for this part. Raises RunError."""
    named = {name: value for name, value in headers if value is not None}
    if (name := f"__{part}_schema_id") in named:
        found = from_prefix(named[name], f"The header {name}")
        return Frame(found.schema_id, data, True, found.data)
    ours = f"{APICURIO_PREFIX}{part}."
    if named.get(f"{ours}encoding") == b"JSON":
        return None
    if (name := ours + apicurio_id) in named:
        own = f"{APICURIO_PREFIX}protobuf.type{'.key' * (part == 'key')}"
        # The second names a Java class, whose name ends in its message's.
        names = [named[each] for each in (own, f"{ours}msgType") if each in named]
        short = tuple(re.split(r"[.$]", each.decode(errors="replace"))[-1] for each in names)
        return Frame(int.from_bytes(named[name], "big"), data, True, message_names=short)
    return None


def why_unread(part: Part, headers: Headers, apicurio_id: str | None) -> str | None:
    """Explain a header that names a schema and can't be used. Without a registry, none can."""
    names = {name for name, _ in headers}
    theirs = [kind for kind in _APICURIO_IDS if f"{APICURIO_PREFIX}{part}.{kind}" in names]
    if apicurio_id is None and (theirs or f"__{part}_schema_id" in names):
        return "names its schema in a header. Set `input.schema_registry`."
    if apicurio_id and theirs and apicurio_id not in theirs:
        mode = "on" if theirs == ["globalId"] else "off"
        return (
            f"names its schema by Apicurio's {theirs[0]}, and the registry is asked by "
            f"{apicurio_id}. Have the producer send that; or turn the registry's legacy ID mode "
            f"{mode}, and set `input.schema_registry.apicurio_id: {theirs[0]}`."
        )
    return None


def prefix(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big")


def split_indexes(data: bytes) -> tuple[list[int], bytes]:
    """Return the path to a Protobuf message in its file, and the rest. Raises ValueError."""
    count, at = _read_varint(data, 0)
    indexes = []
    for _ in range(count):
        index, at = _read_varint(data, at)
        indexes.append(index)
    return indexes or [0], data[at:]


def encode_indexes(indexes: Sequence[int]) -> bytes:
    """A file's first message is written as an empty path."""
    return b"\0" if list(indexes) == [0] else b"".join(map(_varint, [len(indexes), *indexes]))


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for position, byte in enumerate(data[at : at + _MAX_VARINT_BYTES]):
        number |= (byte & 0x7F) << 7 * position
        if number & 1:  # in zigzag encoding, that is a negative number
            break
        if byte < 0x80:
            return number >> 1, at + position + 1
    raise ValueError("no valid message indexes follow the schema ID")


def _varint(number: int) -> bytes:
    left, encoded = number << 1, bytearray()
    while left >= 0x80:
        encoded.append(left & 0x7F | 0x80)
        left >>= 7
    return bytes([*encoded, left])
