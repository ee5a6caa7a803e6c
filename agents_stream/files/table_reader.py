"""Reads CSV and TSV as spreadsheets and people save them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from agents_stream.core.jsonio import MAX_EVENT_BYTES
from agents_stream.files.entries import Entry, Expected, ReadOptions
from agents_stream.files.table import SAMPLE_ROWS, Table, TableRow, find_header

DELIMITERS = (",", ";", "\t", "|")


def read_table(
    lines: Iterator[str], name: str, expected: Expected, options: ReadOptions
) -> Iterator[Entry]:
    """Detects the delimiter and the header, and yields an entry for each row below it."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_EVENT_BYTES))
    sample = list(islice(lines, SAMPLE_ROWS))
    delimiters: Iterable[str] = options.delimiter or DELIMITERS
    if sample and (hint := re.fullmatch(r'"?sep=(.)"?\s*', sample[0])):
        delimiters, sample[0] = options.delimiter or hint[1], "\n"
    elif options.format == "tsv" and not options.delimiter:
        delimiters = ("\t", *DELIMITERS)
    if not (found := _find_dialect(sample, delimiters, expected)):
        return
    dialect, header = found
    where = f"{name}, line {header.line}"
    table = Table(header.cells, where, expected, options.decimal, dialect.delimiter)
    yield from table.entries(_rows(chain(sample, lines), dialect), after=header.line)


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    padded: bool
    """Whether a space follows each delimiter."""


def _rows(lines: Iterable[str], dialect: _Dialect) -> Iterator[TableRow]:
    """Yields the rows that are not blank.

    A stray quote fails only its own line: the lines that it swallowed are parsed again.
    """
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
                    yield TableRow(line, cells, "".join(taken), height=len(taken))
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            again.extendleft(reversed(taken[1:]))
            if dialect.delimiter == "\t":  # many TSV writers never quote, so a quote is just text
                yield TableRow(line, taken[0].rstrip("\r\n").split("\t"), taken[0])
            else:
                problem = (
                    f'a quote is not closed or not doubled ({error}). Write "" for a " in a cell'
                )
                yield TableRow(line, [], taken[0], problem)
            line += 1
            taken.clear()


def _find_dialect(
    sample: list[str], delimiters: Iterable[str], expected: Expected
) -> tuple[_Dialect, TableRow] | None:
    """Returns the dialect that gives the best header, and that header, or else None."""
    found = {}
    for delimiter in delimiters:
        if rows := [row for row in _rows(sample, _Dialect(delimiter, True)) if not row.problem]:
            found[delimiter] = find_header(rows, expected)
    if not found:
        return None
    delimiter = max(found, key=lambda each: found[each][0])
    header = found[delimiter][1]
    padded = 0 < header.raw.count(delimiter) == header.raw.count(f"{delimiter} ")
    return _Dialect(delimiter, padded), header
