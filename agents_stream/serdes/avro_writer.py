"""Writes JSON values as Avro. It takes them in the forms that avro.py gives."""

import io
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from uuid import UUID

import fastavro

from agents_stream.core.jsonio import Json
from agents_stream.serdes import fitting
from agents_stream.serdes.avro import AvroSchema, logical_type
from agents_stream.serdes.fitting import FieldPath, Misfit, WrongType, of_type

_BITS = {"int": 32, "long": 64, "float": 32, "double": 64}
_DIGITS = {"millis": 3, "micros": 6, "nanos": 9}
_EPOCH = datetime(1970, 1, 1)
_FRACTION = re.compile(r"[.,](\d+)")
_EXAMPLES = {
    "date": "a date, such as 2026-05-28",
    "time": "a time of day, such as 20:26:40",
    "timestamp": "a time with its zone, such as 2026-05-28T20:26:40Z",
    "local-timestamp": "a time with no zone, such as 2026-05-28T20:26:40",
}


class AvroWriter:
    """fastavro alone would drop unknown fields, and guess at unions and time zones."""

    def __init__(self, schema: AvroSchema) -> None:
        self._schema = schema

    def write(self, value: Json) -> bytes:
        """Raises Misfit."""
        datum = self._datum(value, self._schema.parsed, ())
        fastavro.schemaless_writer(data := io.BytesIO(), self._schema.parsed, datum)
        return data.getvalue()

    def _datum(self, value: Json, kind: Json, path: FieldPath) -> Any:
        if isinstance(kind, list):
            return self._branch(value, kind, path)
        match (kind := self._resolved(kind))["type"]:
            case "record" | "error":
                return self._record(value, kind, path)
            case "array":
                items = enumerate(of_type(value, list, path))
                return [self._datum(item, kind["items"], (*path, at)) for at, item in items]
            case "map":
                pairs = of_type(value, dict, path).items()
                return {key: self._datum(item, kind["values"], (*path, key)) for key, item in pairs}
            case _:
                return _scalar(value, kind, path)

    def _resolved(self, kind: Json) -> Json:
        return self._schema.named.get(kind, {"type": kind}) if isinstance(kind, str) else kind

    def _record(self, value: Json, kind: Json, path: FieldPath) -> dict[str, Any]:
        types = {field["name"]: field["type"] for field in kind["fields"]}
        fitting.check_fields(value, types, kind["name"], path)
        given = value | self._schema.defaults(kind["name"], types.keys() - value.keys())
        if missing := [name for name in types if name not in given]:
            raise Misfit((*path, missing[0]), "is missing, and has no default")
        return {name: self._datum(given[name], types[name], (*path, name)) for name in types}

    def _branch(self, value: Json, union: list[Json], path: FieldPath) -> tuple[str, Any]:
        """Choose the first branch that fits, but a `double` before a `float`, which rounds."""
        misfits = []
        for branch in sorted(union, key=lambda each: self._resolved(each)["type"] == "float"):
            kind = self._resolved(branch)
            name = kind["name"] if kind["type"] in ("record", "error", "enum", "fixed") else None
            try:
                return name or kind["type"], self._datum(value, branch, path)
            except Misfit as misfit:
                misfits.append(misfit)
        wanted = [m.wanted for m in misfits if isinstance(m, WrongType) and m.path == path]
        if len(wanted) == len(misfits):
            raise WrongType(path, value, " or ".join(dict.fromkeys(wanted)))
        # The branch that got furthest is most likely the one that was meant.
        raise max(misfits, key=lambda each: (len(each.path), not isinstance(each, WrongType)))


def _scalar(value: Json, kind: Json, path: FieldPath) -> Any:
    logical = logical_type(kind)
    match name := kind["type"]:
        case "null" if value is not None:
            raise WrongType(path, value, "null")
        case "boolean":
            return of_type(value, bool, path)
        case "int" | "long":
            if isinstance(value, str) and _time_kind(logical) in _EXAMPLES:
                value = _ticks(value, logical, path)
            return fitting.integer(value, _BITS[name], path)
        case "float" | "double":
            return fitting.floating(value, _BITS[name], path)
        case "enum":
            return fitting.symbol(value, kind["symbols"], path)
        case "string" if logical == "uuid":
            _check_uuid(of_type(value, str, path), path)
        case "string":
            return of_type(value, str, path)
        case "bytes" | "fixed" if logical == "decimal":
            return _decimal(value, kind, path)
        case "bytes" | "fixed":
            if len(data := fitting.binary(value, path)) != kind.get("size", len(data)):
                raise Misfit(path, f"has {len(data)} bytes, and must have {kind['size']}")
            return data
    return value


def _check_uuid(text: str, path: FieldPath) -> None:
    try:
        UUID(text)
    except ValueError:
        raise Misfit(path, "is not a UUID") from None


def _decimal(value: Json, kind: Json, path: FieldPath) -> bytes:
    digits, places = fitting.decimal(value, path)
    scale, precision = int(kind.get("scale", 0)), int(kind.get("precision", 0))
    unscaled, lost = divmod(digits * 10**scale, 10**places)
    if lost:
        raise Misfit(path, f"has more than {scale} decimal places. Round it")
    if precision and abs(unscaled) >= 10**precision:
        raise Misfit(path, f"has more than {precision - scale} digits before its point")
    try:
        return fitting.twos_complement(unscaled, kind.get("size"))
    except OverflowError:
        raise Misfit(path, f"is too large for {kind['size']} bytes") from None


def _time_kind(logical: str) -> str:
    kind, _, unit = logical.rpartition("-")
    return kind if unit in _DIGITS else logical if logical == "date" else ""


def _ticks(text: str, logical: str, path: FieldPath) -> int:
    """Convert an ISO date or time to its logical type's number."""
    kind, digits = _time_kind(logical), _DIGITS.get(logical.rpartition("-")[2], 0)
    # Taken apart, since Python's own parser cuts a fraction to microseconds.
    fraction = found[1].rstrip("0") if (found := _FRACTION.search(text)) else ""
    with suppress(ValueError):
        if kind == "date":
            return (date.fromisoformat(text) - _EPOCH.date()).days
        if kind == "time":
            moment = datetime.combine(_EPOCH, time.fromisoformat(text))
        else:
            moment = datetime.fromisoformat(text)
        if bool(moment.tzinfo) == (kind == "timestamp"):
            if len(fraction) > digits:
                raise Misfit(path, f"has more than {digits} decimal places in its seconds")
            since = moment - _EPOCH.replace(tzinfo=moment.tzinfo and UTC)
            seconds = since // timedelta(seconds=1)
            return int(seconds * 10**digits) + int(fraction.ljust(digits, "0"))
    raise Misfit(path, f"is not {_EXAMPLES[kind]}")
