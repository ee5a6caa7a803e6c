"""Writes a batch's results in input order: JSON Lines, a JSON list, or a table."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO, TextIO

from agents_stream.batch.result_table import ResultTable
from agents_stream.batch.spool import Spool
from agents_stream.core.errors import FileError
from agents_stream.files.table_writer import write_table

SHEET_ROWS = 1_048_576
_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def check_output(path: Path | None, input_path: Path) -> None:
    """Before the work, so that no result is paid for and then has nowhere to go."""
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
    """Before the work too, once the rows are counted."""
    if path and path.suffix.lower() == ".xlsx" and rows >= SHEET_ROWS:
        raise FileError(
            f"--output {path} can't hold {rows:,} rows: a sheet has room for {SHEET_ROWS - 1:,}. "
            "Use .csv or .parquet."
        )


def write_results(spool: Spool, path: Path | None, *, for_excel: bool = False) -> None:
    """`for_excel` adds the byte order mark without which Excel misreads UTF-8."""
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
    # A device or a link is written in place. A file appears whole or not at all.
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
