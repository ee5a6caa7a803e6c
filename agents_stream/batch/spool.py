"""Holds a batch's rows and results on disk, so memory doesn't grow with the file."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Result
from agents_stream.files.entries import FileRow
from agents_stream.steps.context import Usage

CHUNK_ROWS = 500
CHUNK_BYTES = 2 * 1024 * 1024


class Spool:
    """A temporary SQLite database of a batch's rows and results, with running totals."""

    def __init__(self, rows: Iterable[FileRow]) -> None:
        self.outcomes: Counter[str] = Counter()
        self.usage = Usage()
        self.versions: Counter[str] = Counter()
        self.continued_elsewhere = 0
        self.left_out: set[int] = set()
        """The numbers of the rows that are not data, such as footers."""
        self.was_sent: Callable[[int], bool] = lambda _number: True
        # An empty name gives a temporary file, which is deleted however the process ends.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE rows (number INTEGER PRIMARY KEY, line, value, code, message);
            CREATE TABLE results (number INTEGER PRIMARY KEY, status, value);
            """
        )
        try:
            self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", self._data_of(rows))
        except BaseException:
            self.close()
            raise
        self.total: int = self._db.execute("SELECT count(*) FROM rows").fetchone()[0]
        self.last: int = self._db.execute("SELECT max(number) FROM rows").fetchone()[0] or 0

    def _data_of(self, rows: Iterable[FileRow]) -> Iterator[tuple[Json, ...]]:
        for row in rows:
            if row.is_data:
                yield _columns(row)
            else:
                self.left_out.add(row.number)

    def close(self) -> None:
        self._db.close()

    @property
    def finished(self) -> int:
        return self.outcomes.total()

    def chunks(self, after: int = 0) -> Iterator[list[FileRow]]:
        """Yields the rows whose number is above `after`, in order, in lists of limited size."""
        query = "SELECT * FROM rows WHERE number > ? ORDER BY number LIMIT ?"
        while after < self.last:
            chunk, size = [], 0
            for columns in self._db.execute(query, (after, CHUNK_ROWS)):
                chunk.append(row := _row(*columns))
                if (size := size + len(row.value)) > CHUNK_BYTES:
                    break
            yield chunk
            after = chunk[-1].number

    def rows(self, numbers: Iterable[int]) -> list[FileRow]:
        query = "SELECT * FROM rows WHERE number = ?"
        return [_row(*self._db.execute(query, [number]).fetchone()) for number in numbers]

    def results_of(self, numbers: Iterable[int]) -> list[Result]:
        query = "SELECT value FROM results WHERE number = ?"
        found = (value for number in numbers for (value,) in self._db.execute(query, [number]))
        return list(map(Result.model_validate_json, found))

    def add(self, result: Result, value: bytes) -> None:
        """Stores a row's result and its JSON `value`. A second result for the row is ignored."""
        assert result.origin.row
        if result.origin.row.number in self.left_out:  # an earlier release ran footers too
            return
        entry = (result.origin.row.number, result.status, value)
        if self._db.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", entry).rowcount:
            self.outcomes[result.status] += 1
            self.usage += result.usage
            self.versions[result.flow_version] += 1
            self.continued_elsewhere += result.continued_under is not None

    def in_order(self) -> Iterator[tuple[int, bytes, bytes | None]]:
        """Yields each row's number, its JSON and its result's JSON or None, in input order."""
        query = "SELECT number, rows.value, results.value FROM rows LEFT JOIN results"
        return self._db.execute(f"{query} USING (number) ORDER BY number")

    def failures(self, limit: int) -> list[Result]:
        query = "SELECT value FROM results WHERE status = 'failed' ORDER BY number LIMIT ?"
        return [Result.model_validate_json(value) for (value,) in self._db.execute(query, (limit,))]


def _row(number: int, line: int, value: bytes, code: str | None, message: str) -> FileRow:
    return FileRow(number, line, value, RunError(code, message) if code else None)


def _columns(row: FileRow) -> tuple[int, int, bytes, str | None, str | None]:
    if row.problem is None:
        return row.number, row.line, row.value, None, None
    message = row.problem.message.encode(errors="replace").decode()
    return row.number, row.line, row.value, row.problem.code, message
