"""Reads the text layer of a PDF, and what is filled in on its forms."""

import re
from contextlib import closing
from typing import TYPE_CHECKING

from agents_stream.core.errors import FileError
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.page import Page

if TYPE_CHECKING:
    from pypdfium2 import PdfPage

_UNREAD = "[This page is a picture, such as a scan. Any text in the picture was not read.]"
# A scan may have a page number or a stamp as text.
_MAX_STAMP_CHARS = 100

# PDFium's marks for a hyphen and a line break after a letter; a soft hyphen, which some fonts
# give for every hyphen; and a hyphen and a line break that PDFium left as they were.
_BREAK = re.compile("[\x02\ufffe]|\xad\n?|[-\u2010\u2011]\n")
_TOKEN = re.compile(rf"\w+(?:(?:{_BREAK.pattern}|[-./@:=])\w+)*")
# What follows the hyphen in `short- and long-term`. `or` and `to` also end words, as in `col-or`.
_CONJUNCTION = re.compile(rf"(?:and|und|oder|bzw|sowie)\b|(?:or|to)\s+\w+(?:-|{_BREAK.pattern})\w")


def read_pdf(data: bytes, name: str, budget: Budget) -> list[Page]:
    """Returns the PDF's pages. Call it from one thread only: PDFium is not thread-safe."""
    import pypdfium2
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

    from agents_stream.files.documents.pdf_forms import form_values, open_form

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise FileError(f"{name} is encrypted. Save a copy without a password.") from None
        raise
    texts, values, notes = [], [], []
    with closing(document):
        open_form(document)
        for index in range(len(document)):
            with closing(document[index]) as page, closing(page.get_textpage()) as layer:
                texts.append(budget.spend(layer.get_text_bounded().replace("\r\n", "\n").strip()))
                values.append(budget.join("\n", form_values(page, layer)))
                notes.append(_UNREAD if _is_picture(page, texts[-1]) else "")
    if not any(texts) and not any(values):
        raise FileError(
            f"{name} holds no text, as is usual for a scan. "
            "Add a text layer with an OCR program, such as OCRmyPDF."
        )
    pages = zip(_rejoin_words(texts), values, notes, strict=True)
    return [Page("\n\n".join(filter(None, parts)), number) for number, parts in enumerate(pages, 1)]


def _is_picture(page: "PdfPage", text: str) -> bool:
    """Returns whether the page is an image with little or no text, such as a scan."""
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    if len(text) > _MAX_STAMP_CHARS:
        return False
    boxes = (image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(area > (page.get_width() * page.get_height() / 2 if text else 0))


def _rejoin_words(pages: list[str]) -> list[str]:
    """Rejoins words that a line's end split: `re-fund` loses its hyphen, `SPRING-SALE` doesn't.

    If the document has the same word elsewhere, that spelling decides.
    """
    if not any(map(_BREAK.search, pages)):
        return pages
    tokens = {token.casefold() for page in pages for token in _TOKEN.findall(page)}
    whole = {token for token in tokens if not _BREAK.search(token)}

    def rejoin(token: re.Match[str]) -> str:
        parts = _BREAK.split(token[0])
        if len(parts) == 1:
            return token[0]
        joined, hyphenated = "".join(parts), "-".join(parts)
        if not any(map(str.isalpha, parts[0])) and "\n" in token[0]:
            return token[0].replace("\xad", "-")  # it may be an amount with its minus sign last
        if hyphenated.casefold() in whole:
            return hyphenated
        last = token.end() - len(parts[-1])
        if joined.casefold() not in whole and _CONJUNCTION.match(token.string, last):
            return f"{'-'.join(parts[:-1])}- {parts[-1]}"
        return joined if joined.casefold() in whole or _is_word(parts, whole) else hyphenated

    return [_TOKEN.sub(rejoin, page) for page in pages]


def _is_word(parts: list[str], known: set[str]) -> bool:
    """Returns whether the parts form one plain word, and not a code, a name or a compound."""
    word = "".join(parts)
    if not word.isalpha() or word[1:] != word[1:].lower() or min(map(len, parts)) < 2:
        return False
    # As in `long-term`. Short words, such as `in` and `to`, are syllables too.
    return not all(len(part) > 3 and part.casefold() in known for part in parts)
