"""Reads Word and Excel files, which are zip archives of XML."""

import html
import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import TYPE_CHECKING

from agents_stream.core.errors import FileError
from agents_stream.files.documents.html import parse_html
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.page import Page
from agents_stream.files.documents.tables import label_rows

if TYPE_CHECKING:
    from agents_stream.files.xlsx.workbook import Sheet

MAX_UNPACKED_BYTES = 256 * 1024 * 1024
# Real documents compress 5 to 40 times. The ratio is checked only above _SMALL_BYTES, unpacked.
MAX_RATIO = 100
_SMALL_BYTES = 8 * 1024 * 1024
# A tiny file can have a cell in the last column of every row.
MAX_CELLS = 5_000_000
MAX_WORD_XML_BYTES = 64 * 1024 * 1024
# mammoth holds all elements in memory, at about 1 KB each.
MAX_WORD_ELEMENTS = 500_000

_WORD_TEXT = re.compile(rb"<w:t(?: [^<>]*)?>([^<]*)")
# Removed before mammoth runs: formatting, which is most of the XML, and bookmarks, which make
# mammoth drop a table's merges if they lie between its rows or cells.
_NO_TEXT = re.compile(
    rb"<w:(?:bookmarkStart|bookmarkEnd|proofErr|rFonts|sz|szCs|lang|color|spacing|jc|ind|shd|tcW"
    rb'|vAlign|cnfStyle|top|left|bottom|right)(?: [^<>]*)?/>| w(?::rsid\w*|14:\w+Id)="\w*"'
)
# mammoth ignores that a row may start in a later column, so an empty cell is inserted there.
_LATE_START = re.compile(rb'<w:gridBefore w:val="([1-9]\d?)"/>(?:<[^<>]*/>|\s)*</w:trPr>')
_EMPTY_CELL = rb'\g<0><w:tc><w:tcPr><w:gridSpan w:val="\1"/></w:tcPr></w:tc>'
# mammoth drops shading, so a shaded cell is marked with a noncharacter that reaches the HTML.
_SHADED = re.compile(
    rb'<w:shd [^<>]*w:fill="(?!auto|FFFFFF|ffffff)[^<>]*/>'
    rb"(?:</?w:(?!tcPr|p\b|r\b|tr\b|tc\b)[^<>]*>|\s)*+</w:tcPr>"
)
_SHADE = "<w:t>\ufdd0</w:t>".encode()


def read_office(data: bytes, name: str, budget: Budget) -> list[Page]:
    """Reads a DOCX or XLSX file. Raises FileError if it is encrypted, too old or a zip bomb."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise FileError(f"{name} is encrypted. Save a copy without a password.")
        raise FileError(f"{name} is in an old Office format. Save it as DOCX, XLSX or PDF.")
    with zipfile.ZipFile(BytesIO(data)) as archive:
        # The declared sizes can be trusted, since zipfile never returns more.
        unpacked = sum(part.file_size for part in archive.infolist())
        if unpacked > min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_RATIO * len(data))):
            raise FileError(
                f"{name} would unpack from {len(data):,} to {unpacked:,} bytes, as a zip bomb "
                "does. If it is a real document, split it, or save it as PDF or CSV."
            )
        folders = {part.partition("/")[0] for part in archive.namelist()}
        if "word" in folders:
            return _read_word(archive, name, budget)
        if "xl" in folders:
            return _read_workbook(archive, name, budget)
    raise FileError(
        f"{name} is a zip archive, but not a DOCX or XLSX file. Unpack it, or save it as PDF."
    )


def _read_word(archive: zipfile.ZipFile, name: str, budget: Budget) -> list[Page]:
    import mammoth

    parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    if sum(part.file_size for part in parts) > MAX_WORD_XML_BYTES:
        raise _too_much(name, f"{MAX_WORD_XML_BYTES:,} bytes")
    elements = 0
    with zipfile.ZipFile(prepared := BytesIO(), "w") as copy:
        for part in parts:
            marked = _NO_TEXT.sub(b"", _SHADED.sub(rb"\g<0>" + _SHADE, archive.read(part)))
            marked = marked.replace(b"<w:rPr></w:rPr>", b"")
            marked = re.sub(rb'<w:dstrike(?: w:val="(?:1|true|on)")?/>', b"<w:strike/>", marked)
            xml = marked.replace(_SHADE, b"")
            # mammoth can't be stopped halfway.
            if part.filename.startswith("word/document"):
                budget.check(_least_chars(xml))
            if (elements := elements + xml.count(b"<") - xml.count(b"</")) > MAX_WORD_ELEMENTS:
                raise _too_much(name, f"{MAX_WORD_ELEMENTS:,} elements")
            copy.writestr(part.filename, _LATE_START.sub(_EMPTY_CELL, marked))
    converted = mammoth.convert_to_html(
        prepared,
        style_map="p[style-name='Title'] => h1:fresh",
        convert_image=lambda image: [],
        include_embedded_style_map=False,
        external_file_access=False,
    )
    # In Word, unlike HTML, a cell can span from the header's rows into the others.
    markup = re.sub("</?t(?:head|body)>", "", converted.value)
    return parse_html(markup.replace(">\ufdd0", " bgcolor=gray>"), budget)


def _too_much(name: str, limit: str) -> FileError:
    return FileError(f"{name} holds over {limit} of XML. Split it, or save it as PDF.")


def _least_chars(xml: bytes) -> int:
    """Returns a lower bound on the length of a Word document's text.

    Text boxes are counted once, though they are stored twice, for old and for new programs.
    """
    xml = re.sub(rb"(?s)<mc:Choice\b.*?</mc:Choice>", b"", xml)
    texts = (html.unescape(run[1].decode(errors="ignore")) for run in _WORD_TEXT.finditer(xml))
    return sum(len(text) - text.count(" ") for text in texts)


def _read_workbook(archive: zipfile.ZipFile, name: str, budget: Budget) -> list[Page]:
    from agents_stream.files.xlsx.workbook import Workbook  # openpyxl is slow to import

    cells = 0

    def rows(sheet: "Sheet") -> Iterator[list[str]]:
        nonlocal cells
        for _, row in book.rows(sheet):
            if (cells := cells + max(len(row), 1)) > MAX_CELLS:
                raise FileError(
                    f"{name}, sheet '{sheet.name}': the workbook spans over "
                    f"{MAX_CELLS:,} cells. Delete unused rows and columns, or split it."
                )
            yield row

    with Workbook(archive, name, as_shown=True) as book:
        sheets = [sheet for sheet in book.sheets if sheet.is_visible]
        return [Page(label_rows(rows(sheet), budget), None, sheet.name) for sheet in sheets]
