"""Reads CSV and TSV as spreadsheets and people save them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import MAX_EVENT_BYTES, Json
from agents_stream.core.wording import clip, closest
from agents_stream.files.cells import parse_cell, types_of
from agents_stream.files.entries import Entry, Expected, ReadOptions

DELIMITERS = (",", ";", "\t", "|")
SAMPLE_LINES = 200
HEADER_WITHIN_ROWS = 30


@dataclass(frozen=True, slots=True)
class _Row:
    line: int
    cells: list[str]
    raw: str
    flaw: str | None = None


def read_table(
    lines: Iterator[str], name: str, expected: Expected, options: ReadOptions
) -> Iterator[Entry]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_EVENT_BYTES))
    sample = list(islice(lines, SAMPLE_LINES))
    delimiters: Iterable[str] = options.delimiter or DELIMITERS
    if sample and (hint := re.fullmatch(r'"?sep=(.)"?\s*', sample[0])):
        delimiters, sample[0] = options.delimiter or hint[1], "\n"
    elif options.format == "tsv" and not options.delimiter:
        delimiters = ("\t", *DELIMITERS)
    if not (found := _find_header(sample, delimiters, expected)):
        return
    dialect, header = found
    columns = _columns(header, name, expected)
    for row in _rows(chain(sample, lines), dialect):
        # Files that were joined end to end repeat their header.
        if row.line > header.line and (row.flaw or _tidy(row.cells) != _tidy(header.cells)):
            try:
                yield Entry(row.line, _event(row, columns, expected, options, dialect), raw=row.raw)
            except ValueError as error:
                yield Entry(row.line, problem=str(error), raw=row.raw)


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    padded: bool
    """A space follows each delimiter."""


def _rows(lines: Iterable[str], dialect: _Dialect) -> Iterator[_Row]:
    """Rows that are not blank. A stray quote costs its own line, not all that it would swallow."""
    source, again, taken = iter(lines), deque[str](), list[str]()

    def feed() -> Iterator[str]:
        while (text := again.popleft() if again else next(source, None)) is not None:
            taken.append(text)
            yield text

    line = 1
    while True:
        reader = csv.reader(
            feed(), delimiter=dialect.delimiter, skipinitialspace=dialect.padded, strict=True
        )
        try:
            for cells in reader:
                if any(cell.strip(" \t\r\n\x1a\u00a0") for cell in cells):
                    yield _Row(line, cells, "".join(taken))
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            again.extendleft(reversed(taken[1:]))
            if dialect.delimiter == "\t":  # many TSV writers never quote, so a quote is just text
                yield _Row(line, taken[0].rstrip("\r\n").split("\t"), taken[0])
            else:
                flaw = f'a quote is not closed or not doubled ({error}). Write "" for a " in a cell'
                yield _Row(line, [], taken[0], flaw)
            line += 1
            taken.clear()


def _find_header(
    sample: list[str], delimiters: Iterable[str], expected: Expected
) -> tuple[_Dialect, _Row] | None:
    """The row and delimiter that name most of the flow's fields, and then fit the rows best."""
    names, best, best_rank = expected.names, None, (-1, False, 0.0)
    for delimiter in dict.fromkeys(delimiters):
        rows = [row for row in _rows(sample, _Dialect(delimiter, True)) if not row.flaw]
        if not rows:
            continue
        filled = [sum(map(bool, _tidy(row.cells))) for row in rows]
        width, agreeing = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0]
        usual = max(Counter(reversed(filled)).most_common(1)[0][0], min(width, 2))
        for index, row in enumerate(rows[:HEADER_WITHIN_ROWS]):
            matches = len(set(names.mend(_tidy(row.cells))) & set(names.known))
            # A title above the header fills fewer cells than the rows below it do.
            fits = filled[index] >= min(usual, max(filled))
            rank = (matches, fits, agreeing / len(rows) if width > 1 else 0.4)
            if rank > best_rank:
                padded = delimiter in row.raw and row.raw.count(delimiter) == row.raw.count(
                    f"{delimiter} "
                )
                best, best_rank = (_Dialect(delimiter, padded), row), rank
    return best


def _columns(header: _Row, name: str, expected: Expected) -> list[str]:
    columns = expected.names.mend(_tidy(header.cells))
    where = f"{name}, line {header.line}"
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise FileError(f"{where}: {count} columns stand for '{column}'. Rename all but one.")
    if missing := [field for field in expected.required if field not in columns]:
        near = closest(missing[0], columns)
        fix = f"Rename the column '{near}'" if near else "Add a header row with that name"
        raise FileError(
            f"{where}: no column for the field{'s' * (len(missing) > 1)} {', '.join(missing)}. "
            f"The header has: {clip(', '.join(columns), 300)}. "
            f"{fix}, or give the field a `default`."
        )
    return columns


def _event(
    row: _Row, columns: list[str], expected: Expected, options: ReadOptions, dialect: _Dialect
) -> dict[str, Json]:
    if row.flaw:
        raise ValueError(row.flaw)
    if any(cell.strip() for cell in row.cells[len(columns) :]):
        raise ValueError(
            f"it has {len(row.cells)} cells, and the header has {len(columns)}. "
            f"Put quotes around a cell that holds {dialect.delimiter!r}"
        )
    event = {}
    for index, column in enumerate(columns):
        cell = row.cells[index] if index < len(row.cells) else None
        schema = expected.fields.get(column)
        if schema is None:
            if column or cell:
                event[column or f"column_{index + 1}"] = cell or ""
        elif cell and cell.strip():
            try:
                event[column] = parse_cell(cell, schema, options.decimal, dialect.delimiter == ";")
            except ValueError as error:
                raise ValueError(f"column '{column}': {error}") from None
        elif "default" not in schema:
            event[column] = _empty(column, cell, types_of(schema))
    return event


def _empty(column: str, cell: str | None, types: list[str]) -> Json:
    if cell is not None and "string" in types:
        return cell
    if "null" in types:
        return None
    what = "is empty" if cell is not None else "is missing, as the row ends early"
    raise ValueError(f"column '{column}' {what}. Fill it, or give the field a `default`")


def _tidy(cells: list[str]) -> list[str]:
    return [cell.strip().strip("\ufeff") for cell in cells]
