"""Finds a table's header and gives its cells their types, whatever the file's format."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice, pairwise

from agents_stream.core.errors import FileError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import clip, closest
from agents_stream.files.cells import (
    folded,
    has_decimal_comma,
    infer_cell,
    items_of,
    parse_cell,
    types_of,
)
from agents_stream.files.entries import NOT_DATA, REPEATED_HEADER, Entry, Expected
from agents_stream.files.footers import MAX_FOOTER_ROWS, FooterDetector, is_rule

SAMPLE_ROWS = 200
HEADER_WITHIN_ROWS = 30


@dataclass(frozen=True, slots=True)
class TableRow:
    """One row of a table, as text."""

    line: int
    cells: list[str]
    raw: str
    problem: str | None = None
    """Why the row could not be parsed, if so."""
    height: int = 1
    """How many lines it takes up."""
    once: list[str] | None = None
    """If the row has merged cells: its cells, with each merged one in its first column only."""
    is_heading: bool = False
    """Whether it is part of the header, or a banner that is merged across the table."""


class StoredCell(str):
    """A cell's text, with what else a workbook or a Parquet file stores about it."""

    number: str = ""
    """Its numeric value, if any. It has a decimal point, whatever mark text cells use."""
    problem: str = ""
    """Why the flow can't use it, if so."""
    is_rounded: bool = False
    """Whether the number is so long that the file may have lost digits of it."""

    @classmethod
    def of(
        cls, text: str, number: str = "", problem: str = "", is_rounded: bool = False
    ) -> "StoredCell":
        cell = cls(text)
        cell.number, cell.problem, cell.is_rounded = number, problem, is_rounded
        return cell


def find_header(
    rows: Sequence[TableRow], expected: Expected
) -> tuple[tuple[int, bool, float], TableRow]:
    """Returns the rank of the likeliest header, and that row.

    Rows rank first by how many of the flow's fields they name, and then by how well they fit the
    other rows.
    """
    names = expected.names
    filled = [sum(map(bool, _tidy(row.cells))) for row in rows]
    body = _above_footer(rows)
    width, agreeing = Counter(len(row.cells) for row in reversed(body)).most_common(1)[0]
    usual = max(Counter(reversed(filled[: len(body)])).most_common(1)[0][0], min(width, 2))
    ranked = []
    for index, row in enumerate(rows[:HEADER_WITHIN_ROWS]):
        matches = len(set(names.match(_tidy(row.cells))) & set(names.known))
        # A title above the header fills fewer cells than the rows below it do.
        fits = filled[index] >= min(usual, max(filled))
        ranked.append(((matches, fits, agreeing / len(body) if width > 1 else 0.4), row))
    return max(ranked, key=lambda each: each[0])


def _above_footer(rows: Sequence[TableRow]) -> Sequence[TableRow]:
    """Returns the rows without the footer, which could outnumber a short table's data."""
    last = [(row.cells, row.line > above.line + above.height) for above, row in pairwise(rows)]
    last = last[-MAX_FOOTER_ROWS:]
    footers = FooterDetector(max((row.cells for row in rows), key=len))
    return rows[: len(rows) - len(last) + footers.count_data(last)]


class Table:
    """Turns the rows under a header into events with typed fields."""

    def __init__(
        self,
        header: list[str],
        where: str,
        expected: Expected,
        decimal: str | None,
        delimiter: str | None = None,
    ) -> None:
        """`delimiter` is None for formats that store cells separately. Raises FileError."""
        self._header = _tidy(header)
        self._folded = list(map(folded, _trimmed(self._header)))
        self._where = where
        self._fields = expected.fields
        self._read = set(expected.names.known)
        self._decimal = decimal
        self._delimiter = delimiter
        self._commas = delimiter == ";"
        self.columns, self._lists = _name_columns(self._header, where, expected)
        self._item_schemas = {name: items_of(self._fields[name]) for name in self._lists}
        self._listed = {index for indexes in self._lists.values() for index in indexes}
        self._inferred = set(filter(expected.is_inferred or (lambda _: False), self.columns))
        _check_required(self.columns, where, expected)
        self._enough = _enough_alone(self.columns, expected)

    def entries(self, rows: Iterable[TableRow], after: int) -> Iterator[Entry]:
        """Yields an entry for each row below the line `after`. Raises FileError."""
        below = (row for row in rows if row.line > after)
        sample = list(islice(below, SAMPLE_ROWS))
        self._commas = self._commas or self._has_decimal_commas(sample)
        footers, next_line = FooterDetector(self._header, self._enough), after + 1
        # Only the end of the table tells whether these are a footer.
        last = deque[tuple[TableRow, bool]]()
        for index, row in enumerate(chain(sample, below)):
            after_blank, next_line = row.line > next_line, row.line + row.height
            if index == 0 and is_rule(row.cells):
                yield _left_out(row)
            elif self._repeats_header(row):  # files that were joined end to end
                yield from self._ending(last, footers)
                footers, last = FooterDetector(self._header, self._enough), deque()
                is_exact = _tidy(row.cells) == self._header
                yield _left_out(row, REPEATED_HEADER if is_exact else NOT_DATA)
            else:
                last.append((row, after_blank))
                if len(last) > MAX_FOOTER_ROWS:
                    oldest, after_blank = last.popleft()
                    if not oldest.is_heading:
                        footers.note_data(oldest.once or oldest.cells, after_blank)
                    yield self._entry(oldest)
        yield from self._ending(last, footers)

    def typed(self, column: str, cell: str | None) -> dict[str, Json]:
        """Returns `{column: value}`, or `{}` if the default applies. Raises ValueError."""
        schema = self._fields[column]
        if cell and cell.strip():
            try:
                return {column: self._parse(cell, schema)}
            except ValueError as error:
                raise ValueError(f"column '{column}': {error}") from None
        return {} if "default" in schema else {column: _empty(column, cell, types_of(schema))}

    def _has_decimal_commas(self, rows: Sequence[TableRow]) -> bool:
        """Returns whether a numeric column has a cell like `12,5`, which makes `1.250` unsure."""
        fields = self._fields.items()
        numeric = {name for name, schema in fields if {"number", "integer"} & {*types_of(schema)}}
        cells = (pair for row in rows for pair in zip(self.columns, row.cells, strict=False))
        return any(column in numeric and has_decimal_comma(cell) for column, cell in cells)

    def _repeats_header(self, row: TableRow) -> bool:
        if not row.cells or folded(row.cells[0][:500]) not in self._folded:
            return False
        if sum(map(bool, self._folded)) < 2:
            return _tidy(row.cells) == self._header
        names = list(map(folded, _trimmed(_tidy(row.cells))))
        if names != self._folded and sorted(names) == sorted(self._folded):
            raise FileError(
                f"{self._where}: the header comes again on line {row.line}, with its columns in "
                "another order. Split the file there."
            )
        return names == self._folded

    def _ending(
        self, last: Sequence[tuple[TableRow, bool]], footers: FooterDetector
    ) -> Iterator[Entry]:
        """Yields the entries for a table's last rows, with its footer marked as left out."""
        rows = [(row, after_blank) for row, after_blank in last if not row.is_heading]
        data = footers.count_data([(row.once or row.cells, blank) for row, blank in rows])
        footer = {row.line for row, _ in rows[data:]}
        for row, _ in last:
            yield _left_out(row) if row.line in footer else self._entry(row)

    def _entry(self, row: TableRow) -> Entry:
        if row.is_heading:
            return _left_out(row)
        try:
            return Entry(row.line, self._event(row), raw=row.raw)
        except ValueError as error:
            return Entry(row.line, problem=str(error), raw=row.raw)

    def _event(self, row: TableRow) -> dict[str, Json]:
        if row.problem:
            raise ValueError(row.problem)
        columns, cells = self.columns, row.cells
        if not self._delimiter:
            columns = [*columns, *[""] * (len(cells) - len(columns))]
        elif len(cells) > len(columns) and any(map(str.strip, cells[len(columns) :])):
            raise ValueError(
                f"it has {len(cells)} cells, and the header has {len(columns)}. "
                f"Put quotes around a cell that holds {self._delimiter!r}"
            )
        event: dict[str, Json] = {}
        for index, column in enumerate(columns):
            cell = cells[index] if index < len(cells) else None
            if isinstance(cell, StoredCell) and cell.problem and column in self._read:
                raise ValueError(f"column '{column}' {cell.problem}")
            if index in self._listed:
                if column in self._lists:
                    event[column] = self._items(column, cells)
            elif column in self._fields:
                event |= self.typed(column, cell)
            elif cell and column in self._inferred:
                event[column] = self._infer(column, cell)
            elif column or cell:
                event[column or f"column_{index + 1}"] = str(cell or "")
        return event

    def _items(self, column: str, cells: list[str]) -> list[Json]:
        schema = self._item_schemas[column]
        given = [cells[index] for index in self._lists[column] if index < len(cells)]
        try:
            return [self._parse(cell, schema) for cell in given if cell.strip()]
        except ValueError as error:
            raise ValueError(f"column '{column}': {error}") from None

    def _infer(self, column: str, cell: str) -> Json:
        if isinstance(cell, StoredCell) and cell.number:
            return infer_cell(str(cell))
        try:
            return infer_cell(str(cell), self._decimal, self._commas)
        except ValueError as error:
            raise ValueError(f"column '{column}': {error}") from None

    def _parse(self, cell: str, schema: Schema) -> Json:
        if not (isinstance(cell, StoredCell) and cell.number):
            return parse_cell(str(cell), schema, self._decimal, self._commas)
        types = types_of(schema)
        if cell.is_rounded and "number" not in types:
            raise ValueError(
                f"{cell} is stored as a number, too long to keep all its digits. Store it as text"
            )
        return parse_cell(str(cell) if "string" in types else cell.number, schema, ".")


def _name_columns(
    header: list[str], where: str, expected: Expected
) -> tuple[list[str], dict[str, list[int]]]:
    """Returns a unique name for each column, and the columns of each array field.

    A repeated name gets a number, as in `Sprint`, `Sprint_2`.
    """
    names = expected.names
    columns = names.match(header)
    # Beside `text`, `Text` is a second column of that name. `amount %` is no second `amount`.
    exact = {_plain(name): name for name in columns if name in names.known}
    columns = [name if name in names.known else exact.get(_plain(name), name) for name in columns]
    lists = {}
    for field, schema in expected.fields.items():
        alike = [index for index, name in enumerate(columns) if folded(name) == folded(field)]
        alike = [i for i in alike if columns[i] == field or columns[i] not in names.known]
        if field in columns and len(alike) > 1 and "array" in types_of(schema):
            lists[field] = alike
    for column, copies in Counter(filter(None, columns)).items():
        for index in [i for i, name in enumerate(columns) if name == column][1:]:
            taken = set(map(folded, columns))
            free = next(name for n in count(2) if folded(name := f"{column}_{n}") not in taken)
            (columns[index],) = names.match([free])
        # Which of them the flow means is a guess, unless it reads the second one too.
        is_told = column in lists or names.match([f"{column}_2"])[0] in names.known
        if copies > 1 and column in names.known and not is_told:
            raise FileError(
                f"{where}: {copies} columns stand for '{column}'. Rename all but one, or give "
                "the field the type `array`."
            )
    return columns, lists


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name.casefold())


def _enough_alone(columns: list[str], expected: Expected) -> set[int]:
    """Returns the columns in which a single filled cell makes a valid event."""
    known = expected.names.known
    needed = {
        name
        for name in expected.required
        if "enum" in (schema := expected.fields[name])
        or not {"string", "null"} & {*types_of(schema)}
    }
    return {
        i for i, name in enumerate(columns) if (name in known or not known) and needed <= {name}
    }


def _check_required(columns: list[str], where: str, expected: Expected) -> None:
    if missing := [field for field in expected.required if field not in columns]:
        near = closest(missing[0], columns)
        fix = f"Rename the column '{near}'" if near else "Add a header row with that name"
        raise FileError(
            f"{where}: no column for the field{'s' * (len(missing) > 1)} {', '.join(missing)}. "
            f"The header has: {clip(', '.join(columns), 300)}. "
            f"{fix}, or give the field a `default`."
        )


def _empty(column: str, cell: str | None, types: list[str]) -> Json:
    """Returns the value of an empty or missing cell. Raises ValueError if the type has none."""
    if cell is not None and "string" in types:
        return cell
    if "null" in types:
        return None
    what = "is empty" if cell is not None else "is missing, as the row ends early"
    raise ValueError(f"column '{column}' {what}. Fill it, or give the field a `default`")


def _left_out(row: TableRow, code: str = NOT_DATA) -> Entry:
    problem = "it is a footer, a rule or a repeated header, and no data"
    return Entry(row.line, problem=problem, raw=row.raw, code=code)


def _trimmed(cells: list[str]) -> list[str]:
    """Returns the row without the empty cells at its end."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _tidy(cells: list[str]) -> list[str]:
    return [cell.strip().strip("\ufeff") for cell in cells]
