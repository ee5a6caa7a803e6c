"""Checks that a JSON value fits a field of a schema as it is. Avro and Protobuf share these."""

import struct
from base64 import b64decode
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import TypeAlias

from agents_stream.core.jsonio import Json, kind_of
from agents_stream.core.wording import clip, suggest

FieldPath: TypeAlias = tuple[str | int, ...]
_MAX_DIGITS = 1000


class Misfit(Exception):
    """A value doesn't fit its schema. The message names the field and the cause."""

    def __init__(self, path: FieldPath, cause: str) -> None:
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
        super().__init__(f"`value{keys}` {cause.rstrip('.')}")
        self.path = path


class WrongType(Misfit):
    def __init__(self, path: FieldPath, value: Json, wanted: str) -> None:
        super().__init__(path, f"is {kind_of(value)}, and must be {wanted}")
        self.wanted = wanted


def of_type(value: Json, kind: type, path: FieldPath) -> Json:
    if not isinstance(value, kind):
        raise WrongType(path, value, kind_of(kind()))
    return value


def check_fields(value: Json, known: Collection[str], owner: str, path: FieldPath) -> None:
    for name in of_type(value, dict, path):
        if name not in known:
            raise Misfit((*path, name), f"is not a field of {owner}. {suggest(name, known)}")


def symbol(value: Json, symbols: Iterable[str], path: FieldPath) -> str:
    if of_type(value, str, path) not in (symbols := list(symbols)):
        raise Misfit(
            path, f"is '{clip(value, 80)}', which its enum lacks. {suggest(value, symbols)}"
        )
    return str(value)


def integer(value: Json, bits: int, path: FieldPath, *, signed: bool = True) -> int:
    if not _is_number(value):
        raise WrongType(path, value, "a whole number")
    if isinstance(value, float) and not value.is_integer():
        raise Misfit(path, "has a fraction, and must be a whole number")
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    if not low <= value <= high:
        raise Misfit(path, f"is out of range: it must be from {low:,} to {high:,}")
    return int(value)


def floating(value: Json, bits: int, path: FieldPath) -> float:
    """A fraction is rounded to the nearest float, but a whole number must stay as it is."""
    if not _is_number(value):
        raise WrongType(path, value, "a number")
    with suppress(OverflowError):
        code = "<f" if bits == 32 else "<d"
        (stored,) = struct.unpack(code, struct.pack(code, float(value)))
        if isinstance(value, float) or stored == value:
            return float(value)
    raise Misfit(path, f"is too large for a {bits}-bit float to hold it exactly")


def binary(value: Json, path: FieldPath) -> bytes:
    if not isinstance(value, str):
        raise WrongType(path, value, "bytes, as text in Base64")
    try:
        return b64decode(value, validate=True)
    except ValueError:
        raise Misfit(path, "is not Base64, which is how bytes are given") from None


def decimal(value: Json, path: FieldPath) -> tuple[int, int]:
    """Return a decimal's digits as a whole number, and how many of them follow its point."""
    if not (_is_number(value) or isinstance(value, str)):
        raise WrongType(path, value, "a decimal, as a number or as text")
    with suppress(InvalidOperation):
        sign, digits, exponent = Decimal(str(value)).as_tuple()
        if isinstance(exponent, int) and len(digits) + abs(exponent) <= _MAX_DIGITS:
            return int(Decimal((sign, digits, max(exponent, 0)))), max(-exponent, 0)
    raise Misfit(path, 'is not a decimal, such as "12.50"')


def twos_complement(number: int, size: int | None = None) -> bytes:
    """Raises OverflowError if it doesn't fit `size` bytes."""
    shortest = max(number, ~number).bit_length() // 8 + 1
    return number.to_bytes(size or shortest, "big", signed=True)


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
