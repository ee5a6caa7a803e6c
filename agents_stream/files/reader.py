"""Streams a user's file as rows. A bad row fails alone; a bad file raises FileError."""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from agents_stream.core.errors import FileError, RunError
from agents_stream.core.fields import Shape, object_of
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import encode
from agents_stream.core.wording import clip, plural
from agents_stream.files.encoding import detect_encoding
from agents_stream.files.entries import (
    NOT_DATA,
    REPEATED_HEADER,
    Entry,
    Expected,
    FileRow,
    ReadOptions,
)
from agents_stream.files.json_reader import read_json
from agents_stream.files.table_reader import read_table

FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"} | dict.fromkeys(
    (".json", ".jsonl", ".ndjson"), "json"
)
_SIGNATURES = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}
# These formats have no encoding to detect, so this only sets that of a CSV of their results.
# Someone who sends a workbook will open that CSV in Excel, which needs a byte order mark.
_ENCODINGS = {"xlsx": "utf-8-sig", "parquet": "utf-8"}
_SHOWN_LINES = 10


class InputFile:
    """A table or a JSON file, whose rows are read as events and validated."""

    def __init__(self, path: Path, name: str, expected: Expected, options: ReadOptions) -> None:
        self.name = name
        with path.open("rb") as file:
            self._binary = _SIGNATURES.get(file.read(4))
        if options.sheet is not None and self._binary != "xlsx":
            raise FileError(f"{name} is not an Excel workbook. Leave out --sheet.")
        self.encoding = (
            _ENCODINGS[self._binary]
            if self._binary
            else options.encoding or detect_encoding(path, name)
        )
        self._path = path
        self._expected = expected
        self._options = options
        self._shape = Shape(
            object_of(expected.fields, others=True) | {"required": expected.required}
        )
        self._unit = "row" if self._binary else "line"
        self._left_out = 0
        self._first_left_out: list[str] = []
        try:
            "".encode(self.encoding)
        except LookupError:
            raise FileError(
                f"--encoding {self.encoding} is unknown. Try utf-8 or cp1252."
            ) from None

    def digest(self) -> str:
        """Returns a hash of the file's content and the read options."""
        with self._path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        *others, sheet = vars(self._options).values()
        return stable_id(content, *others, *[sheet] * bool(sheet))

    def rows(self) -> Iterator[FileRow]:
        """Yields the rows of data. A line that is left out leaves a gap in their numbers."""
        return (row for row in self.all_rows() if row.is_data)

    def all_rows(self) -> Iterator[FileRow]:
        """Yields footers and other left-out lines too, since stored batches number those."""
        number, self._left_out, self._first_left_out = 0, 0, []
        for entry in self._entries():
            if entry.code in (NOT_DATA, REPEATED_HEADER):
                self._note_left_out(entry)
            if entry.code != REPEATED_HEADER:
                yield self._row(number := number + 1, entry)

    def notes(self) -> list[str]:
        """Returns notes on what was guessed and left out. Call it after reading the rows."""
        notes = []
        if not (self._options.encoding or self.encoding.startswith("utf-8")):
            notes.append(
                f"{self.name} is read as {self.encoding}. If its text looks wrong, set --encoding."
            )
        if self._left_out:
            more = self._left_out - len(self._first_left_out)
            shown = "; ".join([*self._first_left_out, *[f"and {more:,} more"] * bool(more)])
            fix = "unmerge it and move" if self._binary == "xlsx" else "move"
            notes.append(
                f"{self.name}: left out {plural(self._left_out, self._unit)} of footers or "
                f"headers: {shown}. If one is data, {fix} it above another row."
            )
        return notes

    def _note_left_out(self, entry: Entry) -> None:
        self._left_out += 1
        if self._left_out <= _SHOWN_LINES:
            text = clip(" ".join(entry.raw.split()), 100)
            self._first_left_out.append(f"{self._unit} {entry.line}, {text!r}")

    def _entries(self) -> Iterator[Entry]:
        # openpyxl and pyarrow are slow to import.
        if self._binary == "xlsx":
            from agents_stream.files.xlsx.reader import read_xlsx

            yield from read_xlsx(self._path, self.name, self._expected, self._options)
        elif self._binary == "parquet":
            from agents_stream.files.parquet.reader import read_parquet

            yield from read_parquet(self._path, self.name, self._expected, self._options)
        else:
            with self._path.open(
                encoding=self.encoding, errors="surrogateescape", newline=""
            ) as file:
                try:
                    yield from self._text_entries(file)
                except UnicodeError as error:
                    message = f"{self.name} is not valid {self.encoding} ({error})."
                    raise FileError(f"{message} Save it as UTF-8, or set --encoding.") from None

    def _text_entries(self, file: TextIO) -> Iterator[Entry]:
        suffix = Path(self.name).suffix.lower()
        kind = self._options.format or FORMATS.get(suffix)
        if kind is None:
            kind = "json" if file.read(4096).lstrip().startswith(("{", "[")) else "csv"
            file.seek(0)
            if kind == "csv" and suffix in (".yaml", ".yml"):
                raise FileError(
                    f"{self.name} is YAML, which is not read as rows. Save it as CSV, TSV, XLSX, "
                    "Parquet, JSON Lines or a JSON list."
                )
        if kind == "json":
            return read_json(file, self.name, self._expected)
        options = ReadOptions(**vars(self._options) | {"format": kind})
        return read_table(file, self.name, self._expected, options)

    def _row(self, number: int, entry: Entry) -> FileRow:
        code, problem = entry.code, entry.problem
        try:
            value = entry.raw.encode() if problem else encode(entry.event)
        except ValueError:
            value = (entry.raw or str(entry.event)).encode(errors="surrogateescape")
            if code != NOT_DATA:
                code, fix = "undecodable", "Save the file as UTF-8, or set --encoding"
                problem = f"it has bytes that are not {self.encoding}. {fix}"
        if not problem:
            try:
                self._shape.accept(entry.event)
            except ValueError as error:
                problem = str(error)
        message = f"{self.name}, {self._unit} {entry.line}: {problem}."
        return FileRow(number, entry.line, value, RunError(code, message) if problem else None)


@contextmanager
def open_input(
    path: Path, expected: Expected, options: ReadOptions | None = None
) -> Iterator[InputFile]:
    """Opens a file, or standard input for `-`. Raises FileError.

    A pipe is copied to a temporary file first, since the input is read more than once.
    """
    options = options or ReadOptions()
    piped = str(path) == "-"
    with tempfile.NamedTemporaryFile() as copy:
        try:
            if piped or not path.is_file():
                with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as pipe:
                    shutil.copyfileobj(pipe, copy)
                copy.flush()
                file = InputFile(
                    Path(copy.name), "stdin" if piped else str(path), expected, options
                )
            else:
                file = InputFile(path, str(path), expected, options)
        except OSError as error:
            raise FileError(f"Can't read {path}: {error.strerror}. Check the path.") from None
        yield file
