import re

from playwright.async_api import expect

from tests.monitor.traces import last, matched, run_id, tool_call
from tests.studio.browser.actions import button, field
from tests.studio.browser.watched import total, watched
from tests.support.servers import Status


async def test_filters_count_all_matches_and_outlast_a_visit_to_a_run(
    studio, flow_file, kafka, page
):
    opened = await watched(studio, flow_file, kafka)
    await opened.add(
        *(last(n, output={"topic": "card"}) for n in range(55)),
        last(55, output={"topic": "fee"}, spans=[matched("pii")], event_id="4155552671"),
        last(56, spans=[tool_call("find_order", "404")], flow_version="2", event_id="t2"),
    )
    await opened.open(page, "runs")
    await expect(page.locator("tbody tr")).to_have_count(50)
    await expect(total(page)).to_have_text("57 runs")
    await page.reload()  # the filters on offer are read only now and then
    events = page.locator("tbody td:nth-child(3)")
    for label, value, event in [
        ("Guardrail", "pii", "4155552671"),
        ("Tool error", "Any tool failed", "t2"),
        ("Version", "2", "t2"),
    ]:
        await field(page, label).select_option(value)
        await expect(events).to_have_text([event])
        await button(page, "Clear filters").click()
        await expect(total(page)).to_have_text("57 runs")
    for label, event in [("Event ID", "4155552671"), ("Words, or a run ID", "t2")]:
        await field(page, label).fill(event)
        await expect(events).to_have_text([event])
        await button(page, "Clear filters").click()

    await field(page, "Label").select_option("sort.topic=card")
    await expect(total(page)).to_have_text("55 runs")
    await button(page, "Older").click()
    await expect(events).to_have_text([f"T-{n}" for n in (4, 3, 2, 1, 0)])
    await events.last.click()
    await expect(page).to_have_url(re.compile(f"#/runs/{run_id(0)}$"))
    await page.go_back()
    await expect(field(page, "Label")).to_have_value("sort.topic=card")
    await expect(events).to_have_count(5)


async def test_a_row_opens_in_a_new_tab(studio, flow_file, kafka, page):
    opened = await watched(studio, flow_file, kafka)
    await opened.add(last(1))
    await opened.open(page, "runs")
    for how in ({"modifiers": ["ControlOrMeta"]}, {"button": "middle"}):
        async with page.context.expect_page() as opening:
            await page.get_by_role("cell", name="T-1").click(**how)
        await expect((await opening.value).locator(".toolbar")).to_contain_text(run_id(1))
    assert page.url.endswith("#/runs")


async def test_a_run_that_an_outage_holds_up_says_so(studio, flow_file, page, model):
    model.script = lambda _: Status(503, "Down for repairs.")
    flow = flow_file("nodes: {look: {type: agent, prompt: Look.}}")
    opened = await studio(flow, workers=True, monitor=True)
    await opened.api.post("/runs", json={"event": {}})
    await opened.open(page, "runs")
    await expect(page.locator("tbody .badge")).to_have_text("held up")
    await expect(page.locator("tbody tr")).to_contain_text(re.compile("'look' has an outage.*503"))


async def test_a_run_after_a_switch_is_not_blamed_on_the_case_that_it_did_not_take(
    studio, flow_file, page, model
):
    model.script = lambda _: Status(503, "Down for repairs.")
    flow = """
nodes:
  route: {type: switch, cases: [{when: $vars.start.output.ask, next: ask}], default: look}
  ask: {type: escalation, args: {question: Go?}}
  look: {type: agent, prompt: Look.}
"""
    opened = await studio(flow_file(flow), workers=True, monitor=True)
    await opened.api.post("/runs", json={"event": {"ask": False}})
    await opened.api.post("/pause", json={"node": "ask"})
    await opened.open(page, "runs")
    row = page.locator("tbody tr")
    await expect(row).to_contain_text("'ask' is paused, or 'look' has an outage.")
    await opened.api.post("/pause", json={})
    await expect(row).to_contain_text("The flow is paused.")
