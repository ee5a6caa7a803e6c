"""Works out a document's format, and hands it to that format's reader."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import well_formed
from agents_stream.core.wording import clip, describe
from agents_stream.files.documents.html import read_html
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.office import read_office
from agents_stream.files.documents.page import Page
from agents_stream.files.documents.pdf import read_pdf
from agents_stream.files.documents.tables import read_csv
from agents_stream.files.documents.text import read_json, read_markdown, read_text

TEXT_VERSION = 3
"""Raise it when a reader's text changes, so that `index build` reads every file again."""

Reader = Callable[[bytes, str, Budget], list[Page]]

_READERS: dict[str, Reader] = {
    ".pdf": read_pdf,
    **dict.fromkeys((".docx", ".xlsx", ".xlsm"), read_office),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    **dict.fromkeys((".md", ".markdown", ".mdx"), read_markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), read_text),
    **dict.fromkeys((".csv", ".tsv"), read_csv),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
}
SUFFIXES = frozenset(_READERS)

_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\xad\ufeff]")
_LINE_ENDS = re.compile("\r\n|[\r\x0b\x0c]")


def extract(data: bytes, name: str, max_chars: int) -> list[Page]:
    """In this process, with no limit on memory or time. Raises FileError and MemoryError."""
    try:
        pages = _reader(data, name)(data, name, Budget(name, max_chars))
    except (FileError, MemoryError):
        raise
    except Exception as error:  # parsers fail on damaged files in every way there is
        raise FileError(
            f"{name} is damaged and can't be read ({clip(describe(error), 200)}). "
            "Open it in the program that made it, and save it again."
        ) from None
    tidied = [replace(p, text=_tidy(p.text), section=_tidy(p.section)) for p in pages]
    # Readers count only the text that can outgrow the file.
    Budget(name, max_chars).check(sum(len(page.text) for page in tidied))
    return [page for page in tidied if page.text]


def _reader(data: bytes, name: str) -> Reader:
    """The content outranks the suffix, which downloads and exports often get wrong."""
    if data.startswith(b"%PDF-"):
        return read_pdf
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_office
    if reader := _READERS.get(PurePosixPath(name).suffix.lower()):
        return reader
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)", data):
        return read_html
    return read_text


def _tidy(text: str) -> str:
    return _CONTROLS.sub("", _LINE_ENDS.sub("\n", well_formed(text))).strip()
