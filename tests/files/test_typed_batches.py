"""Batches and data sets in XLSX and Parquet, whose cells have types."""

import openpyxl
import pyarrow.parquet as pq
import pytest

from agents_stream import FileError, load_flow
from agents_stream.batch.writer import check_room
from agents_stream.evaluation.case_files import read_source
from agents_stream.files.parquet.writer import write_parquet
from agents_stream.files.table_writer import header_of
from agents_stream.files.xlsx.writer import write_xlsx
from tests.support.servers import answer

ECHO = """
input: {id: id, fields: {id: string, n: integer}}
nodes: {ask: {type: agent, prompt: "={{ $vars.start.output.id }}"}}
output: {reply: "{{ $vars.ask.output.content }}", sizes: ["{{ $vars.start.output.n }}"]}
"""


def test_a_workbook_goes_to_parquet_and_back(cli, model, flow_file, tmp_path):
    model.script = lambda request: answer(request.prompt)
    book = openpyxl.Workbook()
    book.active.append(["id", "n"])
    for row in (["Orders"], ["ID", "N"], ["007", 1], ["008", "many"]):
        (book["March"] if "March" in book else book.create_sheet("March")).append(row)
    book.save(tmp_path / "in.xlsx")
    flow = flow_file(ECHO)
    options = ("--sheet", "March", "--output", "out.parquet")
    said = cli("run", flow, "--input", "in.xlsx", *options, expect=1).stderr
    assert "in.xlsx, row 4: column 'n': 'many' is not a number" in said
    table = pq.read_table(tmp_path / "out.parquet")
    good, bad = table.select(["id", "n", "reply", "sizes", "status"]).to_pylist()
    assert good == {"id": "007", "n": 1, "reply": "=007", "sizes": [1], "status": "succeeded"}
    assert bad["status"] == "failed"

    pq.write_table(table.select(["id", "n"]).slice(0, 1), tmp_path / "in.parquet")
    cli("run", flow, "--input", "in.parquet", "--output", "out.xlsx")
    header, row = openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True).active.values
    assert header == ("id", "n", "reply", "sizes", "status", "error", "run_id")
    assert row[:6] == ("007", 1, "=007", "[1]", "succeeded", None)


def test_a_data_set_reads_the_same_from_each_format(flow_file, write, tmp_path):
    flow = load_flow(flow_file(ECHO))
    header, row = ["case", "id", "n", "expected.size"], [1, "007", 2, 2.5]
    write("set.csv", "case,id,n,expected.size\n1,007,2,2.5\n")
    for name, writer in (("set.xlsx", write_xlsx), ("set.parquet", write_parquet)):
        with (tmp_path / name).open("wb") as file:
            writer(file, header, lambda: [row])
    case = {"name": "1", "input": {"id": "007", "n": 2}, "expected": {"size": 2.5}}
    for name in ("set.csv", "set.xlsx", "set.parquet"):
        assert read_source(tmp_path / name, flow).content == {"cases": [case]}


def test_a_sheet_has_room_for_its_header_too(tmp_path):
    check_room(tmp_path / "out.xlsx", 1_048_575)
    check_room(tmp_path / "out.parquet", 1_048_576)
    with pytest.raises(FileError, match=r"can't hold 1,048,576 rows.*Use .csv or .parquet"):
        check_room(tmp_path / "out.XLSX", 1_048_576)


def test_no_two_columns_get_one_name():
    header = header_of(["a", "input.a", "status"], ["a", "status"], ["status"])
    assert header == ["input.input.a", "input.a", "input.status", "a", "output.status", "status"]
