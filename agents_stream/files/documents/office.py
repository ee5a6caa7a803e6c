"""Reads Word and Excel files, which are zip archives of XML."""

import datetime
import warnings
import zipfile
from contextlib import closing
from io import BytesIO

from agents_stream.core.errors import FileError
from agents_stream.files.documents.html import parse_html
from agents_stream.files.documents.page import Page
from agents_stream.files.documents.tables import label_rows

MAX_UNPACKED_BYTES = 256 * 1024 * 1024
# Real documents shrink some 5 to 40 times. Small ones may do as they like.
MAX_RATIO = 100
_SMALL_BYTES = 8 * 1024 * 1024
# A tiny file can have a cell in the last column of every row.
MAX_CELLS = 5_000_000


def read_office(data: bytes, name: str) -> list[Page]:
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise FileError(f"{name} is encrypted. Save a copy without a password.")
        raise FileError(f"{name} is in an old Office format. Save it as DOCX, XLSX or PDF.")
    with zipfile.ZipFile(BytesIO(data)) as archive:
        parts = archive.infolist()
    # The declared sizes can be trusted, since zipfile never reads past them.
    unpacked = sum(part.file_size for part in parts)
    if unpacked > min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_RATIO * len(data))):
        raise FileError(
            f"{name} would unpack from {len(data):,} to {unpacked:,} bytes, as a zip bomb does. "
            "If it is a real document, split it, or save it as PDF or CSV."
        )
    folders = {part.filename.partition("/")[0] for part in parts}
    if "word" in folders:
        return _read_word(data)
    if "xl" in folders:
        return _read_workbook(data, name)
    raise FileError(
        f"{name} is a zip archive, but not a DOCX or XLSX file. Unpack it, or save it as PDF."
    )


def _read_word(data: bytes) -> list[Page]:
    import mammoth

    converted = mammoth.convert_to_html(
        BytesIO(data),
        style_map="p[style-name='Title'] => h1:fresh",
        convert_image=lambda image: [],
        include_embedded_style_map=False,
        external_file_access=False,
    )
    return parse_html(converted.value)


def _read_workbook(data: bytes, name: str) -> list[Page]:
    import openpyxl

    # It warns of styles and extensions that it drops, none of which is text.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    pages, cells = [], 0
    with closing(openpyxl.load_workbook(BytesIO(data), read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs declare them wrong
                rows = []
                for row in sheet.iter_rows():
                    if (cells := cells + max(len(row), 1)) > MAX_CELLS:
                        raise FileError(
                            f"{name}, sheet '{sheet.title}': the workbook spans over "
                            f"{MAX_CELLS:,} cells. Delete unused rows and columns, or split it."
                        )
                    rows.append([_shown(cell.value, cell.number_format) for cell in row])
                pages.append(Page(label_rows(rows), None, sheet.title))
    return pages


def _shown(value: object, number_format: str | None) -> str:
    """A cell as its reader would understand it."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and isinstance(value, int | float):
        if (number_format or "").endswith("0%"):
            return f"{value * 100:.15g}%"
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    return "" if value is None else str(value)
