"""Gives a sheet's merged cells their value in every place. The file has it in the first only."""

import sqlite3
from collections.abc import Iterable, Iterator

from openpyxl.utils import range_boundaries

from agents_stream.files.merged import Merged

Rows = Iterator[tuple[int, list[str]]]


class Merges:
    """They wait on disk, since every row of a sheet may have some."""

    def __init__(self, database: sqlite3.Connection, sheet: str, ranges: Iterable[str]) -> None:
        self._database = database
        self._sheet = sheet
        database.execute("CREATE TABLE IF NOT EXISTS merges (sheet, first, top, last, bottom)")
        rows = ((sheet, *range_boundaries(each)) for each in ranges)
        database.executemany("INSERT INTO merges VALUES (?, ?, ?, ?, ?)", rows)

    def fill(self, rows: Rows) -> Rows:
        """A row with no text of its own stays empty: it only makes the one above it taller."""
        query = "SELECT top, first, last, bottom FROM merges WHERE sheet = ? ORDER BY top"
        ranges = self._database.execute(query, (self._sheet,))
        coming = ranges.fetchone()
        begun: dict[int, tuple[int, int, Merged]] = {}  # by first column
        for number, cells in rows:
            while coming and coming[0] <= number:
                top, first, last, bottom = coming
                if top == number and first <= len(cells) and cells[first - 1].strip():
                    begun[first] = (last, bottom, Merged.like(cells[first - 1]))
                coming = ranges.fetchone()
            if begun and any(cell.strip() for cell in cells):
                begun = {first: each for first, each in begun.items() if each[1] >= number}
                for first, (last, _, cell) in begun.items():
                    cells += [""] * (last - len(cells))
                    cells[first - 1 : last] = [cell] * (last - first + 1)
            yield number, cells
