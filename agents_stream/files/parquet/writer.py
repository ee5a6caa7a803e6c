"""Writes a table as Parquet. A column whose values share no one type is written as text."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from agents_stream.core.jsonio import Json, as_text

_GROUP_BYTES = 8 * 1024 * 1024
_BATCH_ROWS = 500
# A column whose objects have more distinct keys than this is written as text, not as a struct.
_MAX_FIELDS = 100
# Stands for whole numbers that a float would round.
_LONG = "long"
_TYPES = {
    None: pa.string(),
    str: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    _LONG: pa.int64(),
    float: pa.float64(),
}


def write_parquet(
    file: BinaryIO, header: Sequence[str], rows: Callable[[], Iterable[Sequence[Json]]]
) -> None:
    """Writes the table. `rows` is called twice: to find the columns' types, then to write."""
    kinds: list[Json] = [None] * len(header)
    for row in rows():
        kinds = list(map(_widened, kinds, row))
    schema = pa.schema(zip(header, map(_arrow_type, kinds), strict=True))
    remaining = iter(rows())
    with pq.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        while chunk := list(islice(remaining, _BATCH_ROWS)):
            columns = [[_fitted(row[i], kind) for row in chunk] for i, kind in enumerate(kinds)]
            group.append(pa.record_batch(columns, schema=schema))
            if (size := size + group[-1].nbytes) > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _widened(kind: Json, value: Json) -> Json:
    """Returns the narrowest kind that holds both `kind` and this value.

    A kind is a key of _TYPES, a list that holds its items' kind, or a dict of its fields' kinds.
    """
    if value is None or kind is str:
        return kind
    if isinstance(value, list) and isinstance(kind, list | None):
        return [reduce(_widened, value, kind[0] if kind else None)]
    if isinstance(value, dict) and isinstance(kind, dict | None):
        fields = dict(kind or {})
        fields |= {name: _widened(fields.get(name), item) for name, item in value.items()}
        return fields if len(fields) <= _MAX_FIELDS else str
    own: Json = type(value)
    if own is int and abs(value) > 2**53:
        own = _LONG if -(2**63) <= value < 2**63 else str
    if kind is None or kind == own:
        return own
    for wider in (float, _LONG):
        if (kind, own) in ((int, wider), (wider, int)):
            return wider
    return str


def _arrow_type(kind: Json) -> pa.DataType:
    if isinstance(kind, list):
        return pa.list_(_arrow_type(kind[0]))
    if isinstance(kind, dict):
        # Parquet has no struct without fields.
        return pa.struct({k: _arrow_type(v) for k, v in kind.items()}) if kind else pa.string()
    return _TYPES[kind]


def _fitted(value: Json, kind: Json) -> Json:
    if value is None:
        return None
    if kind is str or kind == {}:
        return as_text(value)
    if isinstance(kind, list):
        return [_fitted(item, kind[0]) for item in value]
    if isinstance(kind, dict):
        return {name: _fitted(item, kind[name]) for name, item in value.items()}
    return value
