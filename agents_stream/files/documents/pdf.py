"""Reads the text layer of a PDF, and what is filled in on its forms."""

from contextlib import closing
from typing import TYPE_CHECKING

from agents_stream.core.errors import FileError
from agents_stream.files.documents.hyphens import mend_line_breaks
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.page import Page

if TYPE_CHECKING:
    from pypdfium2 import PdfPage

_UNREAD = "[This page is a picture, such as a scan. Any text in the picture was not read.]"
# A scan may have a page number or a stamp as text.
_MAX_STAMP_CHARS = 100


def read_pdf(data: bytes, name: str, budget: Budget) -> list[Page]:
    """PDFium is not thread-safe, even across documents."""
    import pypdfium2
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

    from agents_stream.files.documents.pdf_forms import filled_in, open_form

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
                values.append(budget.join("\n", filled_in(page, layer)))
                notes.append(_UNREAD if _is_picture(page, texts[-1]) else "")
    if not any(texts) and not any(values):
        raise FileError(
            f"{name} holds no text, as is usual for a scan. "
            "Add a text layer with an OCR program, such as OCRmyPDF."
        )
    pages = zip(mend_line_breaks(texts), values, notes, strict=True)
    return [Page("\n\n".join(filter(None, parts)), number) for number, parts in enumerate(pages, 1)]


def _is_picture(page: "PdfPage", text: str) -> bool:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    if len(text) > _MAX_STAMP_CHARS:
        return False
    boxes = (image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(area > (page.get_width() * page.get_height() / 2 if text else 0))
