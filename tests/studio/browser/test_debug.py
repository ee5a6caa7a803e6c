import asyncio

import pytest
from playwright.async_api import expect

from tests.studio.browser.actions import button, field, visit
from tests.support.servers import answer, call, calls

REFUND = """
input: {id: id, fields: {id: string}}
nodes:
  ask: {type: escalation, args: {question: Refund it}, fields: {amount: number}, next: pay}
  pay: {type: http, method: POST, url: "${API}/pay", body: "{{ $vars.ask.output.fields }}"}
"""
AGENT = """
input: {id: id, fields: {id: string}}
nodes:
  look: {type: script, code: return 'A1', next: help}
  help:
    type: agent
    prompt: "Order {{ $vars.look.output }}"
    tools:
      refund: {type: http, method: POST, url: "${API}/refund", parameters: {id: string}, body: "{{ $args }}"}
"""


@pytest.fixture(autouse=True)
def refunder(model):
    model.script = lambda request: (
        answer(f"{request.prompt}: {request.tool_results[0]}")
        if request.tool_results
        else calls(call("refund", {"id": "A1"}))
    )


async def add_breakpoint(page, tool):
    await field(page, "Where to break").select_option("tool")
    await field(page, "Name to break at").fill(tool)
    await button(page, "Add the breakpoint").click()


async def start(page):
    await button(page, "Start debugging").click()
    await expect(page.locator(".toolbar")).to_contain_text("before")


async def test_an_escalation_is_answered(studio, page, flow_file, api):
    await (await studio(flow_file(REFUND))).open(page, "debug")
    await field(page, "ID").fill("T-1")
    await start(page)
    await button(page, "Continue").click()
    await field(page, "Approve").check()
    await page.get_by_label("Amount").fill("120")
    await visit(page, "Canvas")
    await visit(page, "Debug")
    await button(page, "Send the decision").click()
    await expect(page.locator(".toolbar")).to_contain_text("succeeded")
    assert [request.json for request in api.seen] == [{"amount": 120}]


async def test_a_replay_repeats_a_rejection(studio, page, flow_file, kafka, name):
    opened = await studio(flow_file(REFUND), workers=True)
    await opened.api.post("/runs", json={"event": {"id": "T-1"}})
    (asked,) = await asyncio.to_thread(kafka.wait_for, f"{name}.escalations", 1)
    decision = {"outcome": "reject", "by": "lead-1", "comment": "Too late"}
    await opened.api.post(f"/escalations/{asked['id']}/decision", json=decision)
    await asyncio.to_thread(kafka.wait_for, f"{name}.traces", 4)
    await opened.open(page, f"debug?run={asked['run_id']}")
    await start(page)
    await button(page, "Continue").click()
    await expect(page.locator(".toolbar")).to_contain_text("blocked")
    result = page.locator(".card", has=page.get_by_role("heading", name="Result"))
    await expect(result).to_contain_text("lead-1 chose 'reject': Too late")
    await button(page, "Start over").click()
    await visit(page, "Debug")
    await expect(field(page, "ID")).to_be_visible()


async def test_the_console_assigns_javascript_and_a_supplied_result_has_a_type(
    studio, page, flow_file, api
):
    page.refusals.add(400)
    await (await studio(flow_file(AGENT))).open(page, "debug")
    await field(page, "ID").fill("T-1")
    await add_breakpoint(page, "refund")
    await start(page)
    await field(page, "Expression").fill("$args.id = 'A99'")
    await page.keyboard.press("Enter")
    await expect(page.locator(".datum", has_text="Arguments")).to_contain_text("A99")
    await button(page, "Continue").click()
    await expect(page.locator(".toolbar")).to_contain_text("succeeded")
    assert [request.json for request in api.seen] == [{"id": "A99"}]

    await button(page, "Start over").click()
    await start(page)
    await field(page, "Expression").fill("$args.id = B2")
    await page.keyboard.press("Enter")
    await expect(page.locator("output")).to_contain_text("If it is text, write 'B2'.")
    await field(page, "Answer for the tool").fill('{"paid": 120}')
    await button(page, "Continue").click()
    await expect(page.get_by_text("is not in use yet")).to_be_visible()
    await button(page, "Answer with it").click()
    await expect(page.locator(".datum", has_text="It will not be called")).to_be_visible()
    await button(page, "Continue").click()
    await expect(page.get_by_text('Order A1: {"paid":120}').first).to_be_visible()
    assert len(api.seen) == 1


async def test_a_misspelt_breakpoint_is_refused_before_anything_is_sent(
    studio, page, flow_file, api
):
    page.refusals.add(400)
    await (await studio(flow_file(AGENT))).open(page, "debug")
    await field(page, "ID").fill("T-1")
    await add_breakpoint(page, "refnd")
    await button(page, "Start debugging").click()
    await expect(page.get_by_text("Did you mean 'refund'?")).to_have_count(2)
    await expect(page.locator("datalist option")).to_have_attribute("value", "refund")
    await field(page, "Name to break at").fill("refund")
    await start(page)
    await expect(page.locator(".toolbar")).to_contain_text("before tool refund")
    assert api.seen == []


async def test_a_case_is_debugged_with_its_variables_and_simulations(
    studio, page, flow_file, write, api
):
    cases = """
        node: help
        tools: {refund: {returns: simulated}}
        cases: [{name: "a/b #1", vars: {look: Z9}, expected: right}]
    """
    write("cases.yaml", cases)
    opened = await studio(flow_file(AGENT))
    job = (await opened.api.post("/evaluation-jobs", json={"data_set": "cases.yaml"})).json()
    while job["status"] == "running":
        job = (await opened.api.get(f"/evaluation-jobs/{job['id']}")).json()
    await opened.open(page, f"debug?evaluation={job['evaluation']}&case=a%2Fb+%231")
    await expect(page.locator(".datum", has_text="Variables")).to_contain_text("Z9")
    await start(page)
    await expect(page.locator(".toolbar")).to_contain_text("before node help")
    await button(page, "Continue").click()
    result = page.locator(".card", has=page.get_by_role("heading", name="Result"))
    await expect(result).to_contain_text("Order Z9: simulated")
    assert api.seen == []
