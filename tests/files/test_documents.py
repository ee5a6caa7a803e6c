"""The text that is extracted from each document format, and how it is cut into passages."""

import datetime
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents_stream.core.errors import FileError
from agents_stream.files.documents import Page, read_document, split
from tests.support.documents import pdf, repacked, saved, scan, word, workbook

FEES = "plan: Plus | fee: 4\n\nplan: Métal | fee: 14"


def zipped(**parts):
    file = BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_a_pdf_keeps_its_page_numbers_across_a_blank_page():
    pages = read_document(pdf("A café card.\nIt is free.", "", "The re-\nfund is slow."), "a.pdf")
    assert pages == [Page("A café card.\nIt is free.", 1), Page("The refund is slow.", 3)]


@pytest.mark.parametrize(
    ("printed", "read"),
    [
        ("Enter SPRING-\nSALE now.", "Enter SPRING-SALE now."),
        ("Part ZX-\n4417 and ORD-5521-\nB.", "Part ZX-4417 and ORD-5521-B."),
        ("Use spring-\nsale24.", "Use spring-sale24."),
        (
            "See acme.com/lost-\ncard or jo-\nann@acme.com",
            "See acme.com/lost-card or jo-ann@acme.com",
        ),
        ("By e-\nmail to Baden-\nWürttemberg.", "By e-mail to Baden-Württemberg."),
        ("It is up-to-\ndate.", "It is up-to-date."),
        ("A co-pay is a co-\npay.", "A co-pay is a co-pay."),
        ("A long-\nterm loan has a long term.", "A long-term loan has a long term."),
        ("Can-\ncellation is pos-\nsible.", "Cancellation is possible."),
        ("Die Rück-\nzahlung", "Die Rückzahlung"),
        ("NO WAR-\nRANTY. A warranty.", "NO WARRANTY. A warranty."),
        ("Both short-\nand long-term.", "Both short- and long-term."),
        ("A two-\nor three-day trip in col-\nor.", "A two- or three-day trip in color."),
        ("Ein-\nund Ausgang", "Ein- und Ausgang"),
        ("Debit 100.00-\n200.00 is left", "Debit 100.00-\n200.00 is left"),
    ],
)
def test_a_hyphen_at_a_lines_end_goes_only_where_it_broke_a_word(printed, read):
    assert read_document(pdf(printed), "a.pdf") == [Page(read, 1)]


def widget(line, keys, left=200, width=100):
    bottom = 748 - 24 * line
    return f"<< /Subtype /Widget /Rect [{left} {bottom} {left + width} {bottom + 11}] {keys} >>"


def button(line, keys, option, state, left=26):
    looks = f"/AP << /N << /{option} 3 0 R /Off 3 0 R >> >> /AS /{state}"
    return widget(line, f"{keys} {looks}", left, 10)


@pytest.mark.parametrize("fields", ["/AcroForm << /Fields [4 0 R 7 0 R 8 0 R] >>", ""])
def test_a_pdf_forms_values_come_with_their_labels(fields):
    annotations = [
        "<< /FT /Btn /Ff 32768 /T (pay) /TU (Refund to) /V /1 /Kids [5 0 R 6 0 R] >>",
        button(4, "/Parent 4 0 R", "0", "Off"),
        button(5, "/Parent 4 0 R", "1", "1"),
        widget(0, "/FT /Tx /T (Order_number) /V (ORD-5521)"),
        widget(1, f"/FT /Tx /T (Text7) /V <feff{'Łódź'.encode('utf-16-be').hex()}>"),
        button(2, "/FT /Btn /T (Box1) /V /Yes", "Yes", "Yes"),
        button(3, "/FT /Btn /T (urgent) /V /Off", "Yes", "Off"),
        widget(
            6, "/FT /Ch /Ff 131072 /T (Country) /Opt [[(AT) (Austria)] [(PL) (Poland)]] /V (PL)"
        ),
        widget(7, "/FT /Ch /Ff 2097152 /T (Faults) /Opt [(a) (b) (c)] /V [(a) (c)]"),
        widget(8, "/FT /Tx /T (Empty)"),
        widget(9, "/FT /Tx /T (Hidden) /F 2 /V (x)"),
        widget(10, "/FT /Tx /T (PIN) /Ff 8192 /V (1234)"),
        "<< /Subtype /FreeText /Rect [0 0 9 9] /Contents (Typed on top) >>",
    ]
    printed = ["Order number:", "Town:", "I agree", "Urgent", "Card", "Bank account"]
    data = pdf("\n\n".join(printed), "Next", annotations=annotations, catalog=fields)
    first, second = read_document(data, "a.pdf")
    assert first.text.split("\n") == [
        *printed,
        "",
        "Typed on top",
        "Refund to: Bank account (1)",
        "Order number: ORD-5521",
        "Town (Text7): Łódź",
        "I agree (Box1): checked",
        "Urgent: not checked",
        "Country: Poland",
        "Faults: a, c",
    ]
    assert second == Page("Next", 2)


def test_a_caption_may_come_before_its_check_box():
    boxes = [
        button(0, "/FT /Btn /T (a) /V /Yes", "Yes", "Yes", left=82),
        button(0, "/FT /Btn /T (b) /V /Off", "Yes", "Off", left=145),
    ]
    (page,) = read_document(pdf("Smoker?        Insured?", annotations=boxes), "a.pdf")
    assert page.text.endswith("Smoker? (a): checked\nInsured? (b): not checked")


def test_a_radio_button_that_has_lost_its_field_is_still_read():
    buttons = [button(0, "/FT /Btn", "0", "Off"), button(1, "/FT /Btn", "1", "1")]
    (page,) = read_document(pdf("Card\n\nCash", annotations=buttons), "a.pdf")
    assert page.text == "Card\nCash\n\nCash (1): checked"


@pytest.mark.parametrize(
    ("printed", "values"),
    [
        ("First\n\nLast", "First (a): Ann\nLast (b): Lee"),
        ("Applicant\n\nFirst\n\nLast", "a: Ann\nb: Lee"),  # these are below their fields
    ],
)
def test_a_label_may_be_above_its_field(printed, values):
    fields = [
        widget(0.5, "/FT /Tx /T (a) /V (Ann)", left=40),
        widget(1.5, "/FT /Tx /T (b) /V (Lee)", left=40),
    ]
    (page,) = read_document(pdf(printed, annotations=fields), "a.pdf")
    assert page.text.split("\n\n")[1] == values


def test_a_scanned_page_among_others_says_that_it_was_not_read():
    note = "[This page is a picture, such as a scan. Any text in the picture was not read.]"
    data = pdf(scan(50, 50, "Letter"), scan(), "", scan(text="Page 4"))
    assert read_document(data, "a.pdf") == [
        Page("Letter", 1),
        Page(note, 2),
        Page(f"Page 4\n\n{note}", 4),
    ]
    with pytest.raises(FileError, match="holds no text"):
        read_document(pdf(scan(), scan()), "a.pdf")


@pytest.mark.parametrize(
    ("markup", "read"),
    [
        ("5<sup>1</sup> EUR. Now <del>10</del><ins>8</ins> EUR", "5^(1) EUR. Now 8 EUR"),
        ("10<sup>-6</sup>, <sup>2</sup>5 EUR", "10^(-6), ^(2)5 EUR"),
        ("1<sup>st</sup> Acme<sup>®</sup> 5<sup><a>[1]</a></sup>", "1st Acme® 5[1]"),
        ("H<sub>2</sub>O, 101<sub>2</sub>", "H2O, 101_(2)"),
        ("<s>10</s>8", "[struck out: 10] 8"),
        ("<span style='text-decoration: line-through'>10</span>8", "[struck out: 10] 8"),
        (
            "<table><tr><th>a<th>b<tr><td style=text-decoration:line-through>1<td>2<sup>3</table>",
            "a: [struck out: 1] | b: 2^(3)",
        ),
    ],
)
def test_raised_and_struck_text_runs_into_no_number(markup, read):
    assert read_document(markup.encode(), "a.html") == [Page(read)]


@pytest.mark.parametrize(
    ("look", "read"),
    [
        ('vertAlign w:val="superscript"', "5^(1)0"),
        ("strike", "5 [struck out: 1] 0"),
        ("dstrike", "5 [struck out: 1] 0"),
        ('dstrike w:val="0"', "510"),
    ],
)
def test_raised_and_struck_text_in_word(look, read):
    runs = f"5</w:t></w:r><w:r><w:rPr><w:{look}/></w:rPr><w:t>1</w:t></w:r><w:r><w:t>0".encode()
    data = repacked(word("HERE"), {"word/document.xml": lambda xml: xml.replace(b"HERE", runs)})
    assert read_document(data, "a.docx") == [Page(read)]


def test_pdfs_can_be_read_from_many_threads():
    with ThreadPoolExecutor(8) as threads:
        read = threads.map(lambda n: read_document(pdf(f"Number {n}"), "a.pdf"), range(80))
    assert [pages[0].text for pages in read] == [f"Number {n}" for n in range(80)]


def test_a_word_file_is_read_by_section_with_its_tables_in_place():
    table = [["plan", "fee"], ["Plus", "4"], ["Métal", "14"]]
    data = word("Hello <b> & you.", "# Cards", "## Fees", table, "No more.", "# Loans", "None.")
    assert read_document(data, "a.docx") == [
        Page("Hello <b> & you."),
        Page(f"Cards\n\nFees\n\n{FEES}\n\nNo more.", None, "Cards > Fees"),
        Page("Loans\n\nNone.", None, "Loans"),
    ]


def test_a_workbook_is_read_by_sheet_as_it_is_shown():
    rows = [["Prices"], [], ["plan", "rate", "from"], ["Plus", 0.025, datetime.date(2031, 2, 1)]]
    book = openpyxl.load_workbook(BytesIO(workbook(Rates=rows, Empty=[], Notes=[["private"]])))
    book["Rates"]["B4"].number_format = "0.0%"
    book["Notes"].sheet_state = "hidden"
    assert read_document(saved(book), "a.xlsx") == [
        Page("Prices\n\nplan: Plus | rate: 2.5% | from: 2031-02-01", None, "Rates")
    ]


def test_a_web_page_gives_only_what_it_shows():
    markup = """<title>Help</title><style>p {}</style><nav>Home</nav><script>track()</script>
        <h1>Cards</h1><p>A <b>lost</b>
        card&nbsp;is re<i>placed</i>.<!-- note --><p hidden>Old text<ul><li><p>Call<li>Write</ul>
        <h2>Fees</h2><table><tr><th>plan<th>fee<tr><td>Plus<td>4<tr><td>Métal<td>14</table>"""
    assert read_document(markup.encode(), "a.html") == [
        Page("Cards\n\nA lost card is replaced.\n\n- Call\n\n- Write", None, "Cards"),
        Page(f"Fees\n\n{FEES}", None, "Cards > Fees"),
    ]


def test_a_web_page_may_nest_deep_and_declare_its_encoding():
    markup = f"<meta charset=windows-1251>{'<span>' * 3000}Привет"
    assert read_document(markup.encode("cp1251"), "a.htm") == [Page("Привет")]


def test_markdown_is_cut_at_headings_but_not_inside_code():
    text = (
        "---\ntitle: Help\n---\n\nCards\n=====\n\n```sh\n# a comment\n```\n\n## Fees\n\n*None*.\n"
    )
    assert read_document(text.encode(), "a.md") == [
        Page("---\ntitle: Help\n---"),
        Page("Cards\n=====\n\n```sh\n# a comment\n```", None, "Cards"),
        Page("## Fees\n\n*None*.", None, "Cards > Fees"),
    ]


@pytest.mark.parametrize(
    "data",
    [
        "plan,fee\nPlus,4\nMétal,14\n".encode(),
        "plan;fee\r\nPlus;4\r\n;\r\nMétal;14\r\n".encode("cp1252"),
        'sep=|\n"plan"|"fee"\nPlus|4\nplan|fee\nMétal|14'.encode("utf-8-sig"),
        "plan\tfee\nPlus\t4\nMétal\t14\n".encode("utf-16"),
    ],
)
def test_each_row_of_a_table_names_its_columns(data):
    assert read_document(data, "a.csv") == [Page(FEES)]


def test_a_table_of_long_texts_without_a_header_is_not_labelled():
    text = "word " * 30 + "end"
    assert read_document(f"1,{text}\n2,b\n".encode(), "a.csv") == [Page(f"1 | {text}\n\n2 | b")]


@pytest.mark.parametrize(
    "text",
    [
        '[{"q": "Why?", "a": {"fee": 1.50}}, {"q": "\\u00e9"}]',
        '{"q":"Why?","a":{"fee":1.50}}\n{"q":"é"}',
    ],
)
def test_json_records_become_paragraphs(text):
    assert read_document(text.encode(), "a.json") == [Page("q: Why?\na.fee: 1.50\n\nq: é")]


@pytest.mark.parametrize(
    "data",
    [pdf("Hello"), word("Hello"), b"<!DOCTYPE html><p>Hello", b"\x1b[32mHello\r\n"],
    ids=range(4),
)
def test_a_file_without_a_suffix_is_known_by_its_content(data):
    assert [page.text for page in read_document(data, "download")] == ["Hello"]


def test_an_empty_file_has_no_pages():
    assert read_document(b" \n", "a.txt") == read_document(b"", "a.csv") == []


LOCKED = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"
OLD_OFFICE = b"\xd0\xcf\x11\xe0" + bytes(60)
UNREADABLE = {
    "locked.pdf": (pdf("Secret", trailer=LOCKED), "encrypted. Save a copy without"),
    "scan.pdf": (pdf("", ""), "no text.*OCR"),
    "cut.pdf": (pdf("Hello")[:40], "damaged.*save it again"),
    "cut.docx": (word("Hello")[:900], "damaged"),
    "hollow.docx": (zipped(**{"word/document.xml": "<w:doc"}), "damaged"),
    "locked.xlsx": (OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    "old.doc": (OLD_OFFICE, "old Office format. Save it as DOCX"),
    "bomb.docx": (zipped(**{"word/document.xml": bytes(9_000_000)}), "zip bomb"),
    "photos.zip": (zipped(a="b"), "not a DOCX or XLSX"),
    "photo.png": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text.*Save it as PDF"),
    "cut.json": (b'{"a":\n [1,', "line 2, column 5: not valid JSON"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_file_is_named_with_cause_and_fix(name):
    data, message = UNREADABLE[name]
    with pytest.raises(FileError, match=f"^{name}.*{message}"):
        read_document(data, name)


def test_a_workbook_that_spans_too_many_cells_is_refused():
    with pytest.raises(FileError, match="sheet 'Wide': the workbook spans over 5,000,000 cells"):
        read_document(workbook(Wide=[{"XFD": n} for n in range(310)]), "a.xlsx")


def test_passages_end_at_paragraphs_then_at_sentences():
    first, second = "A short paragraph.", "J. Smith wrote it, e.g. for you. It has two sentences."
    pages = [Page(f"{first}\n\n{second}", 1), Page("Next page.", 2, "End")]
    assert split(pages, 45) == [
        Page(first, 1),
        Page("J. Smith wrote it, e.g. for you.", 1),
        Page("It has two sentences.", 1),
        Page("Next page.", 2, "End"),
    ]


@settings(deadline=None, database=None)
@given(st.text("aB .\n。", max_size=300), st.integers(1, 60))
def test_passages_are_verbatim_and_lose_only_white_space(text, max_chars):
    passages = [passage.text for passage in split([Page(text)], max_chars)]
    assert all(0 < len(passage) <= max_chars and passage in text for passage in passages)
    assert "".join("".join(passages).split()) == "".join(text.split())
