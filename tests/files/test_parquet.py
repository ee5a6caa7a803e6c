"""Reading and writing Parquet files."""

import io
import json
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agents_stream import FileError
from agents_stream.files.entries import Expected
from agents_stream.files.parquet.writer import write_parquet
from agents_stream.files.reader import open_input


@pytest.fixture
def read(tmp_path):
    def read(columns, **fields):
        pq.write_table(pa.table(columns), path := tmp_path / "in.parquet")
        declared = {k: v if isinstance(v, dict) else {"type": v} for k, v in fields.items()}
        with open_input(path, Expected(declared)) as opened:
            return [
                row.problem.message.split(", ", 1)[1] if row.problem else json.loads(row.value)
                for row in opened.rows()
            ]

    return read


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["007"], "007"),
        (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array([0.1], pa.float32()), 0.1),
        ([float("nan")], None),
        ([Decimal("12.50")], "12.50"),
        ([Decimal(10**30)], 10**30),
        ([date(2024, 3, 1)], "2024-03-01"),
        ([datetime(2024, 3, 1, 9, 30, tzinfo=UTC)], "2024-03-01T09:30:00+00:00"),
        (pa.array([[1_000_001_001]], pa.list_(pa.timestamp("ns"))), ["1970-01-01T00:00:01.000001"]),
        ([timedelta(hours=-26)], "-26:00:00"),
        ([{"tags": ["a"], "on": date(2024, 3, 1)}], {"tags": ["a"], "on": "2024-03-01"}),
        (pa.array([[(1, "a")]], pa.map_(pa.int8(), pa.string())), {"1": "a"}),
        (pa.array(["a"]).dictionary_encode(), "a"),
        ([b"caf\xc3\xa9"], "café"),
        ([b"\xff\x00"], "/wA="),
    ],
)
def test_an_undeclared_column_keeps_its_type(read, column, expected):
    assert read({"v": column}) == [{"v": expected}]


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (2**62 + 1, "string", str(2**62 + 1)),
        (7.0, "string", "7"),
        (7.0, "integer", 7),
        (1.234, "number", 1.234),
        (Decimal("1.234"), "number", 1.234),
        ("12,5", "number", 12.5),
        (1, "boolean", True),
        ([1, 2], "array", [1, 2]),
        ('{"a": 1}', "object", {"a": 1}),
        (None, "string", ""),
        (None, ["string", "null"], None),
    ],
)
def test_a_declared_field_takes_its_own_type(read, value, kind, expected):
    assert read({"V": [value]}, v=kind) == [{"v": expected}]


def test_a_bad_row_fails_alone_and_a_missing_column_stops_all(read):
    days = pa.array([0, 0, 0, 2**30, 0], pa.date32())
    columns = {"n": [1.0, 1.5, None, 1.0, 1e18], "day": days}
    good, fraction, empty, far, rounded = read(columns, n="integer")
    assert good == {"n": 1, "day": "1970-01-01"}
    assert fraction == "row 2: column 'n': '1.5' is not a whole number."
    assert empty.startswith("row 3: column 'n' is empty")
    assert far.startswith("row 4: column 'day' can't be read")
    assert rounded.endswith("Store it as text.")
    assert read({"n": [None]}, n={"type": "integer", "default": 1}) == [{}]
    with pytest.raises(FileError, match=r"no column for the field text. The header has: txt"):
        read({"txt": ["a"]}, text="string")


def test_a_file_that_is_cut_off_is_refused(write):
    pq.write_table(pa.table({"a": [1]}), file := io.BytesIO())
    with (
        open_input(write("in.parquet", file.getvalue()[:-10]), Expected()) as opened,
        pytest.raises(FileError, match="is not a Parquet file, or is damaged"),
    ):
        list(opened.rows())


def test_a_large_row_group_is_not_held_in_memory(tmp_path):
    texts = [os.urandom(500).hex() for _ in range(20_000)]
    pq.write_table(pa.table({"text": texts}), path := tmp_path / "in.parquet")
    before = pa.total_allocated_bytes()
    with open_input(path, Expected()) as opened:
        held = [pa.total_allocated_bytes() - before for _ in opened.rows()]
    assert len(held) == 20_000
    assert 0 < max(held) < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, None, 2**62 + 1], "int64", None),
        ([1, 1.5], "double", None),
        ([True, None], "bool", None),
        (["=1", "007"], "string", None),
        ([None], "string", None),
        ([2**62 + 1, 1.5], "string", [str(2**62 + 1), "1.5"]),
        ([2**63], "string", [str(2**63)]),
        ([1, True, {"a": 1}, "x"], "string", ["1", "true", '{"a":1}', "x"]),
        ([[], [1, None], [2.5]], "list<element: double>", None),
        ([{}], "string", ["{}"]),
        (
            [{"a": 1}, {"b": [{}], "a": "x"}],
            "struct<a: string, b: list<element: string>>",
            [{"a": "1", "b": None}, {"a": "x", "b": ["{}"]}],
        ),
        ([{f"k{n}": 1} for n in range(600)], "string", [f'{{"k{n}":1}}' for n in range(600)]),
    ],
)
def test_a_written_column_has_the_one_type_that_loses_nothing(values, kind, expected):
    write_parquet(file := io.BytesIO(), ["v"], lambda: ([value] for value in values))
    column = pq.read_table(file)["v"]
    assert (str(column.type), column.to_pylist()) == (kind, expected or values)
