"""Works out how a text file is encoded."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

from agents_stream.core.errors import FileError

_CHUNK = 1024 * 1024
_SAMPLE_BYTES = 64 * 1024
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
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
# Curly quotes, dashes and the like end a word in every Windows code page.
_WORD = re.compile(rb"[^\x00-?\x80\x84\x85\x91-\x97\x99]{2,}")


def detect_encoding(path: Path, name: str) -> str:
    with path.open("rb") as file:
        return encoding_of(file, name)


def encoding_of(file: BinaryIO, name: str) -> str:
    """Returns the name of the file's Python codec. Raises FileError if it is not text."""
    head = file.read(4096)
    for start, what in _NOT_TEXT.items():
        if head.startswith(start):
            raise FileError(f"{name} is {what}. Save it as CSV or JSON Lines.")
    is_unicode = head.startswith(_MARKS) or head.count(0) > len(head) / 8
    if not is_unicode and _is_utf8(file):
        return "utf-8"
    import chardet  # slow to import, and most files have no need of it

    found = chardet.detect(
        head if is_unicode else _sample(file),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
        empty_input_encoding="cp1252",
    )
    if found["encoding"] is None:
        raise FileError(f"{name} is not text. Save it as CSV or JSON Lines, in UTF-8.")
    return found["encoding"]


def _is_utf8(file: BinaryIO) -> bool:
    """Returns whether the file is mostly valid UTF-8.

    chardet would rule UTF-8 out because of one damaged row, when only that row should fail.
    """
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    valid = invalid = 0
    while chunk := file.read(_CHUNK):
        if not (text := decoder.decode(chunk)).isascii():
            valid += len(_DECODED.findall(text))
            invalid += len(_UNDECODED.findall(text))
    invalid += len(decoder.decode(b"", final=True))
    return invalid <= 20 * valid


def _sample(file: BinaryIO) -> bytes:
    """Returns the words of the non-ASCII lines. IDs and ASCII lines would mislead chardet."""
    file.seek(0)
    sample = bytearray()
    while len(sample) < _SAMPLE_BYTES and (line := file.readline(_CHUNK)):
        if not line.isascii() and not (words := b" ".join(_WORD.findall(line))).isascii():
            sample += words + b" "
    return bytes(sample.rstrip())
