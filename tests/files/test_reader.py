"""Reading CSV, TSV and JSON files as rows of events."""

import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agents_stream import FileError
from agents_stream.files.entries import Expected, ReadOptions
from agents_stream.files.reader import open_input

TICKET = Expected({"ticket_id": {"type": "string"}, "text": {"type": "string"}})
EVENTS = [{"ticket_id": "007", "text": "Café, £5"}, {"ticket_id": "8", "text": 'a "b"\nc'}]
PLAIN = 'ticket_id,text\n007,"Café, £5"\n8,"a ""b""\nc"\n'
SEEDED = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def read(tmp_path):
    def read(content, file="in.csv", expected=TICKET, **options):
        (path := tmp_path / file).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        with open_input(path, expected, ReadOptions(**options)) as opened:
            return [
                f"{row.problem.message.split(', ', 1)[1]}" if row.problem else json.loads(row.value)
                for row in opened.rows()
            ]

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        'ticket_id,text\r\n007,"Café, £5"\r\n8,"a ""b""\nc"',
        'ticket_id,text\r007,"Café, £5"\r8,"a ""b""\nc"\r',
        'ticket_id;text\n007;Café, £5\n8;"a ""b""\nc"\n',
        'sep=;\nticket_id;text\n007;Café, £5\n8;"a ""b""\nc"\n',
        'ticket_id\ttext\n007\tCafé, £5\n8\t"a ""b""\nc"\n',
        'ticket_id, text\n007, "Café, £5"\n8, "a ""b""\nc"\n',
        "Support export, March\n\n" + PLAIN,
        "Export,\n,\n" + PLAIN + ",\n\n",
        PLAIN.replace("ticket_id,text", " Ticket ID ,TEXT"),
        PLAIN.replace("\n8", "\n\n,\nticket_id,text\n8"),
        'ticket_id,text,,\n007,"Café, £5",,\n8,"a ""b""\nc",,\n',
    ],
)
def test_tables_as_people_save_them(read, content):
    assert read(content) == EVENTS


@pytest.mark.parametrize("file", ["in.json", "in.jsonl", "in.txt"])
@pytest.mark.parametrize(
    "content",
    [
        "\n\n".join(map(json.dumps, EVENTS)),
        "\r\n".join(map(json.dumps, EVENTS)).encode("utf-16"),
        json.dumps(EVENTS).encode("utf-8-sig"),
        json.dumps(EVENTS, indent=2, ensure_ascii=False).encode("cp1252"),
        "\n".join(json.dumps(event, indent=1) for event in EVENTS),
        json.dumps(EVENTS).replace("ticket_id", "Ticket ID"),
    ],
)
def test_json_as_people_save_it(read, content, file):
    assert read(content, file) == EVENTS


@pytest.mark.parametrize("head", ["", "Report\n\n", "Report;;\nMarch;;\n"])
def test_a_header_is_found_with_no_declared_fields(read, head):
    rows = read(head + "id;note;extra\n1;a, b;\n2;c, d;x\n", expected=Expected())
    assert rows == [
        {"id": "1", "note": "a, b", "extra": ""},
        {"id": "2", "note": "c, d", "extra": "x"},
    ]


@pytest.mark.parametrize(
    ("file", "content", "problem"),
    [
        ("in.csv", "ticket_id,text\n1,a\n2,b,c\n3,d\n", "line 3: it has 3 cells"),
        ("in.csv", "ticket_id,text\n1,a\n2\n3,d\n", "line 3: column 'text' is missing"),
        ("in.csv", 'ticket_id,text\n1,a\n2,"open\n3,d\n', "line 3: a quote is not closed"),
        ("in.csv", 'ticket_id,text\n1,a\n2,"open\n3,"d"\n', "line 3: a quote is not closed"),
        (
            "in.csv",
            b"ticket_id,text\n1,\xc3\xa9\n2,\xff\n3,d\n",
            "line 3: it has bytes that are not",
        ),
        (
            "in.jsonl",
            '{"ticket_id":"1","text":""}\n{"a":\n{"ticket_id":"3","text":""}',
            "line 2: it is not valid JSON",
        ),
        (
            "in.jsonl",
            '{"ticket_id":"1","text":""}\n[1]\n{"ticket_id":"3","text":""}',
            "line 2: expected an object",
        ),
        (
            "in.json",
            '[{"ticket_id":"1","text":""},\n{"text":"\\ud800"},\n{"ticket_id":"3","text":""}]',
            "line 2: it is not valid JSON: a \\u escape",
        ),
        (
            "in.json",
            '[{"ticket_id":"1","text":""},\n{"ticket_id":2,"text":""},\n{"ticket_id":"3","text":""}]',
            "line 2: field 'ticket_id'",
        ),
    ],
)
def test_a_bad_row_fails_alone(read, file, content, problem):
    first, bad, last = read(content, file)
    assert (first["ticket_id"], last["ticket_id"]) == ("1", "3")
    assert bad.startswith(problem)


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("integer", "007", 7),
        ("integer", "12.0", 12),
        ("integer", "1 200", 1200),
        ("integer", "1,200,000", 1_200_000),
        ("number", "12,5", 12.5),
        ("number", "1.234,5", 1234.5),
        ("number", "1,234.5", 1234.5),
        ("number", "0.125", 0.125),
        ("number", "-1E3", -1000),
        ("boolean", "TRUE", True),
        ("boolean", "no", False),
        ("array", "[1]", [1]),
        ("number", "1,234", "may be about 1 or about 1 thousand"),
        ("number", "1.234", "--decimal"),
        ("number", "\uff11\uff12", 12),
        ("number", "10²", "raised digit"),
        ("number", "nan", "is not a number"),
        ("number", "1,2,3", "is not a number"),
        ("number", "5 EUR", "with no unit"),
        ("integer", "1.5", "not a whole number"),
        ("boolean", "maybe", "Write true or false"),
        ("number", "", "is empty"),
    ],
)
def test_cells_take_their_declared_type(read, kind, cell, value):
    (row,) = read(f"id;v\n1;{cell}\n", expected=Expected({"v": {"type": kind}}))
    assert value in row if isinstance(value, str) else row["v"] == value


def test_the_decimal_mark_can_be_given(read):
    expected = Expected({"v": {"type": "number"}})
    assert [read("id;v\n1;1,234\n", "a.csv", expected, decimal=d)[0]["v"] for d in ",."] == [
        1.234,
        1234,
    ]


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("in.csv", "ticket,txt\n1,a\n", "line 1: no column for the fields ticket_id, text"),
        ("in.csv", "ticket_id,Text,TEXT\n1,a,b\n", "2 columns stand for 'text'"),
        ("in.csv", b"PK\x03\x04\x00\x00", "Excel workbook"),
        ("in.json", "```json\n" + json.dumps(EVENTS, indent=1), "starts with '```json'"),
        ("in.json", json.dumps(EVENTS)[:-9], "has no proper end"),
        ("in.json", json.dumps(EVENTS)[:-1], "never closed"),
        ("in.json", json.dumps({"tickets": EVENTS}, indent=1), "inside 'tickets'"),
    ],
)
def test_a_bad_file_is_refused_whole(read, file, content, words):
    with pytest.raises(FileError, match=words):
        read(content, file)


@pytest.mark.parametrize("file", ["big.csv", "big.json"])
def test_files_are_streamed(tmp_path, file):
    text, count = "word " * 400, 10_000
    event = json.dumps({"ticket_id": "1", "text": text})
    content = (
        "ticket_id,text\n" + f"1,{text}\n" * count
        if "csv" in file
        else f"[{','.join([event] * count)}]"
    )
    (path := tmp_path / file).write_text(content)
    del content
    tracemalloc.start()
    with open_input(path, TICKET) as opened:
        assert sum(row.problem is None for row in opened.rows()) == count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\x00"), max_size=30)


@SEEDED
@given(
    st.lists(TEXTS, min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_table_that_csv_writes_reads_back(read, texts, delimiter, encoding, quoting):
    events = [{"ticket_id": str(index), "text": text} for index, text in enumerate(texts)]
    writer = csv.DictWriter(
        file := io.StringIO(), list(events[0]), delimiter=delimiter, quoting=quoting
    )
    writer.writeheader()
    writer.writerows(events)
    assert read(file.getvalue().encode(encoding)) == events


@SEEDED
@given(st.lists(TEXTS, min_size=1, max_size=8), st.sampled_from([None, 0, 2]), st.booleans())
def test_any_json_reads_back(read, texts, indent, as_list):
    events = [{"ticket_id": "1", "text": text, "more": [{text: None}]} for text in texts]
    values = [events] if as_list else events
    assert (
        read("\n".join(json.dumps(v, indent=indent, ensure_ascii=False) for v in values), "a.json")
        == events
    )


@SEEDED
@given(
    st.binary(max_size=60) | st.text('ticket_d,x"\n\r{}[]:;\\ 1', max_size=60).map(str.encode),
    st.sampled_from([b"", b"ticket_id,text\n", b"[", b"\xff\xfe"]),
    st.sampled_from(["a.csv", "a.tsv", "a.json", "a"]),
)
def test_any_bytes_give_rows_or_a_clear_error(read, content, head, file):
    try:
        rows = read(head + content, file)
    except FileError as error:
        assert file in str(error)
    else:
        assert all(
            row.startswith("line ") if isinstance(row, str) else "text" in row for row in rows
        )
