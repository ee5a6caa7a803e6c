"""Reads Avro as JSON values."""

import io
from base64 import b64encode
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, Self

import fastavro
from fastavro.read import LOGICAL_READERS
from pydantic_core import to_json

from agents_stream.core.jsonio import Json, decode
from agents_stream.serdes.registry import RegisteredSchema

# fastavro's table of logical types is global. Under other names, ours change nobody else's.
_OURS = "agents-stream:"
_DAY = {"time-millis": 86_400_000, "time-micros": 86_400_000_000}
_NESTING = ("type", "fields", "items", "values")
# A record's default can hold the record itself.
_MAX_DEFAULT_DEPTH = 8


class AvroSchema:
    def __init__(self, schema: Json, referenced: Iterable[Json]) -> None:
        """`referenced` has the schemas that it refers to, each after those that it uses."""
        self.named: dict[str, Any] = {}
        self._fields_of: dict[str, Json] = {}
        for inner in referenced:
            fastavro.parse_schema(_lenient(inner), self.named)
            self._note_records(inner, "")
        self.parsed = fastavro.parse_schema(_lenient(schema), self.named)
        self._note_records(schema, "")
        self._namespace = _namespace(_full_name(schema, "")) if isinstance(schema, dict) else ""
        fields = schema.get("fields", ()) if isinstance(schema, dict) else ()
        self.fields = {field["name"]: field for field in fields}

    @classmethod
    def of(cls, schema: RegisteredSchema) -> Self:
        return cls(decode(schema.text), map(decode, schema.referenced.values()))

    def read(self, data: bytes, *, whole: bool = False) -> Json:
        """With `whole`, bytes that are left over raise ValueError."""
        value = fastavro.schemaless_reader(stream := io.BytesIO(data), self.parsed)
        if whole and (left := len(data) - stream.tell()):
            raise ValueError(f"{left:,} of its {len(data):,} bytes are left over")
        return _as_json(value)

    def defaults(self, record: str, names: Collection[str]) -> dict[str, Json]:
        """Return the defaults of those of these fields that have one, by a record's full name."""
        return {
            field["name"]: _as_json(
                self._default(field["default"], field["type"], _namespace(record))
            )
            for field in self._fields_of[record]
            if field["name"] in names and "default" in field
        }

    def fill(self, older: dict[str, Json], names: Iterable[str]) -> dict[str, Json]:
        """Find these fields for a record of an older schema, by alias or else as defaults."""
        found = {}
        for field in (self.fields[name] for name in names if name in self.fields):
            if aliases := [alias for alias in field.get("aliases", ()) if alias in older]:
                found[field["name"]] = older[aliases[0]]
            elif "default" in field:
                default = self._default(field["default"], field["type"], self._namespace)
                found[field["name"]] = _as_json(default)
        return found

    def _note_records(self, kind: Json, namespace: str) -> None:
        """Keep each record type with its fields' defaults, which fastavro is not given."""
        if isinstance(kind, list):
            for each in kind:
                self._note_records(each, namespace)
        elif isinstance(kind, dict):
            if "fields" in kind:
                self._fields_of[name := _full_name(kind, namespace)] = kind["fields"]
                namespace = _namespace(name)
            self._note_records([kind.get(key) for key in _NESTING], namespace)

    def _default(self, value: Json, kind: Json, namespace: str, depth: int = 0) -> Any:
        """Return a field's default as the JSON value that a written one would be read as."""
        if value is None or depth > _MAX_DEFAULT_DEPTH:
            return value
        if isinstance(kind, list):
            kind = next((each for each in kind if each != "null"), "null")
        name = _full_name({"name": kind} if isinstance(kind, str) else kind, namespace)
        inner = partial(self._default, namespace=_namespace(name), depth=depth + 1)
        if name in self._fields_of and isinstance(value, dict):
            return {
                field["name"]: inner(value.get(field["name"], field.get("default")), field["type"])
                for field in self._fields_of[name]
                if field["name"] in value or "default" in field
            }
        if isinstance(kind, dict) and "items" in kind and isinstance(value, list):
            return [inner(item, kind["items"]) for item in value]
        if isinstance(kind, dict) and "values" in kind and isinstance(value, dict):
            return {key: inner(item, kind["values"]) for key, item in value.items()}
        kind = self.named.get(name, {"type": kind}) if isinstance(kind, str) else _lenient(kind)
        if kind["type"] in ("bytes", "fixed") and isinstance(value, str):
            value = value.encode("latin-1")
        reader = LOGICAL_READERS.get(f"{kind['type']}-{kind.get('logicalType')}")
        return reader(value, kind, None) if reader else value


def logical_type(parsed: Json) -> str:
    return str(parsed.get("logicalType", "")).removeprefix(_OURS)


def _full_name(kind: Json, namespace: str) -> str:
    name, namespace = str(kind.get("name", "")), kind.get("namespace", namespace)
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _namespace(full_name: str) -> str:
    return full_name.rpartition(".")[0]


def _lenient(schema: Json) -> Json:
    """Return a copy of the schema with our logical types, and without defaults.

    Registries hold defaults that don't fit their fields, and no record is read with its own.
    """
    if isinstance(schema, list):
        return list(map(_lenient, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: _lenient(value) if key in _NESTING else value
        for key, value in schema.items()
        if key != "default"
    }
    return kept | (
        {"logicalType": f"{_OURS}{kept['logicalType']}"} if "logicalType" in kept else {}
    )


def _logical(key: str, value: Any, schema: Json, _: Json) -> Any:
    """Convert a logical type's value. One out of its range, such as 2**63 - 1, stays as it is."""
    name = key.partition("-")[2]
    with suppress(ArithmeticError, ValueError, TypeError):
        if name == "decimal":  # fastavro would round to the declared precision
            digits = int.from_bytes(value, "big", signed=True)
            return Decimal(f"{digits}E{-int(schema.get('scale', 0))}")
        if name not in _DAY or 0 <= value < _DAY[name]:
            return LOGICAL_READERS[key](value, schema, None)
    return value


LOGICAL_READERS.update(
    {key.replace("-", f"-{_OURS}", 1): partial(_logical, key) for key in LOGICAL_READERS}
)


def _as_json(value: Any) -> Json:
    return decode(to_json(_plain(value)))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float) and value - value != 0:
        return None  # JSON has no NaN or infinity
    return b64encode(value).decode() if isinstance(value, bytes) else value
