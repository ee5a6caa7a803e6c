"""Reads a Parquet file, a few rows at a time. Undeclared columns keep their own types."""

import math
from base64 import b64encode
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.wording import clip
from agents_stream.files.cells import duration_text, types_of
from agents_stream.files.entries import Entry, Expected, ReadOptions
from agents_stream.files.table import StoredCell, Table

_BATCH_ROWS = 500
_BUFFER_BYTES = 256 * 1024
_UNCONVERTIBLE = (ValueError, OverflowError, KeyError)


def read_parquet(
    path: Path, name: str, expected: Expected, options: ReadOptions
) -> Iterator[Entry]:
    try:
        # With no buffer, or with pre-buffering, a whole row group is held in memory.
        with (
            path.open("rb") as source,
            pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            table = Table(file.schema_arrow.names, name, expected, options.decimal)
            batches = file.iter_batches(_BATCH_ROWS, use_threads=False)
            rows = (row for batch in batches for row in zip(*map(_values, batch), strict=True))
            for number, row in enumerate(rows, 1):
                cells = dict(zip(table.columns, row, strict=True))
                try:
                    yield Entry(number, _event(cells, table, expected))
                except ValueError as error:
                    readable = {k: v for k, v in cells.items() if not isinstance(v, Exception)}
                    yield Entry(number, problem=str(error), raw=as_text(readable))
    except (pa.ArrowException, OSError) as error:
        raise FileError(
            f"{name} is not a Parquet file, or is damaged ({clip(str(error).strip(), 200)}). "
            "Export it again."
        ) from None


def _event(cells: dict[str, Json], table: Table, expected: Expected) -> dict[str, Json]:
    event = {}
    for column, value in cells.items():
        if isinstance(value, Exception):
            raise ValueError(f"column '{column}' can't be read ({value}). Store it as text")
        schema = expected.fields.get(column)
        if schema is None or (value is None and "null" in types_of(schema)):
            event[column] = str(value) if isinstance(value, str) else value
        else:
            event |= table.typed(column, _as_cell(value))
    return event


def _as_cell(value: Json) -> str:
    """Returns the value as a cell's text, so that it converts like any other table's."""
    if type(value) is float:
        # A column of whole numbers with gaps in it is often stored as floats.
        text = as_text(int(value) if value.is_integer() else value)
        return StoredCell.of(text, as_text(value), is_rounded=abs(value) > 2**53)
    return StoredCell.of(str(value), str(value)) if type(value) is int else as_text(value)


def _values(column: pa.Array) -> list[Json]:
    """Returns a column's values. One that can't be converted is replaced by its exception."""
    if pa.types.is_float32(column.type):  # or 0.1 would read 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    elif (coarser := _in_microseconds(column.type)) != column.type:
        column = column.cast(coarser, safe=False)
    values = []
    for scalar in column:
        try:
            values.append(_plain(scalar.as_py(maps_as_pydicts="strict")))
        except _UNCONVERTIBLE as error:
            values.append(error)
    return values


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Returns the type with microseconds in place of nanoseconds, which Python lacks."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_in_microseconds(kind.value_type)))
    if getattr(kind, "unit", None) != "ns":
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")


def _plain(value: object) -> Json:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else None
        case list():
            return list(map(_plain, value))
        case dict():
            return {as_text(_plain(key)): _plain(item) for key, item in value.items()}
        case date() | time():
            return value.isoformat()
        case timedelta():
            return duration_text(value)
        case Decimal():
            text = f"{value:f}"
            return StoredCell.of(text, text) if "." in text else int(text)
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return b64encode(value).decode()
    return str(value)
