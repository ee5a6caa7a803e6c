"""Streams the cells of a workbook.

openpyxl's reader keeps every distinct text in memory, and gives a formula that was never
calculated as an empty cell. So the XML is walked here, and the texts wait on disk.
"""

import posixpath
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
from zipfile import ZipFile

from openpyxl.utils import column_index_from_string
from openpyxl.utils.escape import unescape

from agents_stream.core.jsonio import well_formed
from agents_stream.files.table import Stored
from agents_stream.files.xlsx.numbers import NumberFormat

_CHUNK = 64 * 1024
_UNCALCULATED = "holds a formula with no stored result. Open the file in a spreadsheet, and save it"


@dataclass(frozen=True)
class Sheet:
    name: str
    part: str
    is_visible: bool


class Workbook:
    """Raises what zipfile and the XML parser raise, and KeyError for a missing part."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        main = dict(self._relations("").values())["officeDocument"]
        relations = self._relations(main)
        parts, book = dict(relations.values()), fromstring(archive.read(main))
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
        self._general = NumberFormat(0, None, from_1904)
        self._formats = self._read_formats(parts["styles"], from_1904) if "styles" in parts else {}
        self._texts_part = parts.get("sharedStrings")
        self._texts = sqlite3.connect("", check_same_thread=False)

    def __enter__(self) -> "Workbook":
        items = self._stream(self._texts_part, ".") if self._texts_part else ()
        self._texts.execute("CREATE TABLE texts (number INTEGER PRIMARY KEY, text)")
        try:
            self._texts.executemany(
                "INSERT INTO texts VALUES (?, ?)", enumerate(map(self._rich_text, items))
            )
        except BaseException:
            self._texts.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._texts.close()

    def rows(self, sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
        """Each with its number, and up to its last cell that is not empty."""
        number = 0
        for row in self._stream(sheet.part, f"{self._ns}sheetData"):
            number, column = int(row.get("r", number + 1)), 0
            cells: list[str] = []
            for cell in row.iterfind(f"{self._ns}c"):
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                if text := self._text_of(cell):
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = text
            yield number, cells

    def _text_of(self, cell: Element) -> str:
        kind, value = cell.get("t", "n"), cell.findtext(f"{self._ns}v")
        if kind == "inlineStr" and (inline := cell.find(f"{self._ns}is")) is not None:
            return self._rich_text(inline)
        if not value:
            formula = cell.findtext(f"{self._ns}f")
            if formula is None or (kind == "str" and value is not None):
                return ""
            return Stored.of(f"={formula}", flaw=_UNCALCULATED)
        match kind:
            case "s":
                query = "SELECT text FROM texts WHERE number = ?"
                ((text,),) = self._texts.execute(query, (int(value),))
                return str(text)
            case "n":
                return self._formats.get(cell.get("s", "0"), self._general).show(value)
            case "b":
                return "true" if value in ("1", "true") else "false"
            case "e":
                return Stored.of(value, flaw=f"holds the error {value}. Mend its formula")
        return _unescaped(value)

    def _rich_text(self, item: Element) -> str:
        """Without the phonetic guides, which are texts too."""
        runs = [item, *item.findall(f"{self._ns}r")]
        return _unescaped("".join(run.findtext(f"{self._ns}t") or "" for run in runs))

    def _stream(self, part: str, parent_path: str) -> Iterator[Element]:
        """The children of one element, each dropped from the tree once it is whole."""
        builder = TreeBuilder()
        holder, parser = builder.start("holder", {}), XMLParser(target=builder)
        parent = None
        with self._archive.open(part) as file:
            while chunk := file.read(_CHUNK):
                parser.feed(chunk)
                if len(holder) and (parent := holder[0].find(parent_path)) is not None:
                    yield from parent[:-1]
                    del parent[:-1]
        parser.close()
        if (parent := holder[0].find(parent_path)) is not None:
            yield from parent

    def _relations(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the name of each part that this one links to."""
        folder, name = posixpath.split(part)
        links = fromstring(self._archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
        return {
            link.attrib["Id"]: (
                link.attrib["Type"].rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in links
        }

    def _read_formats(self, part: str, from_1904: bool) -> dict[str, NumberFormat]:
        styles = fromstring(self._archive.read(part))
        codes = {
            int(each.attrib["numFmtId"]): each.get("formatCode")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        ids = [int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/{*}xf")]
        return {str(i): NumberFormat(id, codes.get(id), from_1904) for i, id in enumerate(ids)}


def _unescaped(text: str) -> str:
    return well_formed(unescape(text)) if "_x" in text else text
