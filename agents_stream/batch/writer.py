"""Writes a batch's results in input order: JSON Lines, a JSON list, CSV or TSV."""

import csv
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pydantic_core import from_json

from agents_stream.batch.spool import Spool
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, as_text, decode

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_OWN_COLUMNS = ("status", "error", "run_id")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


def check_output(path: Path | None, input_path: Path) -> None:
    """Before the work, so that no result is paid for and then has nowhere to go."""
    if path is None:
        return
    if path.exists() and input_path.exists() and path.samefile(input_path):
        raise FileError(f"--output {path} is the input file. Choose another name.")
    if path.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise FileError(f"--output {path} can't be written. Use .csv, .tsv, .json or .jsonl.")
    target = path if path.exists() else path.parent
    if path.is_dir() or not (path.parent.is_dir() and os.access(target, os.W_OK)):
        raise FileError(f"Can't write {path}. Name a file in a folder that you can write to.")


def write_results(spool: Spool, path: Path | None, *, for_excel: bool = False) -> None:
    """`for_excel` adds the byte order mark without which Excel misreads UTF-8."""
    suffix = path.suffix.lower() if path else ""
    try:
        with _replacing(
            path, "utf-8-sig" if for_excel and suffix in _DELIMITERS else "utf-8"
        ) as file:
            results = (result.decode() for _, result in spool.in_order() if result)
            if suffix in _DELIMITERS:
                _write_table(spool, file, _DELIMITERS[suffix])
            elif suffix == ".json":
                file.write("[")
                file.writelines(f"{',' * bool(i)}\n{text}" for i, text in enumerate(results))
                file.write("\n]\n")
            else:
                file.writelines(f"{text}\n" for text in results)
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"Can't write {path or 'the results'}: {error.strerror}."
        raise FileError(f"{message} Repeat the command: no row is run again.") from None


@contextmanager
def _replacing(path: Path | None, encoding: str) -> Iterator[TextIO]:
    if path is None:
        with open(sys.stdout.fileno(), "w", encoding=encoding, closefd=False) as file:
            yield file
        return
    # A device or a link is written in place. A file appears whole or not at all.
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if in_place else path.with_name(f".{path.name}.part")
    with draft.open("w", encoding=encoding, newline="") as file:
        yield file
    if not in_place:
        draft.replace(path)


def _write_table(spool: Spool, file: TextIO, delimiter: str) -> None:
    inputs: dict[str, None] = {}
    outputs: dict[str, None] = {}
    for event, output, _ in _table_rows(spool):
        inputs |= dict.fromkeys(event)
        outputs |= dict.fromkeys(output)
    header = [f"input.{n}" if n in outputs or n in _OWN_COLUMNS else n for n in inputs]
    header += [f"output.{name}" if name in _OWN_COLUMNS else name for name in outputs]
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(map(_cell, [*header, *_OWN_COLUMNS]))
    for event, output, own in _table_rows(spool):
        writer.writerow(map(_cell, [*map(event.get, inputs), *map(output.get, outputs), *own]))


def _table_rows(spool: Spool) -> Iterator[tuple[dict[str, Json], dict[str, Json], list[Json]]]:
    for row, stored in spool.in_order():
        try:
            event = dict(decode(row).items())
        except (ValueError, AttributeError):
            event = {}
        result: Json = from_json(stored) if stored else {"status": "waiting", "output": None}
        output, error = result["output"], result.get("error")
        if not isinstance(output, dict):
            output = {} if output is None else {"output": output}
        cause = error and f"{error['code']}: {error['message']}"
        yield event, output, [result["status"], cause, result.get("run_id")]


def _cell(value: Json) -> str:
    """A leading apostrophe makes a spreadsheet show the text in place of running it."""
    text = as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
