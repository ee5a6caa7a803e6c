"""Writes a batch's results in input order: JSON Lines, a JSON list, or a table."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO, TextIO

from pydantic_core import from_json

from agents_stream.batch.spool import Spool
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, decode
from agents_stream.files.table_writer import header_of, write_table

SHEET_ROWS = 1_048_576
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_OWN_COLUMNS = ("status", "error", "run_id")


class ResultTable:
    """A batch as a table. Each row has its input, then its output, then how its run ended."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._inputs: dict[str, None] = {}
        self._outputs: dict[str, None] = {}
        for event, output, _ in self._parts():
            self._inputs |= dict.fromkeys(event)
            self._outputs |= dict.fromkeys(output)
        self.header = header_of(self._inputs, self._outputs, _OWN_COLUMNS)

    def rows(self) -> Iterator[list[Json]]:
        for event, output, own in self._parts():
            yield [*map(event.get, self._inputs), *map(output.get, self._outputs), *own]

    def _parts(self) -> Iterator[tuple[dict[str, Json], dict[str, Json], list[Json]]]:
        for number, row, stored in self._spool.in_order():
            try:
                event = dict(decode(row).items())
            except (ValueError, AttributeError):
                event = {}
            if stored:
                result: Json = from_json(stored)
            else:
                status = "waiting" if self._spool.was_sent(number) else "not_started"
                result = {"status": status, "output": None}
            output, error = result["output"], result.get("error")
            if not isinstance(output, dict):
                output = {} if output is None else {"output": output}
            cause = error and f"{error['code']}: {error['message']}"
            yield event, output, [result["status"], cause, result.get("run_id")]


def check_output(path: Path | None, input_path: Path) -> None:
    """Raises FileError if `path` can't take the results. Call it before any row is paid for."""
    if path is None:
        return
    if path.exists() and input_path.exists() and path.samefile(input_path):
        raise FileError(f"--output {path} is the input file. Choose another name.")
    if path.suffix.lower() in (".xls", ".xlsm", ".xlsb", ".ods"):
        raise FileError(
            f"--output {path} can't be written. Use .xlsx, .csv, .tsv, .parquet, .json or .jsonl."
        )
    target = path if path.exists() else path.parent
    if path.is_dir() or not (path.parent.is_dir() and os.access(target, os.W_OK)):
        raise FileError(f"Can't write {path}. Name a file in a folder that you can write to.")


def check_room(path: Path | None, rows: int) -> None:
    """Raises FileError if the format of `path` can't hold this many rows."""
    if path and path.suffix.lower() == ".xlsx" and rows >= SHEET_ROWS:
        raise FileError(
            f"--output {path} can't hold {rows:,} rows: a sheet has room for {SHEET_ROWS - 1:,}. "
            "Use .csv or .parquet."
        )


def write_results(spool: Spool, path: Path | None, *, for_excel: bool = False) -> None:
    """Writes the results to `path` in the format of its suffix, or to stdout as JSON Lines.

    `for_excel` adds the byte order mark without which Excel misreads UTF-8. Raises FileError.
    """
    check_room(path, spool.total)
    suffix = path.suffix.lower() if path else ""
    try:
        with _replacing(path) as file:
            if suffix in (".xlsx", ".parquet"):
                _write_typed(ResultTable(spool), file, path, suffix)
                return
            encoding = "utf-8-sig" if for_excel and suffix in _DELIMITERS else "utf-8"
            with TextIOWrapper(file, encoding, newline="") as text:
                _write_text(spool, text, suffix)
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"Can't write {path or 'the results'}: {error.strerror or error}."
        raise FileError(f"{message} Repeat the command: no row is run again.") from None


def _write_text(spool: Spool, file: TextIO, suffix: str) -> None:
    if suffix in _DELIMITERS:
        table = ResultTable(spool)
        write_table(file, table.header, table.rows(), _DELIMITERS[suffix])
        return
    results = (result.decode() for *_, result in spool.in_order() if result)
    if suffix == ".json":
        file.write("[")
        file.writelines(f"{',' * bool(i)}\n{text}" for i, text in enumerate(results))
        file.write("\n]\n")
    else:
        file.writelines(f"{text}\n" for text in results)


def _write_typed(table: ResultTable, file: BinaryIO, path: Path | None, suffix: str) -> None:
    # openpyxl and pyarrow are slow to import.
    if suffix == ".xlsx":
        from agents_stream.files.xlsx.writer import write_xlsx as write
    else:
        from agents_stream.files.parquet.writer import write_parquet as write
    try:
        write(file, table.header, table.rows)
    except ValueError as error:
        raise FileError(
            f"Can't write {path}: {error}. Repeat the command with a .csv or .jsonl output: "
            "no row is run again."
        ) from None


@contextmanager
def _replacing(path: Path | None) -> Iterator[BinaryIO]:
    if path is None:
        with open(sys.stdout.fileno(), "wb", closefd=False) as file:
            yield file
        return
    # A device or a link is written in place. A regular file is replaced atomically.
    if path.is_symlink() or (path.exists() and not path.is_file()):
        with path.open("wb") as file:
            yield file
        return
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
