"""Reads the XML parts of a workbook in bounded memory, however far they expand."""

import re
from collections.abc import Generator, Iterator
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
from zipfile import ZipFile

from agents_stream.core.errors import FileError

MAX_PIECE_BYTES = 16 * 1024 * 1024
"""The size limit of anything that is held in memory whole: a row, a text, the list of sheets."""
_MAX_PIECE_TAGS = 500_000
_CHUNK = 64 * 1024
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^<>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")


class XmlParts:
    """The XML files in a workbook's zip archive. Its methods raise FileError at a size limit."""

    def __init__(self, archive: ZipFile, name: str) -> None:
        self._archive = archive
        self._name = name

    def whole(self, part: str) -> Element:
        """Parses a small part, and returns its root element."""
        with self._archive.open(part) as file:
            xml = file.read(MAX_PIECE_BYTES + 1)
        self._check(part, len(xml), xml.count(b"<"))
        return fromstring(xml)

    def stream(self, part: str, section: str | None = None) -> Generator[Element, None, None]:
        """Yields the children of the root, or of its child `section`, and then drops them."""
        builder = TreeBuilder()
        holder, parser = builder.start("holder", {}), XMLParser(target=builder)
        size = tags = 0
        with self._archive.open(part) as file:
            while chunk := file.read(_CHUNK):
                size, tags = size + len(chunk), tags + chunk.count(b"<")
                self._check(part, size, tags)
                parser.feed(chunk)
                if not len(holder):
                    continue
                root = holder[0]
                parent = root if section is None else root.find(f"{{*}}{section}")
                if parent is not None and parent is not root and parent is not root[-1]:
                    yield from parent
                    return
                # All but the last element at each level are complete.
                growing = root[-1] if parent is None and len(root) else parent
                if growing is not None and len(growing) > 1:
                    yield from growing[:-1] if growing is parent else ()
                    del growing[:-1]
                    size = tags = 0
        parser.close()
        yield from holder[0].iterfind("*" if section is None else f"{{*}}{section}/*")

    def merged_ranges(self, part: str) -> Iterator[str]:
        """Yields a sheet's merged ranges, such as `A2:A5`.

        They come after the rows, so they are found by a search, which is far quicker than parsing.
        """
        rest = b""
        with self._archive.open(part) as file:
            while chunk := file.read(_CHUNK):
                xml, _, last = (rest + chunk).rpartition(b">")
                rest = last[-_CHUNK:]
                if b"mergeCell" in xml:
                    yield from (found.decode() for found in _MERGE.findall(xml))

    def _check(self, part: str, size: int, tags: int) -> None:
        if size > MAX_PIECE_BYTES or tags > _MAX_PIECE_TAGS:
            raise FileError(
                f"{self._name}, {part}: one row, text or list has over {MAX_PIECE_BYTES:,} bytes "
                f"or {_MAX_PIECE_TAGS:,} tags of XML. Shorten it, or save the sheet as CSV."
            )
