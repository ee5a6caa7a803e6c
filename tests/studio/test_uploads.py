import io

import openpyxl
import pytest

from agents_stream import load_flow
from agents_stream.core.errors import FileError
from agents_stream.evaluation import case_import, load_data_set
from agents_stream.evaluation.case_import import CaseTable
from agents_stream.files.entries import ReadOptions
from agents_stream.studio import data_sets
from agents_stream.studio.routes.uploads import MAX_BYTES

FLOW = """
input: {fields: {text: string, amount: number}}
nodes:
  sort:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {topic: {type: string, enum: [card, fee]}, days: integer}
"""
CLEAN = "id,text,amount,topic,days\nA,007,1200.5,card,3\nB,Zoë,2,fee,\n"
CASES = [
    {
        "name": "A",
        "input": {"text": "007", "amount": 1200.5},
        "expected": {"topic": "card", "days": 3},
    },
    {"name": "B", "input": {"text": "Zoë", "amount": 2}, "expected": {"topic": "fee"}},
]


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    rows = [["A", "007", 1200.5, "card", 3], ["B", "Zoë", 2, "fee"]]
    for row in [["id", "text", "amount", "topic", "days"], *rows]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


SAVED_AS = {
    "clean.csv": CLEAN.encode(),
    "titled.csv": (
        "Tickets\r\n\r\nID;Text;AMOUNT;Expected Topic;Days (expected)\r\n"
        "A;007;1.200,5;Card;3\r\n;;;;\r\nB;Zoë;2;FEE;\r\n"
    ).encode("utf-8-sig"),
    "other names.tsv": (
        "case\tmessage\tamount\tlabel\tdays\nA\t007\t1,200.5\tcard\t3\nB\tZoë\t2\tfee\t\n"
    ).encode("utf-16"),
    "book.xlsx": workbook(),
    "lines.jsonl": (
        '{"id": "A", "text": "007", "amount": 1200.5, "topic": "card", "days": 3}\n'
        '{"id": "B", "text": "Zoë", "amount": 2, "topic": "fee", "days": null}\n'
    ).encode(),
}


@pytest.fixture
def imported(flow_file, tmp_path):
    def imported(data, name="t.csv", targets=None):
        (path := tmp_path / "upload").write_bytes(data)
        table = CaseTable(path, name, load_flow(flow_file(FLOW)), None, ReadOptions())
        return table.cases(targets or table.suggest())

    return imported


@pytest.mark.parametrize("file", SAVED_AS)
def test_a_table_gives_the_same_cases_however_it_is_saved(imported, file):
    found = imported(SAVED_AS[file], file)
    assert (found.cases, found.problems) == (CASES, [])


def test_a_bad_cell_is_named_with_its_line_and_its_fix(imported):
    rows = 'C,a,"1,200",card,\nD,b,1,crad,\nA,c,1,fee,\nE,d,1,,\n'
    found = imported(
        (CLEAN + rows).encode(),
        targets=["name", "input.text", "input.amount", "expected.topic", "none"],
    )
    ambiguous, misspelt, repeated = found.problems
    assert "line 4" in ambiguous and "'1,200'" in ambiguous and "--decimal" in ambiguous
    assert "line 5" in misspelt and '"crad"' in misspelt and misspelt.endswith("'card'?")
    assert "line 6: line 2 has the ID 'A' too" in repeated
    assert found.notes == [
        "t.csv: left out 1 column: days.",
        "t.csv: left out 1 row in which nothing is expected, on line 7.",
    ]


def test_a_mapping_must_give_what_a_case_needs(imported):
    targets = ["input.text", "input.text", "none", "vars.x", "none"]
    said = " ".join(imported(CLEAN.encode(), targets=targets).problems)
    for part in ("2 columns", "no `vars.x`", "input field `amount`", "Nothing is expected"):
        assert part in said


def test_too_many_rows_and_none_are_refused(imported, monkeypatch):
    monkeypatch.setattr(case_import, "MAX_ROWS", 1)
    with pytest.raises(FileError, match="over 1 rows"):
        imported(CLEAN.encode())
    with pytest.raises(FileError, match="has no rows"):
        imported(b"id,text\n")


async def test_an_upload_is_written_whole_and_over_nothing(
    studio_api, flow_file, write, tmp_path, monkeypatch
):
    client = await studio_api(flow := flow_file(FLOW))

    async def upload(name, table=CLEAN):
        return await client.post("/data-set-uploads", params={"name": name}, content=table)

    def written(name):
        cases = load_data_set(tmp_path / name, load_flow(flow)).cases
        return [each.case.model_dump(exclude_unset=True) for each in cases]

    texts = [
        "${HOME}",
        "{{ x }}",
        "no",
        "1e3",
        "2026-01-02",
        "a: #b\n\tc ",
        "\u201cq\u201d\xa0\u200b",
        "```",
    ]
    table = "text,amount,topic\n" + "".join(f'"{text}",1,fee\n' for text in texts)
    assert (await upload("sets/odd.yaml", table)).status_code == 201
    assert [case["input"]["text"] for case in written("sets/odd.yaml")] == texts

    monkeypatch.setattr(data_sets, "MOST_CASES_IN_YAML", 1)
    assert (await upload("many.yaml")).json()["case_count"] == 2
    assert written("many.yaml") == CASES
    page = (await client.get("/data-sets/many.yaml/cases?text=ZOË")).json()
    assert page == {"cases": [{"index": 1, "case": CASES[1]}], "matching": 1, "total": 2}

    write("events.jsonl", "mine\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
    refusals = {
        "exists already": await upload("many.yaml"),
        "events.jsonl exists": await upload("events.yaml"),
        "no data set's name": await upload("../out.yaml"),
        "line 2": await upload("bad.yaml", CLEAN.replace("card", "x")),
        "over 10 MB": await upload("big.yaml", "x" * (MAX_BYTES + 1)),
    }
    for cause, answer in refusals.items():
        assert cause in answer.json()["detail"]
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
