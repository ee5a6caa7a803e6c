"""Reads the text that a web page shows, section by section."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from agents_stream.files.documents.headers import Emphasis, EmphasizedCell
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.page import Page, PageBuilder
from agents_stream.files.documents.tables import label_rows
from agents_stream.files.documents.text import decode_text
from agents_stream.files.merged import MergedCell

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_UNSEEN = {"script", "style", "template", "noscript", "svg", "nav", "iframe", "select", "del"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"p", "div", "section", "article", "main", "header", "footer", "aside", "blockquote"}
_BLOCKS |= {"ul", "ol", "dl", "table", "figure", "details", "form", "address", "hr", "pre"}
_LINES = {"br", "li", "dt", "dd", "tr", "td", "th", "summary", "figcaption", "caption"}
_MAX_COLUMNS = 1000
# Raised text that can't be taken for part of a number: `1st`, `[2]`, a sign.
_CLEAR_WHEN_RAISED = re.compile(r"st|nd|rd|th|er?|re|[\[(].*|\W*")
_STRUCK = re.compile(r"(?i)text-decoration[^;]*line-through")
_BOLD_OR_SHADED = re.compile(
    r"(?i)font-weight\s*:\s*(?:bold|[6-9]00)"
    r"|background(?:-color)?\s*:\s*+(?!none|transparent|inherit|white\b|#fff\b|#ffffff)"
)
_CHARSET = re.compile(rb"""(?i)<meta[^>]+charset=["']?([\w-]+)""")


def read_html(data: bytes, name: str, budget: Budget) -> list[Page]:
    text = decode_text(data, name)
    # A page that was saved again as UTF-8 often keeps its old declaration.
    if (declared := _CHARSET.search(data[:2048])) and not _is_utf8(data):
        with suppress(LookupError, UnicodeError):
            if not re.match(rb"(?i)utf|iso-8859-1$|latin-?1$", declared[1]):
                text = data.decode(declared[1].decode())
    return parse_html(text, budget)


def parse_html(markup: str, budget: Budget) -> list[Page]:
    """Returns one page for each section of the markup."""
    from selectolax.lexbor import LexborHTMLParser

    tree, builder, pending = LexborHTMLParser(markup), PageBuilder(), list[str]()
    if title := tree.css_first("head > title") if not tree.css_first("h1") else None:
        builder.heading(0, title.text(), title.text().strip())

    def flush() -> None:
        builder.paragraph(budget.spend(_join(pending)))
        pending.clear()

    for piece in _walk(tree.body, outlined=True) if tree.body else ():
        if isinstance(piece, str):
            pending.append(piece)
            continue
        flush()
        if piece.tag == "pre":
            builder.paragraph(piece.text().strip("\n"))
        elif piece.tag == "table":
            builder.paragraph(_table(piece, budget))
        elif text := _text(piece):
            builder.heading(int(str(piece.tag)[1]), text, text)
    flush()
    return builder.pages()


def _walk(root: "LexborNode", outlined: bool) -> Iterator["str | LexborNode"]:
    """Yields the visible text in order. If `outlined`, headings, tables and code are nodes."""
    # A page may nest too deep for recursion.
    stack: list[str | LexborNode] = [*reversed(list(root.iter(include_text=True)))]
    last = ""
    while stack:
        node = stack.pop()
        if isinstance(node, str):
            yield node
        elif node.is_text_node:
            yield (last := re.sub(r"\s+", " ", node.text_content or ""))
        elif not node.is_element_node or node.tag in _UNSEEN or "hidden" in node.attributes:
            continue
        elif outlined and (node.tag in _HEADINGS or node.tag == "pre" or _holds_data(node)):
            yield node
        else:
            gap = "\n\n" if node.tag in _BLOCKS | _HEADINGS else ""
            opening, closing = _marks(node, last)
            stack += [closing + gap, *reversed(list(node.iter(include_text=True))), opening]
            yield "\n- " if node.tag == "li" else "\n" if node.tag in _LINES else gap


def _marks(node: "LexborNode", before: str) -> tuple[str, str]:
    """Returns the marks to put before and after struck, raised or lowered text."""
    if _is_struck(node) and node.text().strip():
        return " [struck out: ", "] "
    if node.tag == "sup" and not _CLEAR_WHEN_RAISED.fullmatch(node.text().strip()):
        return "^(", ")"
    if node.tag == "sub" and before[-1:].isdigit():
        return "_(", ")"
    return "", ""


def _is_struck(node: "LexborNode") -> bool:
    return node.tag in ("s", "strike") or bool(_STRUCK.search(node.attributes.get("style") or ""))


def _holds_data(node: "LexborNode") -> bool:
    """Returns whether the node is a table of data, and not one that lays out the page."""
    return node.tag == "table" and not node.css_first("td table, td h1, td h2, td h3")


def _table(table: "LexborNode", budget: Budget) -> str:
    rows = (row for group in table.iter() for row in _rows(group))
    return "\n\n".join([*map(_text, table.css("caption")), label_rows(rows, budget)])


def _rows(group: "LexborNode") -> Iterator[list[str]]:
    """Yields the rows of a `thead`, `tbody` or `tfoot`, with merged cells repeated."""
    rows = [row for row in group.iter() if row.tag == "tr"]
    covered: dict[int, tuple[str, int]] = {}  # by column: the cell, and the row that it ends before
    for number, row in enumerate(rows):
        covered = {column: held for column, held in covered.items() if held[1] > number}
        column, has_text = 0, False
        for cell in (cell for cell in row.iter() if cell.tag in ("td", "th")):
            while column in covered:
                column += 1
            width = min(_span(cell, "colspan") or 1, _MAX_COLUMNS)
            height = _span(cell, "rowspan") or len(rows)
            text = _text(cell)
            if text and (_is_struck(cell) or _is_struck(row)):
                text = f"[struck out: {text}]"
            has_text |= bool(text)
            if text and (emphasis := _emphasis(cell, row, group)):
                text = EmphasizedCell(text)
                text.emphasis = emphasis
            elif text and width * height > 1:
                text = MergedCell(text)
            covered |= dict.fromkeys(range(column, column + width), (text, number + height))
        if has_text:
            yield [covered[at][0] if at in covered else "" for at in range(max(covered) + 1)]


def _emphasis(cell: "LexborNode", row: "LexborNode", group: "LexborNode") -> Emphasis:
    if cell.tag == "th" or group.tag == "thead":
        return Emphasis.DECLARED
    for attributes in (cell.attributes, row.attributes):
        shade = attributes.get("bgcolor") or "none"
        if _BOLD_OR_SHADED.search(f"{attributes.get('style')};background:{shade}"):
            return Emphasis.LOOKS
    bold = "".join(node.text() for node in cell.css("b, strong"))
    is_bold = bold and re.sub(r"[\s:*]", "", bold) == re.sub(r"[\s:*]", "", cell.text())
    return Emphasis.LOOKS if is_bold else Emphasis.NONE


def _span(cell: "LexborNode", attribute: str) -> int:
    span = re.match(r"\s*([0-9]{1,5})", cell.attributes.get(attribute) or "")
    return int(span[1]) if span else 1


def _text(node: "LexborNode") -> str:
    return " ".join("".join(map(str, _walk(node, outlined=False))).split())


def _join(pieces: list[str]) -> str:
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return re.sub("\n{3,}", "\n\n", re.sub("(?m)^-\n+", "- ", "\n".join(lines))).strip()


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
