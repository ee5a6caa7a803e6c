"""Merged cells and header detection, in Word, Excel and HTML tables."""

import json

import pytest
from openpyxl.utils import range_boundaries

from agents_stream.files.documents import read_document
from agents_stream.files.entries import Expected
from agents_stream.files.reader import open_input
from tests.support.documents import repacked, word, workbook


def html(rows, merged):
    spans = {
        (top, left): (right - left + 1, bottom - top + 1)
        for left, top, right, bottom in map(range_boundaries, merged)
    }
    covered = {
        (r + y, c + x)
        for (r, c), (wide, high) in spans.items()
        for x in range(wide)
        for y in range(high)
    } - spans.keys()
    markup = "<table>"
    for r, row in enumerate(rows, 1):
        markup += "<tr>"
        for c, text in enumerate(row, 1):
            if (r, c) not in covered:
                markup += "<td colspan={} rowspan={}>".format(*spans.get((r, c), (1, 1))) + text
    return markup.encode()


WRITERS = {
    "a.docx": lambda rows, merged: word(rows, merged=merged),
    "a.xlsx": lambda rows, merged: workbook(merged, Fees=rows),
    "a.html": html,
}
TABLES = {
    "down": (
        "Plan,Service,Fee; Basic,ATM,2; ,Card,10; Plus,Card,; ,ATM,0",
        "A2:A3 C3:C4",
        "Plan: Basic | Service: ATM | Fee: 2; Plan: Basic | Service: Card | Fee: 10; "
        "Plan: Plus | Service: Card | Fee: 10; Service: ATM | Fee: 0",
    ),
    "across and both ways": (
        "Service,Basic,Plus; ATM,free,; Card,5,; Loan,,",
        "B2:C2 B3:C4",
        "Service: ATM | Basic: free | Plus: free; Service: Card | Basic: 5 | Plus: 5; "
        "Service: Loan | Basic: 5 | Plus: 5",
    ),
    "a header of two rows": (
        "Plan,Fee,; ,Month,Year; Plus,4,40",
        "A1:A2 B1:C1",
        "Plan: Plus | Fee Month: 4 | Fee Year: 40",
    ),
    "groups over an empty corner": (
        ",2030,,2031,; Plan,Q1,Q2,Q1,Q2; Plus,1,2,3,4",
        "B1:C1 D1:E1",
        "Plan: Plus | 2030 Q1: 1 | 2030 Q2: 2 | 2031 Q1: 3 | 2031 Q2: 4",
    ),
    "a group of one column": (
        "Card,Fee,; Plan,Month,Year; Plus,4,40",
        "B1:C1",
        "Card Plan: Plus | Fee Month: 4 | Fee Year: 40",
    ),
    "one heading over two columns": (
        "Plan,Fee,; Basic,2,EUR; Plus,free,",
        "B1:C1 B3:C3",
        "Plan: Basic | Fee: 2 | Fee: EUR; Plan: Plus | Fee: free",
    ),
    "a title and a subheading": (
        "Prices,; Plan,Fee; Cards,; Plus,4",
        "A1:B1 A3:B3",
        "Prices; Cards; Plan: Plus | Fee: 4",
    ),
    "a row of double height": ("Plan,Fee; Plus,4; ,", "A2:A3 B2:B3", "Plan: Plus | Fee: 4"),
}


def rows_of(table):
    return [row.split(",") for row in table.split("; ")]


def read(data, name):
    return "; ".join(read_document(data, name)[0].text.split("\n\n"))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("table", TABLES)
def test_a_merged_cell_counts_wherever_it_is_shown(table, name):
    rows, merged, expected = TABLES[table]
    assert read(WRITERS[name](rows_of(rows), merged.split()), name) == expected


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("rows", "merged", "expected"),
    [
        ("Name,Ann Lee; Town,Leeds; Phone,0113", "", "Name | Ann Lee; Town | Leeds; Phone | 0113"),
        ("Town,Leeds; Age,42", "", "Town | Leeds; Age | 42"),
        ("Name:,Ann; Town:,Leeds", "", "Name: Ann; Town: Leeds"),
        ("Name:,Ann,Age:,4; Fax:,,Town:,Rome", "", "Name: Ann | Age: 4; Fax: | Town: Rome"),
        (
            "Name,Ann,Town,Rome; Fax,01,Job,Cook",
            "",
            "Name | Ann | Town | Rome; Fax | 01 | Job | Cook",
        ),
        ("Pen,red,2; Ink,blue,5", "", "Pen | red | 2; Ink | blue | 5"),
        ("Buyer,Name,Ann; ,Town,Rome", "A1:A2", "Buyer | Name | Ann; Buyer | Town | Rome"),
        ("Name,Ann,,; Town,Rome,Zip,R1", "B1:D1", "Name | Ann; Town | Rome | Zip | R1"),
        ("Question,Answer; Why?,Because", "", "Question: Why? | Answer: Because"),
        ("Plan,2030,2031; Plus,4,5", "", "Plan: Plus | 2030: 4 | 2031: 5"),
        (
            "Tarif,Preis; A,1; B,2; C,3",
            "",
            "Tarif: A | Preis: 1; Tarif: B | Preis: 2; Tarif: C | Preis: 3",
        ),
    ],
)
def test_a_first_row_labels_the_others_only_if_it_is_a_header(rows, merged, expected, name):
    assert read(WRITERS[name](rows_of(rows), merged.split()), name) == expected


@pytest.mark.parametrize(
    "mark",
    [
        "<th>",
        "<td><b>",
        "<td bgcolor=silver>",
        "<td style='background-color: #eee'>",
        "<td style='font-weight: 700'>",
    ],
)
def test_a_web_page_marks_its_labels_or_its_header(mark):
    labels = f"<table><tr>{mark}Land<td>Wales<tr>{mark}Ort<td>Bangor</table>"
    header = f"<table><tr>{mark}Land{mark}Ort<tr>{mark}Wales<td>Bangor</table>"
    assert read(labels.encode(), "a.html") == "Land: Wales; Ort: Bangor"
    assert read(header.encode(), "a.html") == "Land: Wales | Ort: Bangor"


@pytest.mark.parametrize("mark", ["bold", "shaded"])
def test_word_marks_its_labels_or_its_header(mark):
    def marked(rows):
        def edited(xml):
            if mark == "bold":
                return xml.replace(b"<w:t>*", b"<w:rPr><w:b/></w:rPr><w:t>")
            start = b"</w:tcPr><w:p><w:r><w:t>"
            shade = b'<w:shd w:val="clear" w:fill="D9D9D9"/><w:vAlign w:val="top"/>'
            return xml.replace(start + b"*", shade + start)

        return read(repacked(word(rows_of(rows)), {"word/document.xml": edited}), "a.docx")

    assert marked("*Land,Wales; *Ort,Bangor") == "Land: Wales; Ort: Bangor"
    assert marked("*Land,*Ort; Wales,Bangor") == "Land: Wales | Ort: Bangor"
    assert marked("*Plan,Card,Fee; *Plus,red,4") == "Plan: Plus | Card: red | Fee: 4"
    stripes = "*Land,*Wales; Ort,Bangor; *Weg,*Ufer"
    assert marked(stripes) == "Land | Wales; Ort | Bangor; Weg | Ufer"


def test_a_csv_file_has_a_header_unless_it_plainly_has_none():
    assert read(b"Land,Ort\nWales,Bangor", "a.csv") == "Land: Wales | Ort: Bangor"
    assert read(b"Ann,a@b.uk\nBo,b@b.uk", "a.csv") == "Ann | a@b.uk; Bo | b@b.uk"


def test_a_span_ends_with_its_group_of_rows():
    markup = """<table><thead><tr><th rowspan=9>Plan<th>Fee
        <tbody><tr><td rowspan=0>Basic<td>1<tr><td>2<tbody><tr><td>Plus<td>3</table>"""
    assert (
        read(markup.encode(), "a.html")
        == "Plan: Basic | Fee: 1; Plan: Basic | Fee: 2; Plan: Plus | Fee: 3"
    )


def test_words_bookmarks_header_rows_and_late_starts_shift_no_cell():
    def edited(xml):
        xml = xml.replace(b"<w:tr>", b"<w:tr><w:trPr><w:tblHeader/></w:trPr>", 1)
        late = b'<w:tr><w:trPr><w:gridBefore w:val="2"/></w:trPr><w:tc><w:p><w:r><w:t>7</w:t></w:r></w:p></w:tc></w:tr>'
        mark = b'<w:bookmarkStart w:id="0" w:name="here"/><w:bookmarkEnd w:id="0"/>'
        return xml.replace(b"</w:tbl>", mark + late + b"</w:tbl>")

    rows, merged, expected = TABLES["a header of two rows"]
    data = repacked(word(rows_of(rows), merged=merged.split()), {"word/document.xml": edited})
    assert read(data, "a.docx") == f"{expected}; Fee Year: 7"


@pytest.mark.parametrize(
    ("rows", "merged", "fields", "events"),
    [
        (
            "Export,,; team,text,note; cards,a,; ,b,; ,,; ,c,d",
            "A1:C1 A3:A5 B4:C4",
            "team text",
            [("cards", "a", ""), ("cards", "b", "b"), ("", "c", "d")],
        ),
        (
            "id,Customer,; ,name,town; 1,Ann,Rome",
            "A1:A2 B1:C1",
            "id name town",
            [("1", "Ann", "Rome")],
        ),
        (
            "id,From,,To,; ,name,town,name,town; 1,a,b,c,d",
            "A1:A2 B1:C1 D1:E1",
            "id from_name from_town to_name to_town",
            [("1", "a", "b", "c", "d")],
        ),
        (
            "id,text,; 1,a,; ,,; 2,b,",
            "B1:C1 A2:A3 B2:C3 B4:C4",
            "id text",
            [("1", "a"), ("2", "b")],
        ),
    ],
)
def test_merged_cells_in_a_batch(write, rows, merged, fields, events):
    path = write("in.xlsx", workbook(merged.split(), Data=rows_of(rows)))
    with open_input(path, Expected({name: {"type": "string"} for name in fields.split()})) as file:
        found = [json.loads(row.value) for row in file.rows()]
    assert [tuple(event.values()) for event in found] == events
    assert list(found[0])[: len(fields.split())] == fields.split()


def test_a_merged_cell_keeps_its_type_and_a_wide_heading_fills_a_list(write):
    rows = [["fee", "tags", None], [1.234, "a", "b"], [None, "c", None]]
    path = write("in.xlsx", workbook(["A2:A3", "B1:C1", "B3:C3"], Data=rows))
    with open_input(path, Expected({"fee": {"type": "number"}, "tags": {"type": "array"}})) as file:
        events = [json.loads(row.value) for row in file.rows()]
    assert events == [{"fee": 1.234, "tags": ["a", "b"]}, {"fee": 1.234, "tags": ["c"]}]
