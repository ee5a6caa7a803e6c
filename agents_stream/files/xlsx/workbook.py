"""Streams the cells of a workbook.

openpyxl and python-calamine both keep every distinct text in memory, and give a formula that was
never calculated as an empty cell. So the XML is parsed here, and the texts are kept on disk.
"""

import posixpath
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.escape import unescape

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import well_formed
from agents_stream.files.merged import MergedCell
from agents_stream.files.table import StoredCell
from agents_stream.files.xlsx.numbers import NumberFormat
from agents_stream.files.xlsx.parts import MAX_PIECE_BYTES, XmlParts

# Real workbooks compress 5 to 40 times. The ratio is checked only above FREE_BYTES, unpacked.
MAX_RATIO = 100
FREE_BYTES = 256 * 1024 * 1024
# An empty cell takes no room in the file, but a place in its row's list.
_CELL_BYTES = 8
_MAX_STYLES = 200_000
_TEXTS_AT_ONCE = 100
_UNCALCULATED = "holds a formula with no stored result. Open the file in a spreadsheet, and save it"
_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    name: str
    part: str
    is_visible: bool


class Workbook:
    """An open XLSX file. Use it as a context manager.

    Besides FileError, it raises the errors of zipfile and of the XML parser, and KeyError for a
    missing part.
    """

    def __init__(self, archive: ZipFile, name: str, *, as_shown: bool = False) -> None:
        """`as_shown` gives cells as a person sees them, rather than as values for a flow."""
        self._parts = XmlParts(archive, name)
        self._name = name
        self._as_shown = as_shown
        packed = sum(part.compress_size for part in archive.infolist())
        self._max_bytes = max(FREE_BYTES, MAX_RATIO * packed)
        if sum(part.file_size for part in archive.infolist()) > self._max_bytes:
            raise self._too_large(name, "it unpacks")
        main = dict(self._relations("").values())["officeDocument"]
        relations = self._relations(main)
        parts, book = dict(relations.values()), self._parts.whole(main)
        # Strict workbooks have another namespace than the usual ones.
        self._ns = book.tag.removesuffix("workbook")
        self.sheets = []
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            kind, part = relations.get(link, ("", ""))
            if kind == "worksheet":
                is_visible = sheet.get("state", "visible") == "visible"
                self.sheets.append(Sheet(sheet.attrib["name"], part, is_visible))
        from_1904 = any(e.get("date1904") in ("1", "true") for e in book.iterfind("{*}workbookPr"))
        self._general = NumberFormat(0, None, from_1904, as_shown)
        self._formats = self._read_formats(parts["styles"], from_1904) if "styles" in parts else {}
        self._texts_part = parts.get("sharedStrings")
        self._merges: dict[Sheet, MergedRanges] = {}

    def __enter__(self) -> "Workbook":
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE texts (number INTEGER PRIMARY KEY, text)")
        self._items = self._parts.stream(self._texts_part or "xl/sharedStrings.xml")
        self._texts = enumerate(map(self._rich_text, self._items))
        return self

    def __exit__(self, *_: object) -> None:
        self._items.close()
        self._database.close()

    def rows(self, sheet: Sheet) -> Generator[tuple[int, list[str]], None, None]:
        """Yields each row's number and its cells, up to the last one that is not empty.

        A merged cell is repeated in every position that it covers.
        """
        if sheet not in self._merges:
            ranges = self._parts.merged_ranges(sheet.part)
            self._merges[sheet] = MergedRanges(self._database, sheet.part, ranges)
        total = 0
        for number, cells in self._merges[sheet].fill(self._stored_rows(sheet)):
            # A text is stored once, however many cells have it.
            total += self._size_of(sheet, number, cells)
            if total > self._max_bytes:
                where = f"{self._name}, sheet '{sheet.name}', row {number}"
                raise self._too_large(where, "the cells so far expand")
            yield number, cells

    def _stored_rows(self, sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
        number = 0
        for row in self._parts.stream(sheet.part, "sheetData"):
            number, column, chars = int(row.get("r", number + 1)), 0, 0
            cells: list[str] = []
            for cell in row.iterfind(f"{self._ns}c"):
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                if text := self._text_of(cell):
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = text
                    if (chars := chars + len(text)) > MAX_PIECE_BYTES:
                        self._size_of(sheet, number, cells)
            yield number, cells

    def _size_of(self, sheet: Sheet, number: int, cells: list[str]) -> int:
        """Returns the row's rough size in memory. Raises FileError if it is too long."""
        if (chars := sum(map(len, cells))) > MAX_PIECE_BYTES:
            raise FileError(
                f"{self._name}, sheet '{sheet.name}', row {number}: it has over "
                f"{MAX_PIECE_BYTES:,} characters. Shorten or delete it."
            )
        return chars + _CELL_BYTES * len(cells)

    def _too_large(self, where: str, what: str) -> FileError:
        return FileError(
            f"{where}: {what} to over {self._max_bytes:,} bytes, the limit for a workbook of its "
            "size. Split it, or save the sheet as CSV."
        )

    def _shared_text(self, number: int) -> str:
        """Returns a shared string. The table of them is read only as far as it is needed."""
        query = "SELECT text FROM texts WHERE number = ?"
        while not (found := self._database.execute(query, (number,)).fetchone()):
            more = islice(self._texts, _TEXTS_AT_ONCE)
            if self._database.executemany("INSERT INTO texts VALUES (?, ?)", more).rowcount < 1:
                raise ValueError(f"it has no text number {number}")
        return str(found[0])

    def _text_of(self, cell: Element) -> str:
        kind, value = cell.get("t", "n"), cell.findtext(f"{self._ns}v")
        if kind == "inlineStr" and (inline := cell.find(f"{self._ns}is")) is not None:
            return self._rich_text(inline)
        if not value:
            formula = cell.findtext(f"{self._ns}f")
            if formula is None or self._as_shown or (kind == "str" and value is not None):
                return ""
            return StoredCell.of(f"={formula}", problem=_UNCALCULATED)
        match kind:
            case "s":
                return self._shared_text(int(value))
            case "n":
                return self._formats.get(cell.get("s", "0"), self._general).show(value)
            case "b":
                return "true" if value in ("1", "true") else "false"
            case "e":
                return StoredCell.of(value, problem=f"holds the error {value}. Mend its formula")
        return _unescaped(value)

    def _rich_text(self, item: Element) -> str:
        """Returns the text of all the item's runs, without its phonetic guides."""
        runs = [item, *item.findall(f"{self._ns}r")]
        return _unescaped("".join(run.findtext(f"{self._ns}t") or "" for run in runs))

    def _relations(self, part: str) -> dict[str, tuple[str, str]]:
        """Returns the kind and the name of each part that this one links to, by link ID."""
        folder, name = posixpath.split(part)
        links = self._parts.whole(posixpath.join(folder, "_rels", f"{name}.rels"))
        return {
            link.attrib["Id"]: (
                link.attrib["Type"].rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in links
        }

    def _read_formats(self, part: str, from_1904: bool) -> dict[str, NumberFormat]:
        def listed(section: str) -> Iterator[Element]:
            return islice(self._parts.stream(part, section), _MAX_STYLES)

        @cache
        def format_of(id: int) -> NumberFormat:
            return NumberFormat(id, codes.get(id), from_1904, self._as_shown)

        codes = {int(each.attrib["numFmtId"]): each.get("formatCode") for each in listed("numFmts")}
        ids = (int(style.get("numFmtId", 0)) for style in listed("cellXfs"))
        return {str(index): format_of(id) for index, id in enumerate(ids)}


def _unescaped(text: str) -> str:
    return well_formed(unescape(text)) if "_x" in text else text


class MergedRanges:
    """Repeats each merged cell in every position that it covers. The file has only the first.

    The ranges are kept in SQLite, on disk, since every row of a sheet may have some.
    """

    def __init__(self, database: sqlite3.Connection, sheet: str, ranges: Iterable[str]) -> None:
        self._database = database
        self._sheet = sheet
        database.execute("CREATE TABLE IF NOT EXISTS merges (sheet, first, top, last, bottom)")
        rows = ((sheet, *range_boundaries(each)) for each in ranges)
        database.executemany("INSERT INTO merges VALUES (?, ?, ?, ?, ?)", rows)

    def fill(self, rows: _Rows) -> _Rows:
        """Yields the rows with their merged cells filled in.

        A row with no text of its own stays empty, since it only makes the row above it taller.
        """
        query = "SELECT top, first, last, bottom FROM merges WHERE sheet = ? ORDER BY top"
        ranges = self._database.execute(query, (self._sheet,))
        coming = ranges.fetchone()
        begun: dict[int, tuple[int, int, MergedCell]] = {}  # by first column
        for number, cells in rows:
            while coming and coming[0] <= number:
                top, first, last, bottom = coming
                if top == number and first <= len(cells) and cells[first - 1].strip():
                    begun[first] = (last, bottom, MergedCell.like(cells[first - 1]))
                coming = ranges.fetchone()
            if begun and any(cell.strip() for cell in cells):
                begun = {first: each for first, each in begun.items() if each[1] >= number}
                for first, (last, _, cell) in begun.items():
                    cells += [""] * (last - len(cells))
                    cells[first - 1 : last] = [cell] * (last - first + 1)
            yield number, cells
