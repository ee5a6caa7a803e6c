"""Reads one sheet of a workbook as a table."""

import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from agents_stream.core.errors import FileError
from agents_stream.core.wording import clip, describe, suggest
from agents_stream.files.entries import Entry, Expected, ReadOptions
from agents_stream.files.table import SAMPLE_ROWS, Row, Table, find_header
from agents_stream.files.xlsx.workbook import Sheet, Workbook

_DAMAGE = (BadZipFile, zlib.error, EOFError, ParseError, LookupError, ValueError, RuntimeError)


def read_xlsx(path: Path, name: str, expected: Expected, options: ReadOptions) -> Iterator[Entry]:
    try:
        with ZipFile(path) as archive, Workbook(archive) as book:
            if not book.sheets:
                raise ValueError("it has no sheets")
            if not (found := _choose(book, name, expected, options.sheet)):
                return
            sheet, header = found
            where = f"{name}, sheet '{sheet.name}', row {header.line}"
            table = Table(header.cells, where, expected, options.decimal)
            yield from table.entries(_rows(book, sheet, len(header.cells)), after=header.line)
    except _DAMAGE as error:
        raise FileError(
            f"{name} is not an Excel workbook, or is damaged ({clip(describe(error), 200)}). "
            "Save it as .xlsx or CSV."
        ) from None


def _choose(
    book: Workbook, name: str, expected: Expected, wanted: str | None
) -> tuple[Sheet, Row] | None:
    """The sheet that is asked for, or else the one whose header names most of the fields."""
    sheets = [sheet for sheet in book.sheets if sheet.is_visible]
    if wanted is not None:
        sheets = [sheet for sheet in book.sheets if sheet.name.casefold() == wanted.casefold()]
        if not sheets:
            fix = suggest(wanted, [sheet.name for sheet in book.sheets])
            raise FileError(f"{name} has no sheet '{wanted}'. {fix}")
    found = []
    for sheet in sheets:
        if sample := _sample(book, sheet):
            (matches, *_), header = find_header(sample, expected)
            found.append((matches, sheet, header))
    most = max((matches for matches, *_ in found), default=0)
    best = [(sheet, header) for matches, sheet, header in found if matches == most]
    if len(best) > 1:
        names = ", ".join(f"'{sheet.name}'" for sheet, _ in best)
        raise FileError(
            f"{name} has {len(best)} sheets that could be meant: {names}. "
            "Choose one with --sheet, or hide the others."
        )
    return best[0] if best else None


def _sample(book: Workbook, sheet: Sheet) -> list[Row]:
    with closing(_rows(book, sheet, 0)) as rows:
        sample = list(islice(rows, SAMPLE_ROWS))
    width = max((len(row.cells) for row in sample), default=0)
    for row in sample:
        row.cells.extend([""] * (width - len(row.cells)))
    return sample


def _rows(book: Workbook, sheet: Sheet, width: int) -> Generator[Row, None, None]:
    for number, cells in book.rows(sheet):
        if any(cell.strip() for cell in cells):
            yield Row(number, cells + [""] * (width - len(cells)), "\t".join(cells))
