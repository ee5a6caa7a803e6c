"""Writes a table as text in which each row can be understood alone."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import chain, islice, zip_longest

from agents_stream.files.documents.headers import is_header, is_label
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.page import Page
from agents_stream.files.documents.text import decode_text
from agents_stream.files.merged import distinct, header_rows, headings, same_cell
from agents_stream.files.table import HEADER_WITHIN_ROWS, SAMPLE_ROWS
from agents_stream.files.table_reader import DELIMITERS

# A first row with a longer cell counts as data, since a header is repeated in every row.
_MAX_LABEL_CHARS = 80


def label_rows(rows: Iterable[Sequence[str]], budget: Budget, header_is_usual: bool = False) -> str:
    """Returns a paragraph for each row, as in `plan: Plus | fee: 4`. Titles above are kept."""
    filled = (row for row in rows if any(map(str.strip, row)))
    return budget.join("\n\n", _lines(filled, header_is_usual))


def _lines(rows: Iterator[Sequence[str]], header_is_usual: bool) -> Iterator[str]:
    sample = list(islice(rows, HEADER_WITHIN_ROWS))
    found = _find_header(sample)
    header = sample[found.start : found.stop]
    columns = headings(header)
    repeats = [_texts(row) for row in header]
    body = (row for row in chain(sample[found.stop :], rows) if _texts(row) not in repeats)
    below = [row for row in sample[found.stop :] if _texts(row) not in repeats]
    if any(len(cell) > _MAX_LABEL_CHARS for column in columns for cell in column) or (
        header and below and not is_header(header, below, header_is_usual)
    ):
        yield from map(_pairs, chain(sample, rows))
    elif first := next(body, None):
        labels = [" ".join(column) for column in columns]
        yield from (_line([], row) for row in sample[: found.start])
        yield from (_line(labels, row) for row in chain([first], body))
    else:
        yield from map(_pairs, sample)


def _find_header(rows: Sequence[Sequence[str]]) -> range:
    """Returns the indexes of the rows that may be the header. A single column has none."""
    # A title fills one cell, however many columns that covers.
    filled = [sum(map(bool, _texts(row))) if len(distinct(row)) > 1 else 1 for row in rows]
    if max(filled, default=0) < 2:
        return range(0)
    usual = Counter(count for count in reversed(filled) if count > 1).most_common(1)[0][0]
    # A matrix leaves the corner of its header empty.
    top = next(n for n, count in enumerate(filled) if count + (not rows[n][0].strip()) >= usual)
    return header_rows(rows, top)


def _texts(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _pairs(row: Sequence[str]) -> str:
    """Formats a row of a table with no header. A label with one value becomes `label: value`."""
    cells, parts = distinct(row), list[str]()
    labels = [*map(is_label, cells), True]
    for at, text in enumerate(_texts(cells)):
        if at and labels[at - 1 : at + 2] == [True, False, True]:
            parts[-1] = parts[-1].rstrip(": \uff1a") + f": {text}"
        else:
            parts.append(text)
    return " | ".join(parts)


def _line(labels: Sequence[str], cells: Sequence[str]) -> str:
    """Formats a row. A merged cell repeats under each of its labels, unless it spans them all."""
    if len(cells) >= len(labels) > 1 and all(same_cell(cells[0], cell) for cell in cells):
        return cells[0].strip()
    parts, last_label, last_cell = [], "", ""
    for label, cell in zip_longest(labels, cells, fillvalue=""):
        if (text := cell.strip()) and not (
            same_cell(cell, last_cell) and label in ("", last_label)
        ):
            parts.append(f"{label}: {text}" if label else text)
        last_label, last_cell = label, cell
    return " | ".join(parts)


def read_csv(data: bytes, name: str, budget: Budget) -> list[Page]:
    text = decode_text(data, name)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if hint := re.match(r'"?sep=(.)"?\n', text):
        delimiter, text = hint[1], text[hint.end() :]
    else:
        delimiter = max(DELIMITERS, key=lambda delimiter: _fit(text, delimiter))
    return [Page(label_rows(_rows(text, delimiter), budget, header_is_usual=True))]


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _fit(text: str, delimiter: str) -> tuple[float, int]:
    """Returns the share of rows that agree on a width above 1, and that width."""
    widths = [len(row) for row in islice(_rows(text, delimiter), SAMPLE_ROWS) if row]
    counts = Counter(width for width in widths if width > 1)
    return max(
        (
            (count / len(widths), width)
            for width, count in counts.items()
            if 2 * count >= len(widths)
        ),
        default=(0, 0),
    )
