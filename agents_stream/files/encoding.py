"""Works out how a text file is encoded."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

from agents_stream.core.errors import FileError

_CHUNK = 1024 * 1024
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or another zip archive",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
}
# What the `surrogateescape` error handler leaves in place of a byte.
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")


def detect_encoding(path: Path, name: str) -> str:
    with path.open("rb") as file:
        return encoding_of(file, name)


def encoding_of(file: BinaryIO, name: str) -> str:
    head = file.read(4096)
    for start, what in _NOT_TEXT.items():
        if head.startswith(start):
            raise FileError(f"{name} is {what}. Save it as CSV or JSON Lines.")
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if head[1::2].count(0) > len(head) / 8:
        return "utf-16-le"
    if head[::2].count(0) > len(head) / 8:
        return "utf-16-be"
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    valid = invalid = 0
    while chunk := file.read(_CHUNK):
        if not (text := decoder.decode(chunk)).isascii():
            valid += len(_DECODED.findall(text))
            invalid += len(_UNDECODED.findall(text))
    invalid += len(decoder.decode(b"", final=True))
    # Windows-1252 text is hardly ever valid UTF-8 by chance. In a mixed file, bad rows fail alone.
    return "cp1252" if invalid > 20 * valid else "utf-8"
