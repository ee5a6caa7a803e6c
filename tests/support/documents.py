"""Writes small documents in the formats that users have."""

import zipfile
import zlib
from io import BytesIO

import docx
import openpyxl
from openpyxl.utils import range_boundaries


def pdf(*pages, trailer="", annotations=(), catalog=""):
    """A page for each text, or each deflated stream. An empty text stands for a scan.

    `annotations` are on the first page, and are the objects from 4 on.
    """
    first = 4 + len(annotations)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        *annotations,
    ]
    listed = " ".join(f"{n} 0 R" for n, each in enumerate(annotations, 4) if "/Subtype" in each)
    for index, page in enumerate(pages):
        if isinstance(page, str):
            lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in page.splitlines())
            page = zlib.compress(f"BT /F1 10 Tf 12 TL 40 750 Td {lines} ET".encode())
        objects += [
            f"<< /Type /Page /Parent 2 0 R /Contents {first + 1 + 2 * index} 0 R "
            f"/MediaBox [0 0 612 792] /Annots [{'' if index else listed}] "
            "/Resources << /Font << /F1 3 0 R >> >> >>",
            f"<< /Length {len(page)} /Filter /FlateDecode >>\n"
            f"stream\n{page.decode('latin-1')}\nendstream",
        ]
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {size}\n{table}{end}".encode("latin-1")


def scan(width=612, height=792, text=""):
    """A page's stream, with a picture of this size."""
    picture = f"q {width} 0 0 {height} 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
    return zlib.compress(f"{picture} BT /F1 10 Tf 40 750 Td ({text}) Tj ET".encode())


def word(*blocks, merged=()):
    """A block is a paragraph, a heading that starts with `#`, or a table's rows.

    `merged` are ranges of each table, such as `A2:A3`.
    """
    document = docx.Document()
    for block in blocks:
        if isinstance(block, list):
            table = document.add_table(0, len(block[0]))
            for row in block:
                for cell, text in zip(table.add_row().cells, row, strict=True):
                    cell.text = text
            for left, top, right, bottom in map(range_boundaries, merged):
                table.cell(top - 1, left - 1).merge(table.cell(bottom - 1, right - 1))
        elif block.startswith("#"):
            marks, _, title = block.partition(" ")
            document.add_heading(title, len(marks))
        else:
            document.add_paragraph(block)
    return saved(document)


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    return saved(book)


def repacked(data, changes):
    """An Office file with other parts. Each is a function of the old one, or pieces of bytes."""
    source = zipfile.ZipFile(BytesIO(data))
    parts = {name: [source.read(name)] for name in source.namelist()}
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in (parts | changes).items():
            with archive.open(name, "w") as part:
                part.writelines([pieces(source.read(name))] if callable(pieces) else pieces)
    return file.getvalue()


def saved(document):
    file = BytesIO()
    document.save(file)
    return file.getvalue()
