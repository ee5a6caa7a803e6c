"""The canvas says "Valid" only of a flow that can work, and asks before a save that does harm."""

import asyncio

from playwright.async_api import expect

from tests.studio.browser.actions import button, field

FLOW = """
input: {id: id, fields: {id: string, text: string}}
nodes:
  sort:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {category: string}
    context: [{index: handbook}]
    next: route
  route:
    type: switch
    cases: [{when: "$vars.sort.output.category == 'card'", next: label}]
  label: {type: script, code: return 1}
"""
WAITING = """
input: {id: id, fields: {id: string, text: string}}
nodes:
  look: {type: script, code: "return {n: 1}", next: ask}
  ask: {type: escalation, args: {question: "{{ $vars.start.output.text }}"}, next: end}
  end: {type: script, code: return $vars.look.output.n}
"""
KEY = "sk-proj-" + "Zq8Lw3Xn5Rt7Vb2Km9Hd4Fs6Gj1Pc0Ya" * 2


async def select(page, node):
    await page.locator(f".node[data-node={node}]").click()


async def expect_warning(page, words):
    await expect(page.locator(".finding[data-tone=caution]", has_text=words)).to_be_visible()
    await expect(button(page, "Valid")).to_have_count(0)


def with_index(write, monkeypatch):
    monkeypatch.setenv("AGENTS_STREAM_INDEXES", str(write("handbook.index", "").parent))


async def test_expressions_that_cannot_work_are_not_valid(
    studio, page, flow_file, write, monkeypatch
):
    with_index(write, monkeypatch)
    await (await studio(flow_file(FLOW))).open(page, "canvas/sort")
    await expect(button(page, "Valid")).to_be_visible()
    for written, fix in [
        ("{{ vars.start.output.text }}", "Write $vars."),
        ("{{ text }}", "Write $vars.start.output.text"),
        ("{{ $json.text }}", "n8n's name"),
    ]:
        await field(page, "Prompt").fill(written)
        await expect_warning(page, fix)
    await select(page, "label")
    await field(page, "Code").fill("const {topic} = $vars.sort.output; return topic")
    await expect_warning(page, "there is no field 'topic'")
    await select(page, "route")
    await page.locator("summary", has_text="category == 'card'").click()
    await field(page, "When").fill("$vars.sort.output.category = 'card'")
    await expect_warning(page, "To compare, write ==")


async def test_a_case_that_ends_every_run_is_not_valid(studio, page, flow_file):
    flow = flow_file("nodes: {route: {type: switch, cases: [{when: 'true', next: []}]}}")
    await (await studio(flow)).open(page, "canvas/route")
    await expect_warning(page, "every run that gets here ends as succeeded")


async def test_a_misspelt_index_is_not_valid(studio, page, flow_file, write, monkeypatch):
    with_index(write, monkeypatch)
    flow = flow_file(FLOW.replace("handbook", "handbok"))
    await (await studio(flow)).open(page, "canvas/sort")
    await expect_warning(page, "Did you mean 'handbook'?")


async def test_a_pasted_key_is_not_saved_unasked(studio, page, flow_file):
    flow = flow_file("nodes: {call: {type: http, url: '${API}/orders'}}")
    before = flow.read_text()
    await (await studio(flow)).open(page, "canvas/call")
    await field(page, "URL").fill(f"${{API}}/orders?api_key={KEY}")
    await expect_warning(page, "Write ${CALL_URL} in its place")
    await button(page, "Save").click()
    await expect(page.get_by_role("dialog")).to_contain_text(
        "A credential is written here", ignore_case=True
    )
    assert KEY not in await page.locator("body").inner_text()
    await button(page, "Cancel").click()
    assert flow.read_text() == before

    await button(page, "Save").click()
    await button(page, "Save anyway").click()
    await expect(page.get_by_text(f"Saved {flow.name}")).to_be_visible()
    assert KEY in flow.read_text()


async def test_a_rename_counts_the_runs_that_it_would_fail(studio, page, flow_file, kafka, name):
    before = (flow := flow_file(WAITING)).read_text()
    opened = await studio(flow, workers=True)
    for event_id in ("T-1", "T-2"):
        await opened.api.post("/runs", json={"event": {"id": event_id, "text": "Refund?"}})
    await asyncio.to_thread(kafka.wait_for, f"{name}.escalations", 2)
    await opened.open(page, "canvas/look")
    await field(page, "Node name").fill("find")
    await page.keyboard.press("Enter")
    await button(page, "Save").click()  # sooner than the check that follows an edit
    await expect(page.get_by_role("dialog")).to_contain_text(
        "2 open runs (2 in review) at 'ask' would fail as flow_changed, because the flow now reads $vars.find.output.n"
    )
    await button(page, "Cancel").click()
    await select(page, "ask")
    await field(page, "Node name").fill("confirm")
    await page.keyboard.press("Control+s")
    await expect(page.get_by_role("dialog")).to_contain_text("that node was removed or renamed")
    assert flow.read_text() == before
