"""Reads the text layer of a PDF."""

import re
import threading
from contextlib import closing

from agents_stream.core.errors import FileError
from agents_stream.files.documents.page import Page

# PDFium is not thread-safe, even across documents.
_pdfium = threading.Lock()
# What it leaves of a hyphen that broke a word at the end of a line.
_BROKEN_WORD = re.compile("[\x02\ufffe]")


def read_pdf(data: bytes, name: str) -> list[Page]:
    with _pdfium:
        import pypdfium2
        from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

        try:
            document = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
                raise FileError(f"{name} is encrypted. Save a copy without a password.") from None
            raise
        pages = []
        with closing(document):
            for index in range(len(document)):
                with closing(document[index]) as page, closing(page.get_textpage()) as layer:
                    pages.append(Page(_BROKEN_WORD.sub("", layer.get_text_bounded()), index + 1))
    if not any(page.text.strip() for page in pages):
        raise FileError(
            f"{name} holds no text, as is usual for a scan. "
            "Add a text layer with an OCR program, such as OCRmyPDF."
        )
    return pages
