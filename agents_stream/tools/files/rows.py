"""The table that `batch_transform` works on, read as a batch's input is."""

import io
import tempfile
from collections.abc import Mapping
from pathlib import Path

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, decode
from agents_stream.files.entries import Expected, FileRow, ReadOptions
from agents_stream.files.table_writer import header_of, write_table
from agents_stream.tools.files.base import File
from agents_stream.tools.files.progress import RowResult

# Rows repeat their columns' names, and a workbook or a Parquet file is compressed.
_GROWTH = 10


class Rows:
    """Its methods block."""

    def __init__(self, file: File, max_rows: int, max_size: int) -> None:
        """Raises FileError."""
        from agents_stream.files.reader import InputFile  # `check` has no need of the readers

        self.all: list[FileRow] = []
        self._columns: dict[str, None] = {}
        size = 0
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(file.data)
            copy.flush()
            table = InputFile(Path(copy.name), file.format_name, Expected(), ReadOptions())
            self.digest = table.digest()
            self._encoding = "utf-8" if table.encoding == "utf-8" else "utf-8-sig"
            # Nobody would see a note, so a footer shows in the result as a failed row.
            for row in table.all_rows():
                size += len(row.value)
                if row.number > max_rows or size > _GROWTH * max_size:
                    limit = "the tool's `max_rows`" if row.number > max_rows else "`files.max_size`"
                    raise FileError(
                        f"{file.name} passes {limit} at row {row.number:,}. Raise that, or send "
                        "the file through a flow with `agents-stream run`."
                    )
                self.all.append(row)
                if not row.problem:
                    self._columns |= dict.fromkeys(decode(row.value))

    def as_csv(self, added: list[str], results: Mapping[int, RowResult]) -> bytes:
        columns = list(self._columns) or ["row"] * bool(self.all)

        def cells(row: FileRow) -> list[Json]:
            # A row that can't be read is kept whole, in the first column.
            raw = row.value.decode(errors="replace").strip("\r\n")
            given = {columns[0]: raw} if row.problem else decode(row.value)
            result = results[row.number]
            new = map(result.cells.get, added)
            return [*map(given.get, columns), *new, result.status, result.error]

        text = io.StringIO(newline="")
        write_table(text, header_of(columns, added, ("status", "error")), map(cells, self.all))
        return text.getvalue().encode(self._encoding, errors="replace")
