"""Writes a table as text in which each row can be understood alone."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import islice, zip_longest

from agents_stream.files.documents.page import Page
from agents_stream.files.documents.text import decode_text
from agents_stream.files.table import HEADER_WITHIN_ROWS, SAMPLE_ROWS
from agents_stream.files.table_reader import DELIMITERS

# A longer first row is data, and repeating it would drown the other rows.
_MAX_LABEL_CHARS = 80


def label_rows(rows: Iterable[Sequence[str]]) -> str:
    """A paragraph for each row, as in `plan: Plus | fee: 4`. Titles above the header are kept."""
    table = [cells for row in rows if any(cells := [cell.strip() for cell in row])]
    filled = [sum(map(bool, cells)) for cells in table[:HEADER_WITHIN_ROWS]]
    if max(filled, default=0) < 2:
        return "\n\n".join(_line([], cells) for cells in table)
    usual = Counter(count for count in reversed(filled) if count > 1).most_common(1)[0][0]
    # A matrix leaves the corner of its header empty.
    top = next(n for n, count in enumerate(filled) if count + (not table[n][0]) >= usual)
    header = table[top]
    body = [cells for cells in table[top:] if cells != header]
    if not body or max(map(len, header)) > _MAX_LABEL_CHARS:
        return "\n\n".join(_line([], cells) for cells in table)
    titles = [_line([], cells) for cells in table[:top]]
    return "\n\n".join([*titles, *(_line(header, cells) for cells in body)])


def _line(header: Sequence[str], cells: Sequence[str]) -> str:
    pairs = zip_longest(header, cells, fillvalue="")
    return " | ".join(f"{label}: {cell}" if label else cell for label, cell in pairs if cell)


def read_csv(data: bytes, name: str) -> list[Page]:
    text = decode_text(data, name)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if hint := re.match(r'"?sep=(.)"?\n', text):
        delimiter, text = hint[1], text[hint.end() :]
    else:
        delimiter = max(DELIMITERS, key=lambda delimiter: _fit(text, delimiter))
    return [Page(label_rows(_rows(text, delimiter)))]


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _fit(text: str, delimiter: str) -> tuple[float, int]:
    """The share of rows that agree on a width above 1, and that width."""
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
