"""What all tables share, whatever holds them: finding the header, and typing the cells."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from agents_stream.core.errors import FileError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import clip, closest
from agents_stream.files.cells import parse_cell, types_of
from agents_stream.files.entries import Entry, Expected

SAMPLE_ROWS = 200
HEADER_WITHIN_ROWS = 30


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    raw: str
    flaw: str | None = None


class Stored(str):
    """The text of a cell that a file stores as more than text."""

    number: str = ""
    """With a decimal point, whatever the mark in the table's text cells."""
    flaw: str = ""
    """Why the flow can't use it."""
    is_rounded: bool = False

    @classmethod
    def of(cls, text: str, number: str = "", flaw: str = "", is_rounded: bool = False) -> "Stored":
        cell = cls(text)
        cell.number, cell.flaw, cell.is_rounded = number, flaw, is_rounded
        return cell


def find_header(rows: Sequence[Row], expected: Expected) -> tuple[tuple[int, bool, float], Row]:
    """The row that names most of the flow's fields and then fits the rows best, with that rank."""
    names = expected.names
    filled = [sum(map(bool, _tidy(row.cells))) for row in rows]
    width, agreeing = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0]
    usual = max(Counter(reversed(filled)).most_common(1)[0][0], min(width, 2))
    ranked = []
    for index, row in enumerate(rows[:HEADER_WITHIN_ROWS]):
        matches = len(set(names.mend(_tidy(row.cells))) & set(names.known))
        # A title above the header fills fewer cells than the rows below it do.
        fits = filled[index] >= min(usual, max(filled))
        ranked.append(((matches, fits, agreeing / len(rows) if width > 1 else 0.4), row))
    return max(ranked, key=lambda each: each[0])


class Table:
    def __init__(
        self,
        header: list[str],
        where: str,
        expected: Expected,
        decimal: str | None,
        delimiter: str | None = None,
    ) -> None:
        """`delimiter` is None where cells can't run into each other. Raises FileError."""
        self._header = _tidy(header)
        self._fields = expected.fields
        self._read = set(expected.names.known)
        self._decimal = decimal
        self._delimiter = delimiter
        self.columns = expected.names.mend(self._header)
        _check_columns(self.columns, where, expected)

    def entries(self, rows: Iterable[Row], after: int) -> Iterator[Entry]:
        for row in rows:
            # Files that were joined end to end repeat their header.
            if row.line > after and (row.flaw or _tidy(row.cells) != self._header):
                try:
                    yield Entry(row.line, self._event(row), raw=row.raw)
                except ValueError as error:
                    yield Entry(row.line, problem=str(error), raw=row.raw)

    def typed(self, column: str, cell: str | None) -> dict[str, Json]:
        """A declared field's entry in the event, or none for its default. Raises ValueError."""
        schema = self._fields[column]
        if cell and cell.strip():
            try:
                return {column: self._parse(cell, schema)}
            except ValueError as error:
                raise ValueError(f"column '{column}': {error}") from None
        return {} if "default" in schema else {column: _empty(column, cell, types_of(schema))}

    def _event(self, row: Row) -> dict[str, Json]:
        if row.flaw:
            raise ValueError(row.flaw)
        columns, cells = self.columns, row.cells
        if not self._delimiter:
            columns = [*columns, *[""] * (len(cells) - len(columns))]
        elif any(cell.strip() for cell in cells[len(columns) :]):
            raise ValueError(
                f"it has {len(cells)} cells, and the header has {len(columns)}. "
                f"Put quotes around a cell that holds {self._delimiter!r}"
            )
        event: dict[str, Json] = {}
        for index, column in enumerate(columns):
            cell = cells[index] if index < len(cells) else None
            if isinstance(cell, Stored) and cell.flaw and column in self._read:
                raise ValueError(f"column '{column}' {cell.flaw}")
            if column in self._fields:
                event |= self.typed(column, cell)
            elif column or cell:
                event[column or f"column_{index + 1}"] = str(cell or "")
        return event

    def _parse(self, cell: str, schema: Schema) -> Json:
        if not (isinstance(cell, Stored) and cell.number):
            return parse_cell(str(cell), schema, self._decimal, self._delimiter == ";")
        types = types_of(schema)
        if cell.is_rounded and "number" not in types:
            raise ValueError(
                f"{cell} is stored as a number, too long to keep all its digits. Store it as text"
            )
        return parse_cell(str(cell) if "string" in types else cell.number, schema, ".")


def _check_columns(columns: list[str], where: str, expected: Expected) -> None:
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


def _empty(column: str, cell: str | None, types: list[str]) -> Json:
    if cell is not None and "string" in types:
        return cell
    if "null" in types:
        return None
    what = "is empty" if cell is not None else "is missing, as the row ends early"
    raise ValueError(f"column '{column}' {what}. Fill it, or give the field a `default`")


def _tidy(cells: list[str]) -> list[str]:
    return [cell.strip().strip("\ufeff") for cell in cells]
