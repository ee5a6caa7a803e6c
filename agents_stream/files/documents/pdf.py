"""Reads the text layer of a PDF, and what is filled in on its forms."""

from contextlib import closing

from agents_stream.core.errors import FileError
from agents_stream.files.documents.hyphens import mend_line_breaks
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.page import Page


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
    texts, values = [], []
    with closing(document):
        open_form(document)
        for index in range(len(document)):
            with closing(document[index]) as page, closing(page.get_textpage()) as layer:
                texts.append(budget.spend(layer.get_text_bounded().replace("\r\n", "\n").strip()))
                values.append(budget.join("\n", filled_in(page, layer)))
    if not any(texts) and not any(values):
        raise FileError(
            f"{name} holds no text, as is usual for a scan. "
            "Add a text layer with an OCR program, such as OCRmyPDF."
        )
    pages = zip(mend_line_breaks(texts), values, strict=True)
    return [Page("\n\n".join(parts), number) for number, parts in enumerate(pages, 1)]
