"""Compresses large records, and carries arbitrary bytes inside JSON."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import cramjam

from agents_stream.core.data import Data, Stored
from agents_stream.core.jsonio import encode

PACK_OVER_BYTES = 16 * 1024
MAX_UNPACKED_BYTES = 32 * 1024 * 1024
_PACKED_START = b'{"v":1,"kind":"packed"'


class Blob(Data):
    """Bytes inside a JSON record."""

    encoding: Literal["utf-8", "base64", "zstd+base64"]
    size: int
    """In bytes, when decoded."""
    data: str

    @classmethod
    def of(cls, raw: bytes) -> "Blob":
        if len(raw) > PACK_OVER_BYTES:
            squeezed = b64encode(bytes(cramjam.zstd.compress(raw, level=3))).decode()
            return cls(encoding="zstd+base64", size=len(raw), data=squeezed)
        try:
            return cls(encoding="utf-8", size=len(raw), data=raw.decode())
        except UnicodeDecodeError:
            return cls(encoding="base64", size=len(raw), data=b64encode(raw).decode())

    def open(self) -> bytes:
        """Return the bytes. Raises ValueError if they are damaged."""
        if self.encoding == "utf-8":
            return self.data.encode()
        if self.encoding == "base64":
            return b64decode(self.data)
        if not 0 <= self.size <= MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to {self.size:,} bytes, over {MAX_UNPACKED_BYTES:,}")
        raw = bytearray(self.size)
        try:
            cramjam.zstd.decompress_into(b64decode(self.data), raw)
        except cramjam.DecompressionError as error:
            raise ValueError(f"it can't be unpacked: {error}") from None
        return bytes(raw)


class Packed(Data):
    """Stands for a larger record, on a node or state topic."""

    v: Literal[1] = 1
    kind: Literal["packed"] = "packed"
    record: Blob


def pack(raw: bytes) -> bytes:
    """Return the record or its packed form, whichever is smaller."""
    if is_packed(raw):  # bytes that only look packed must not be unpacked by their reader
        return encode(Packed(record=Blob.of(raw)))
    if not PACK_OVER_BYTES < len(raw) <= MAX_UNPACKED_BYTES:
        return raw
    return min(raw, encode(Packed(record=Blob.of(raw))), key=len)


def is_packed(stored: bytes) -> bool:
    return stored.startswith(_PACKED_START)


def unpack(stored: bytes) -> bytes:
    return Packed.model_validate_json(stored).record.open() if is_packed(stored) else stored


def load(stored: bytes, kind: type[Stored]) -> Stored:
    """Parse a record, packed or not. Raises ValueError."""
    return kind.model_validate_json(unpack(stored))


def load_readable(values: Iterable[bytes | None], kind: type[Stored]) -> list[Stored]:
    """Parse the records that are of this kind, and skip any other."""
    records = []
    for value in values:
        with suppress(ValueError):
            records.append(load(value or b"", kind))
    return records
