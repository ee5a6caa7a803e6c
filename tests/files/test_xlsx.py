"""Reading and writing Excel workbooks."""

import io
import json
import tracemalloc
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from agents_stream import FileError
from agents_stream.files.entries import Expected, ReadOptions
from agents_stream.files.reader import open_input
from agents_stream.files.xlsx.writer import write_xlsx

TICKET = Expected({"ticket_id": {"type": "string"}, "text": {"type": "string"}})
HEADER = ["Ticket ID", "text"]
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    return book


def from_xml(rows, texts=""):
    """Builds a workbook from raw XML, for cells that Excel stores and openpyxl can't write."""
    source = zipfile.ZipFile(io.BytesIO(saved(workbook(Data=[]))))
    parts = {name: source.read(name).decode() for name in source.namelist()}
    parts["xl/worksheets/sheet1.xml"] = (
        f'<worksheet xmlns="{MAIN}"><dimension ref="A1"/><sheetData>'
        f'<row><c t="inlineStr"><is><t>v</t></is></c></row>{rows}</sheetData></worksheet>'
    )
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{MAIN}">{texts}</sst>'
    link = '<Relationship Id="s" Type="x/sharedStrings" Target="sharedStrings.xml"/>'
    links = "xl/_rels/workbook.xml.rels"
    parts[links] = parts[links].replace("</Relationships>", f"{link}</Relationships>")
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


@pytest.fixture
def read(write):
    def read(content, expected=TICKET, file="in.xlsx", **options):
        path = write(file, content if isinstance(content, bytes) else saved(content))
        with open_input(path, expected, ReadOptions(**options)) as opened:
            return [
                row.problem.message.split(", ", 1)[1] if row.problem else json.loads(row.value)
                for row in opened.rows()
            ]

    return read


def field(kind):
    return Expected({"v": {"type": kind}})


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, ["007", "a"], [8, None]],
        [["Support export"], [], HEADER, ["007", "a"], [], HEADER, [8]],
        [[], [None, None, *HEADER], [None, None, "007", "a"], [None, None, 8]],
    ],
)
def test_the_header_is_found_as_in_a_csv(read, rows):
    events = [{"ticket_id": "007", "text": "a"}, {"ticket_id": "8", "text": ""}]
    assert read(workbook(Data=rows)) == events
    assert read(workbook(Data=rows), file="download") == events


@pytest.mark.parametrize(
    ("value", "shown_as", "kind", "expected"),
    [
        (7, "000", "string", "007"),
        (7, "000", "integer", 7),
        (21341234, r"00000\-0000", "string", "02134-1234"),
        (0.1 + 0.2, "0.00", "number", 0.3),
        (1.234, "General", "number", 1.234),
        ("1.234", "@", "number", 1234),
        (0.00001, "General", "string", "0.00001"),
        (0.125, "0.0%", "number", 0.125),
        (1e20, "General", "number", 10**20),
        (True, "General", "boolean", True),
        (date(2024, 3, 1), "dd/mm/yyyy", "string", "2024-03-01"),
        (date(2024, 3, 1), "[$-x-sysdate]dddd, mmmm dd", "string", "2024-03-01"),
        (datetime(2024, 3, 1), "yyyy-mm-dd hh:mm", "string", "2024-03-01T00:00:00"),
        (datetime(2024, 3, 1, 9, 30), "mm-dd-yy", "string", "2024-03-01T09:30:00"),
        (time(9, 30), "h:mm", "string", "09:30:00"),
        (timedelta(hours=26, minutes=5), "[h]:mm:ss", "string", "26:05:00"),
        (3, '0 "days"', "integer", 3),
        ('{"a": [1]}', "General", "object", {"a": [1]}),
    ],
)
def test_a_cell_takes_its_fields_type(read, value, shown_as, kind, expected):
    book = workbook(Data=[["v"], [value]])
    book["Data"]["A2"].number_format = shown_as
    assert read(book, field(kind), decimal=",") == [{"v": expected}]


def test_dates_of_a_workbook_that_counts_from_1904(read):
    book = workbook(Data=[["v"], [date(2024, 3, 1)]])
    book.epoch = MAC_EPOCH
    assert read(book, field("string")) == [{"v": "2024-03-01"}]


def test_formulas_give_their_stored_results_and_a_bad_cell_fails_its_row_alone(read):
    cells = [
        "<c><f>1+1</f><v>2</v></c>",
        '<c t="str"><f>A1</f><v>two</v></c>',
        "<c><f>1+1</f><v/></c>",
        '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>',
        "<c><v>1.23456789012345E+17</v></c>",
        "<c><v>4111111111111110</v></c>",
        "<c><v>9007199254740993</v></c>",
        '<c t="s"><v>0</v></c>',
    ]
    rich = "<si><r><t>a_x000D_</t></r><r><t>_x005F_x0041_</t></r><rPh><t>guide</t></rPh></si>"
    content = from_xml("".join(f"<row>{cell}</row>" for cell in cells), rich)
    two, word, uncalculated, error, long, card, exact, runs = read(content, field("string"))
    assert [two, word, exact, runs] == [
        {"v": v} for v in ("2", "two", "9007199254740993", "a\r_x0041_")
    ]
    assert uncalculated.startswith("row 4: column 'v' holds a formula with no stored result")
    assert error.startswith("row 5: column 'v' holds the error #DIV/0!")
    assert "123456789012345000 is stored as a number" in long
    assert card.endswith("Store it as text.")
    # In a column that the flow doesn't read, they only pass through.
    assert read(content, Expected())[2:4] == [{"v": "=1+1"}, {"v": "#DIV/0!"}]


def test_the_sheet_with_the_fields_is_read_and_a_tie_is_not_guessed(read, write):
    march, april = [HEADER, ["1", "march"]], [HEADER, ["2", "april"]]
    assert read(workbook(Notes=[["About"]], Empty=[], March=march))[0]["text"] == "march"
    assert read(workbook(["March"], April=april, March=march))[0]["text"] == "april"
    both = workbook(March=march, April=april)
    with pytest.raises(FileError, match=r"'March', 'April'. Choose one with --sheet"):
        read(both)
    assert read(both, sheet="april")[0]["text"] == "april"
    with pytest.raises(FileError, match=r"no sheet 'Apirl'. Did you mean 'April'"):
        read(both, sheet="Apirl")
    with pytest.raises(FileError, match="sheet 'Notes', row 1: no column for the fields"):
        read(workbook(Notes=[["About"]]))
    with pytest.raises(FileError, match="Leave out --sheet"):
        read(b"ticket_id,text\n", sheet="March")

    digests, path = set(), write("both.xlsx", saved(both))
    for sheet in ("March", "April"):
        with open_input(path, TICKET, ReadOptions(sheet=sheet)) as opened:
            digests.add(opened.digest())
    assert len(digests) == 2


def test_a_damaged_workbook_is_refused_as_a_whole(read):
    whole = saved(workbook(Data=[HEADER]))
    for content in (
        whole[:-40],
        from_xml("<row><c>"),
        from_xml('<row><c t="s"><v>9</v></c></row>'),
    ):
        with pytest.raises(FileError, match="is not an Excel workbook, or is damaged"):
            read(content, Expected())


def test_memory_does_not_grow_with_rows_or_with_their_texts(write):
    def peak(count):
        rows = "".join(f'<row ht="20"><c t="s"><v>{n}</v></c></row>' for n in range(count))
        texts = "".join(f"<si><t>{n:0200}</t></si>" for n in range(count))
        with open_input(write("in.xlsx", from_xml(rows, texts)), field("string")) as opened:
            tracemalloc.start()
            try:
                assert sum(1 for _ in opened.rows()) == count
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert peak(8000) < 1.25 * peak(4000)


def written(header, *rows):
    write_xlsx(file := io.BytesIO(), header, lambda: rows)
    return file.getvalue()


def test_written_text_is_never_a_formula_and_numbers_keep_their_digits():
    row = ["=1+1", "plain", "#N/A", "007", 12, 1.5, True, None, 2**63, {"a": [1]}]
    content = written(["=head()", *"bcdefghij"], row)
    header, cells = openpyxl.load_workbook(io.BytesIO(content)).active.rows
    assert [c.value for c in cells] == [*row[:8], str(2**63), '{"a":[1]}']
    assert "".join(c.data_type for c in (header[0], *cells)) == "sssssnnbnss"


def test_any_text_comes_back_from_a_written_workbook(read):
    odd = " a\x00\x1b\r\n\ufffe _x0041_ _x0041\x01 "
    long = "=" + "x" * 32_760 + "\x01😀" * 5000
    content = written(["odd", "long", "last"], [odd, long, 1], ["", "short", 2])
    first, second = read(content, Expected())
    assert first["odd"] == odd
    assert list(first) == ["odd", "long", "long (2)", "long (3)", "last"]
    assert "".join(list(first.values())[1:4]) == long
    assert list(second.values()) == ["", "short", "", "", "2"]
    for row in openpyxl.load_workbook(io.BytesIO(content)).active.values:
        assert all(len(str(cell).encode("utf-16-le")) <= 2 * 32_767 for cell in row)
