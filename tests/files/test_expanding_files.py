"""Small files that expand greatly, read by a process that has little memory."""

import json
import random
import re
import subprocess
import sys
import zlib

import pytest

from agents_stream.core.errors import FileError
from agents_stream.files.documents import Page, TextTooLong, process, read_document
from agents_stream.files.entries import Expected
from agents_stream.files.reader import open_input
from tests.support.documents import pdf, repacked, word, workbook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

MAIN = b'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
CAPPED = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (400_000_000, 400_000_000))
from agents_stream import FileError
from agents_stream.files.documents import read_document
from agents_stream.files.entries import Expected
from agents_stream.files.reader import open_input
path = pathlib.Path(sys.argv[1])
try:
    {}
except FileError as error:
    print(error)
"""
AS_DOCUMENT = "print(read_document(path.read_bytes(), path.name, 400_000)[0].text[:99])"
AS_BATCH = "with open_input(path, Expected()) as file: print(sum(1 for _ in file.rows()), 'rows')"


def capped(statement, path):
    command = [sys.executable, "-c", CAPPED.format(statement), path]
    threads = {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=threads, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def deflated(piece, times):
    """Compresses `piece * times` quickly, by repeating one block. PDFium needs no checksum."""
    packer = zlib.compressobj()
    first, again = (packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + again * (times - 1) + packer.flush()


def sheet(*pieces, texts=b"", after=b""):
    link = b'<Relationship Id="s" Type="x/sharedStrings" Target="sharedStrings.xml"/></Rel'
    start, end = b"<worksheet %s><sheetData>" % MAIN, b"</sheetData>%s</worksheet>" % after
    parts = {
        "xl/worksheets/sheet1.xml": [start, *pieces, end],
        "xl/sharedStrings.xml": [b"<sst %s><si><t>v</t></si>%s</sst>" % (MAIN, texts)],
        "xl/_rels/workbook.xml.rels": lambda xml: xml.replace(b"</Rel", link),
        "xl/media/image1.png": [random.Random(0).randbytes(500_000)],
    }
    return repacked(workbook(Data=[]), parts)


def docx(body):
    def filled(xml):
        return xml.replace(b"<w:body>", b"<w:body>" + body)

    picture = [random.Random(0).randbytes(500_000)]
    return repacked(word(), {"word/document.xml": filled, "word/media/image1.png": picture})


def shared(rows, columns):
    cells = b"<c><v>7</v></c>" + b'<c t="s"><v>1</v></c>' * columns
    header = b'<row><c t="s"><v>0</v></c></row>'
    return sheet(
        header, b"<row>%s</row>" % cells * rows, texts=b"<si><t>%s</t></si>" % (b"w" * 30_000)
    )


def one_cell(megabytes):
    text = [b"a" * 1_000_000] * megabytes
    return sheet(b'<row><c t="inlineStr"><is><t>', *text, b"</t></is></c></row>")


LONG = b"word " * 6000
LINE = b"BT /F1 10 Tf 40 750 Td (Many words on a line) Tj ET\n"
TOO_LONG = "holds over 400,000 characters"
DOCUMENTS = {
    "one-page.pdf": (lambda: pdf(deflated(LINE * 20_000, 900)), "needs over .* MB of memory"),
    "many-pages.pdf": (lambda: pdf(*[("word " * 20 + "\n") * 60] * 3000), TOO_LONG),
    "one-text.xlsx": (lambda: shared(100_000, 2), TOO_LONG),
    "one-cell.xlsx": (lambda: one_cell(30), "one row, text or list has over"),
    "text.docx": (lambda: docx(b"<w:p><w:r><w:t>word</w:t></w:r></w:p>" * 700_000), TOO_LONG),
    "markup.docx": (lambda: docx(b"<w:p/>" * 2_000_000), "over 500,000 elements of XML"),
    "spans.html": (
        lambda: b"<table><tr><td>a<td>b<tr><td rowspan=0>" + LONG + b"<td>1<tr>" * 50_000,
        TOO_LONG,
    ),
    "keys.json": (lambda: json.dumps({LONG.decode(): [1] * 100_000}).encode(), TOO_LONG),
}
BATCHES = {
    "one-text": (lambda: shared(100_000, 1), r"row \d+: the cells so far expand to over"),
    "wide-rows": (lambda: shared(200, 500), "the rows up to row 6 have over"),
    "one-row": (lambda: shared(1, 16_000), "row 2: it has over"),
    "one-cell": (lambda: one_cell(30), "one row, text or list has over"),
    "empty-cells": (lambda: sheet(b"<row>", b"<c/>" * 4_000_000, b"</row>"), "tags of XML"),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_is_refused_within_the_cap(write, name):
    build, words = DOCUMENTS[name]
    assert re.search(f"^{name}.*{words}", capped(AS_DOCUMENT, write(name, build())))


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_is_refused_within_the_cap(write, name):
    build, words = BATCHES[name]
    assert re.search(words, capped(AS_BATCH, write("in.xlsx", build())))


def test_a_batch_that_unpacks_too_far_is_refused_unread(write, monkeypatch):
    monkeypatch.setattr("agents_stream.files.xlsx.workbook.FREE_BYTES", 0)
    monkeypatch.setattr("agents_stream.files.xlsx.workbook.MAX_RATIO", 10)
    path = write("in.xlsx", one_cell(10))
    with open_input(path, Expected()) as file, pytest.raises(FileError, match="unpacks to over"):
        next(file.rows())


def test_what_follows_a_sheets_rows_is_not_held(write):
    links = b"<hyperlinks>%s</hyperlinks>" % (b'<hyperlink ref="A1" location="x"/>' * 1_200_000)
    data = sheet(b"<row><c><v>1</v></c></row><row><c><v>2</v></c></row>", after=links)
    assert capped(AS_BATCH, write("in.xlsx", data)) == "1 rows\n"


def test_a_document_that_takes_too_long_fails_alone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(process, "max_seconds_of", lambda size: 0.2)
        with pytest.raises(FileError, match=r"slow\.pdf can't be read: it takes over .* CPU time"):
            read_document(pdf(*[deflated(b" " * 1_000_000, 9)] * 200), "slow.pdf")
    assert read_document(pdf("Hello"), "a.pdf") == [Page("Hello", 1)]


def test_a_reader_that_died_while_idle_is_replaced():
    read_document(b"Hello", "a.txt")
    for child in process._idle:
        child.kill()
        child.wait()
    assert read_document(b"Hello", "a.txt") == [Page("Hello")]


@pytest.mark.parametrize(
    "data", [pdf("Hello\nyou"), word("Hello you"), b"<html>Hello you"], ids=range(3)
)
def test_text_of_just_the_limit_is_read(data):
    assert len(read_document(data, "a", 9)[0].text) == 9
    with pytest.raises(TextTooLong):
        read_document(data, "a", 8)
