"""Reads one sheet of a workbook as a table."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from agents_stream.core.errors import FileError
from agents_stream.core.wording import clip, describe, suggest
from agents_stream.files.cells import types_of
from agents_stream.files.entries import Entry, Expected, ReadOptions
from agents_stream.files.merged import (
    MergedCell,
    distinct,
    header_rows,
    headings,
    same_cell,
    without_copies,
)
from agents_stream.files.table import SAMPLE_ROWS, Table, TableRow, find_header
from agents_stream.files.xlsx.workbook import Sheet, Workbook

_DAMAGE = (BadZipFile, zlib.error, EOFError, ParseError, LookupError, ValueError, RuntimeError)
# The first rows are held together, to find the header among them.
MAX_SAMPLE_CHARS = 64_000_000


@dataclass(frozen=True)
class _Header:
    line: int
    """The number of the header's last row."""
    names: list[str]
    continued: frozenset[int]
    """The columns whose heading is merged with the one before."""
    counted_after: int
    """The rows below this one count in the batch's row numbers."""


def read_xlsx(path: Path, name: str, expected: Expected, options: ReadOptions) -> Iterator[Entry]:
    """Yields an entry for each row of the chosen sheet. Raises FileError."""
    try:
        with ZipFile(path) as archive, Workbook(archive, name) as book:
            if not book.sheets:
                raise ValueError("it has no sheets")
            if not (found := _choose(book, name, expected, options.sheet)):
                return
            sheet, header = found
            where = f"{name}, sheet '{sheet.name}', row {header.line}"
            table = Table(header.names, where, expected, options.decimal)
            yield from table.entries(_rows(book, sheet, header), after=header.counted_after)
    except _DAMAGE as error:
        raise FileError(
            f"{name} is not an Excel workbook, or is damaged ({clip(describe(error), 200)}). "
            "Save it as .xlsx or CSV."
        ) from None


def _choose(
    book: Workbook, name: str, expected: Expected, wanted: str | None
) -> tuple[Sheet, _Header] | None:
    """Returns the sheet named `wanted`, or else the one whose header names the most fields."""
    sheets = [sheet for sheet in book.sheets if sheet.is_visible]
    if wanted is not None:
        sheets = [sheet for sheet in book.sheets if sheet.name.casefold() == wanted.casefold()]
        if not sheets:
            fix = suggest(wanted, [sheet.name for sheet in book.sheets])
            raise FileError(f"{name} has no sheet '{wanted}'. {fix}")
    found = []
    for sheet in sheets:
        if sample := _sample(book, sheet, name):
            header = _header(sample, expected)
            found.append((_matches(header.names, expected), sheet, header))
    most = max((matches for matches, *_ in found), default=0)
    best = [(sheet, header) for matches, sheet, header in found if matches == most]
    if len(best) > 1:
        names = ", ".join(f"'{sheet.name}'" for sheet, _ in best)
        raise FileError(
            f"{name} has {len(best)} sheets that could be meant: {names}. "
            "Choose one with --sheet, or hide the others."
        )
    return best[0] if best else None


def _sample(book: Workbook, sheet: Sheet, name: str) -> list[TableRow]:
    """Returns the sheet's first rows that hold text, padded to one width."""
    sample, chars = [], 0
    with closing(book.rows(sheet)) as rows:
        for number, cells in islice((row for row in rows if distinct(row[1])), SAMPLE_ROWS):
            sample.append(TableRow(number, cells, ""))
            if (chars := chars + sum(map(len, cells))) > MAX_SAMPLE_CHARS:
                raise FileError(
                    f"{name}, sheet '{sheet.name}': the rows up to row {number} have over "
                    f"{MAX_SAMPLE_CHARS:,} characters. Shorten them, or save the sheet as CSV."
                )
    width = max((len(row.cells) for row in sample), default=0)
    for row in sample:
        row.cells.extend([""] * (width - len(row.cells)))
    return sample


def _header(sample: list[TableRow], expected: Expected) -> _Header:
    """Finds the header, which has several rows unless a single one names more fields."""
    _, row = find_header(
        [TableRow(row.line, without_copies(row.cells), "") for row in sample], expected
    )
    found = [each.line for each in sample].index(row.line)
    span = header_rows([each.cells for each in sample], found)
    one, stacked = (
        _named(rows, expected) for rows in ([sample[found]], sample[span.start : span.stop])
    )
    header = max(stacked, one, key=lambda header: _matches(header.names, expected))
    # A stored batch may have been read with this row alone as its header, and counts from it.
    is_enough = set(expected.required) <= set(expected.names.match(one.names))
    return replace(header, counted_after=one.line) if is_enough else header


def _named(rows: list[TableRow], expected: Expected) -> _Header:
    """Names each column by its lowest heading.

    All its headings are joined instead if the lowest one repeats, or if together they name a field.
    """
    columns = headings([row.cells for row in rows])
    pairs = pairwise(zip(*(row.cells for row in rows), strict=True))
    continued = frozenset(
        index
        for index, (left, right) in enumerate(pairs, 1)
        if any(right)
        and all(same_cell(*pair) for pair in zip(left, right, strict=True) if any(pair))
    )
    lowest = ["".join(column[-1:]) for column in columns]
    own = [name for index, name in enumerate(lowest) if index not in continued]
    chosen = [
        whole if own.count(name) > 1 or _matches([whole], expected) else name
        for name, whole in zip(lowest, map(" ".join, columns), strict=True)
    ]
    names = []
    for index, name in enumerate(_under_fields(chosen, rows, expected)):
        # Only an array field can take all the cells under one heading.
        is_list = "array" in types_of(expected.fields.get(expected.names.match([name])[0], {}))
        names.append(name if is_list or index not in continued else "")
    return _Header(rows[-1].line, names, continued, rows[-1].line)


def _under_fields(names: list[str], rows: list[TableRow], expected: Expected) -> Iterator[str]:
    """Renames the columns under an upper heading that names a field with no column yet."""
    matched = _matches(names, expected)
    # With nothing merged downwards, the row below a plain heading may well be data.
    is_sure = any(any(map(same_cell, upper.cells, lower.cells)) for upper, lower in pairwise(rows))
    for index, name in enumerate(names):
        cells = (row.cells[index] for row in rows[:-1])
        above = (cell.strip() for cell in cells if is_sure or isinstance(cell, MergedCell))
        yield next((c for c in above if c and _matches([*names, c], expected) > matched), name)


def _matches(names: list[str], expected: Expected) -> int:
    """Returns how many of the flow's fields these column names cover."""
    return len(set(expected.names.match(names)) & set(expected.names.known))


def _rows(book: Workbook, sheet: Sheet, header: _Header) -> Iterator[TableRow]:
    named = [i for i, name in enumerate(header.names) if name and i not in header.continued]
    for number, cells in book.rows(sheet):
        if not any(cell.strip() for cell in cells):
            continue
        once, is_heading = None, number <= header.line
        if any(map(same_cell, cells, cells[1:])):
            is_across = len(named) > 1 and named[-1] < len(cells)
            is_heading |= is_across and same_cell(cells[named[0]], cells[named[-1]])
            # A cell counts once if it is the row's only text, or is merged like its heading.
            once = without_copies(cells)
            columns = header.continued if len(distinct(cells)) > 1 else range(len(cells))
            cells = [once[index] if index in columns else cell for index, cell in enumerate(cells)]
        rest, raw = [""] * (len(header.names) - len(cells)), "\t".join(once or cells)
        yield TableRow(number, cells + rest, raw, once=once and once + rest, is_heading=is_heading)
