"""Writes a table as a workbook. Text is stored as text, so none of it is ever run."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from agents_stream.core.jsonio import Json, as_text
from agents_stream.files.xlsx.numbers import DIGITS

MAX_COLUMNS = 16_384
MAX_CELL = 32_767
# What XML can't hold, and what would be taken for the escape that stands for it.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_LONGEST_ESCAPE = len("_x0000_")


def write_xlsx(
    file: BinaryIO, header: Sequence[str], rows: Callable[[], Iterable[Sequence[Json]]]
) -> None:
    """Writes the table. Text too long for one cell continues in further columns.

    `rows` is called twice. Raises ValueError if that needs more columns than a sheet has.
    """
    spans = [1] * len(header)
    for row in rows():
        spans = [max(span, len(_cells(value))) for span, value in zip(spans, row, strict=True)]
    if sum(spans) > MAX_COLUMNS:
        raise ValueError(f"it needs {sum(spans):,} columns, and a sheet has {MAX_COLUMNS:,}")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Results")
    sheet.freeze_panes = "A2"

    def stored(value: Json) -> Json:
        if not isinstance(value, str) or not value.startswith(("=", "#")):
            return value
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # openpyxl takes such text for a formula or an error
        return cell

    def spread(row: Sequence[Json]) -> Iterator[Json]:
        for span, value in zip(spans, row, strict=True):
            cells = _cells(value)
            yield from map(stored, cells)
            yield from [None] * (span - len(cells))

    sheet.append(
        [
            stored(_cells(f"{name} ({part + 1})" if part else name)[0])
            for name, span in zip(header, spans, strict=True)
            for part in range(span)
        ]
    )
    for row in rows():
        sheet.append(spread(row))
    book.save(file)


def _cells(value: Json) -> list[Json]:
    """Returns the cells that hold the value: one, or several for a long text."""
    if value is None or isinstance(value, float):
        return [value]
    if isinstance(value, int) and abs(value) < 10**DIGITS:
        return [value]
    text = as_text(value)
    if len(text) * _LONGEST_ESCAPE <= MAX_CELL:
        return [_escaped(text)]
    pieces = []
    while text:
        size = min(len(text), MAX_CELL)
        # Excel counts in UTF-16, and openpyxl cuts the escaped text.
        while (over := len(_escaped(text[:size]).encode("utf-16-le")) // 2 - MAX_CELL) > 0:
            size -= max(over // _LONGEST_ESCAPE, 1)
        pieces.append(_escaped(text[:size]))
        text = text[size:]
    return pieces


def _escaped(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
