"""Cases, evaluators and uploads, from the page to the file and the score."""

import asyncio

from playwright.async_api import expect
from ruamel.yaml import YAML

from tests.studio.browser.actions import button, field, visit
from tests.support.gates import until

FLOW = """
input: {fields: {code: string, amount: number}}
nodes:
  double:
    type: script
    code: "return {total: $vars.start.output.amount * 2, size: 'big'}"
    outputs: {total: number, size: {type: string, enum: [big, small]}}
output: {total: "{{ $vars.double.output.total }}", size: "{{ $vars.double.output.size }}"}
"""
CASES = """\
evaluators:
  same: {type: exact_match, target_output_key: total}
cases:
  - name: one
    input: {code: "7", amount: 1, id: 12345678901234567891, note: null}
    expected: {total: 2, size: small}
"""


def read(file):
    return YAML(typ="safe").load(file)


async def aim_evaluator_at(page, output):
    await page.get_by_role("link", name="Evaluators").click()
    await page.locator(".item-summary", has_text="exact_match").click()
    await field(page, "Target output key").fill(output)


async def test_a_cases_values_take_their_fields_types(studio, page, flow_file, write):
    file = write("cases.yaml", CASES)
    await (await studio(flow_file(FLOW))).open(page, "evaluate")
    await button(page, "Add a case").click()
    await field(page, "Input: code").fill("120")
    await field(page, "Input: amount").fill("60")
    await field(page, "Expected: total").fill("120")
    await page.keyboard.press("Escape")
    await expect(page.get_by_text("Press Esc again to discard")).to_be_visible()
    await button(page, "Save").click()
    await expect(page.get_by_role("heading", name="2 cases")).to_be_visible()
    first, added = read(file)["cases"]
    assert added["expected"]["total"] == 120
    assert added == {"input": {"code": "120", "amount": 60}, "expected": {"total": 120}}

    await button(page, "Edit this case").first.click()
    await field(page, "Input: amount").fill("twelve")
    await field(page, "Expected: size").select_option(label="big")
    await button(page, "Save").click()
    await expect(field(page, "Input: amount")).to_be_focused()
    await field(page, "Input: amount").fill("12")
    await button(page, "Save").click()
    await expect(page.get_by_role("dialog")).to_be_hidden()
    assert read(file)["cases"][0] == first | {
        "input": {"code": "7", "amount": 12, "id": 12345678901234567891, "note": None},
        "expected": {"total": 2, "size": "big"},
    }


async def test_run_evaluation_uses_unsaved_evaluators(studio, page, flow_file, write):
    file = write("cases.yaml", CASES)
    await (await studio(flow_file(FLOW))).open(page, "evaluate")
    await aim_evaluator_at(page, "size")
    await button(page, "Run evaluation").click()
    await expect(page.locator(".figures div", has_text="Score").first).to_contain_text("0.00")
    assert read(file)["evaluators"]["same"]["target_output_key"] == "size"


async def test_unsaved_evaluators_outlast_views_cases_and_changes_on_disk(
    studio, page, flow_file, write
):
    file = write("cases.yaml", CASES)
    page.refusals.add(409)
    await (await studio(flow_file(FLOW))).open(page, "evaluate")
    await aim_evaluator_at(page, "size")
    await visit(page, "Canvas")
    await visit(page, "Evaluate")
    await button(page, "Edit this case").click()
    await field(page, "Input: code").fill("mine")
    file.write_text(CASES.replace("name: one", "name: theirs"))
    await button(page, "Save").click()
    await expect(page.get_by_role("row", name="theirs code: mine")).to_be_visible()

    await page.get_by_role("link", name="Evaluators").click()
    await expect(field(page, "Target output key")).to_have_value("size")
    file.write_text(file.read_text() + "decisions: {ask: approve}\n")
    await button(page, "Save").click()
    await expect(page.get_by_text("Saved cases.yaml.")).to_be_visible()
    saved = read(file)
    assert saved["evaluators"]["same"]["target_output_key"] == "size"
    assert (saved["decisions"], saved["cases"][0]["name"]) == ({"ask": "approve"}, "theirs")


async def test_saved_is_not_said_of_what_was_dropped(studio, page, flow_file, write):
    file = write("cases.yaml", CASES)
    opened = await studio(flow_file(FLOW))
    await opened.open(page, "evaluate")
    await aim_evaluator_at(page, "size")
    await button(page, "Add to Evaluators").click()
    await field(page, "Name of the evaluator").last.fill("same")
    for action in ("Save", "Run evaluation"):
        await button(page, action).click()
        await page.locator(".toast", has_text="Not saved").evaluate("toast => toast.remove()")
    assert (file.read_text(), (await opened.api.get("/evaluation-jobs")).json()) == (CASES, [])

    await button(page, "Remove this evaluator").last.click()
    held = asyncio.Queue()
    await page.route("**/api/data-sets/*", held.put_nowait, times=1)
    await button(page, "Save").click()
    request = await held.get()
    await field(page, "Target output key").fill("typed meanwhile")
    await request.continue_()
    await expect(page.locator(".toast", has_text="is not saved yet")).to_be_visible()
    await expect(field(page, "Target output key")).to_have_value("typed meanwhile")
    await expect(page.get_by_text("Saved cases.yaml.")).to_have_count(0)


async def test_large_data_sets_are_paged_and_searched(studio, page, flow_file, write):
    cases = [
        {"input": {"code": f"c{n}", "amount": n}, "expected": {"total": 0}} for n in range(260)
    ]
    write("lines.jsonl", cases)
    file = write("own.yaml", "cases:\n" + "".join(f"  - {case}\n" for case in cases[:60]))
    await (await studio(flow_file(FLOW))).open(page, "evaluate")
    await field(page, "Search the cases").fill("C25")
    await expect(page.get_by_role("heading", name="11 of 260 cases")).to_be_visible()
    await expect(page.get_by_role("row").last).to_contain_text("c259")

    await page.get_by_role("link", name="own.yaml").click()
    await expect(page.get_by_text("1–50 of 60")).to_be_visible()  # noqa: RUF001
    await button(page, "Next").click()
    await button(page, "Remove this case").first.click()
    await button(page, "Remove").click()
    await until(lambda: read(file)["cases"] == cases[:50] + cases[51:60])


async def test_a_table_is_uploaded_mapped_and_evaluated(studio, page, flow_file, write, tmp_path):
    taken = write("orders.yaml", "something: else\n")
    page.refusals.add(404)
    await (await studio(flow_file(FLOW))).open(page, "evaluate")
    await button(page, "Upload cases").click()
    table = "Orders of May\n\nID;Code;Sum;Total\nA;007;1.200,5;2401\nB;8;2;5\n".encode("utf-8-sig")
    upload = {"name": "orders.csv", "mimeType": "text/csv", "buffer": table}
    await field(page, "File").set_input_files(upload)
    await expect(page.get_by_role("alert").first).to_contain_text("needs the input field amount")
    await field(page, "Use Sum as").select_option(label="Input: amount")
    await expect(page.get_by_role("row", name="A code: 007 · amount: 1200.5")).to_be_visible()

    await button(page, "Create the data set").click()
    await expect(page.locator("footer .problem")).to_contain_text("Choose another name")
    assert taken.read_text() == "something: else\n"
    await field(page, "File name").fill("may.yaml")
    await button(page, "Create the data set").click()
    await button(page, "Run evaluation").click()
    await expect(page.locator(".figures div", has_text="Score").first).to_contain_text("0.50")
    first = {"name": "A", "input": {"code": "007", "amount": 1200.5}, "expected": {"total": 2401}}
    assert read(tmp_path / "may.yaml")["cases"][0] == first

    flow_file("nodes: {a: {type: script, code: \"return {size: 'big', more: 1}\"}}")
    await page.get_by_role("link", name="Data sets").click()
    await button(page, "Upload cases").click()
    upload |= {"name": "undeclared.csv", "buffer": b"Code,Gold,behaviour\n7,big,\n"}
    await field(page, "File").set_input_files(upload)
    await field(page, "Use Gold as").select_option(label="An expected field named…")
    await field(page, "Field for Gold").fill("size")
    await button(page, "Create the data set").click()
    await expect(page.get_by_role("heading", name="undeclared.yaml")).to_be_visible()
    await button(page, "Run evaluation").click()
    await expect(page.get_by_role("row", name="1 1.00 Code: 7 size: big size: big")).to_be_visible()

    await visit(page, "API")  # its body is no JSON
    await expect(page.get_by_text("data-set-uploads/preview")).to_be_visible()
