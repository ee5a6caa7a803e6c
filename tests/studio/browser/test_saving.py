"""The page says Saved and Valid only of what it shows."""

import asyncio

from playwright.async_api import expect

from tests.studio.browser.actions import button, field, visit
from tests.studio.browser.editing import nodes_in, save

FLOW = """
nodes:
  # Asks the shop.
  ask:
    type: http  # not a model
    method: POST
    url: ${API}/orders
    headers: {one: a, two: b}
    body: [1]
    next: tell
  # Answers.
  tell: {type: agent, prompt: Hello.}
"""
SHARED = """
nodes:
  a: &base {type: agent, prompt: Hello., system: Be brief., next: b}
  b: {<<: *base, next: c}
  c: {<<: *base, next: []}
"""


async def test_a_title_that_is_still_being_typed_is_saved(studio, page, flow_file):
    await (await studio(flow := flow_file(FLOW))).open(page, "canvas/tell")
    await field(page, "Prompt").fill("Hi.")
    await field(page, "Node name").fill("reply")
    await page.keyboard.press("Control+s")
    await expect(page.get_by_text("Saved flow.yaml.")).to_be_visible()
    assert list(nodes_in(flow)) == ["ask", "reply"]

    await field(page, "Node name").fill("answer")
    await field(page, "Prompt").click()
    await page.keyboard.type("!")
    await field(page, "Node name").fill("last")
    await button(page, "ask").click()
    await expect(field(page, "Node name")).to_have_value("ask")
    await field(page, "Node name").fill("first")
    await save(page)
    assert list(nodes_in(flow)) == ["first", "last"] and "!" in nodes_in(flow)["last"]["prompt"]

    # The click that applies a title also does its own work, once.
    await field(page, "Node name").fill("shop")
    await button(page, "Add to Headers").click()
    await expect(field(page, "Name of the header")).to_have_count(3)
    await field(page, "Node name").fill("store")
    await button(page, "Duplicate shop").click()
    await save(page)
    assert list(nodes_in(flow)) == ["store", "store_2", "last"]


async def test_what_cannot_be_applied_stops_the_save(studio, page, flow_file):
    before = (flow := flow_file(FLOW)).read_text()
    await (await studio(flow)).open(page, "canvas/ask")
    await field(page, "URL").fill("${API}/new")
    name = field(page, "Name of the header").last
    for control, wrong, message, right in [
        (field(page, "Body"), "[1, ", "not JSON", "[1, 2]"),
        (name, "one", "Another has this name", "three"),
        (name, "", "It needs a name", "three"),
        (field(page, "Node name"), "tell", "is taken", "ask"),
    ]:
        await control.fill(wrong)
        await page.keyboard.press("Control+s")
        await expect(page.locator(".toast").last).to_contain_text(message)
        await button(page, "tell").click()
        await expect(control).to_have_value(wrong)
        await expect(page.locator(".panel .problem", has_text=message)).to_be_visible()
        await expect(button(page, "Not applied")).to_be_visible()
        await control.fill(right)
    assert flow.read_text() == before

    await field(page, "Body").fill("[1, 2, ")
    await visit(page, "API")
    await visit(page, "Canvas")
    await expect(field(page, "Body")).to_have_value("[1, 2, ")
    await button(page, "Undo").click()
    await expect(field(page, "Body")).to_have_value("[1,2]")
    await page.keyboard.press("Control+s")
    await expect(page.get_by_text("Saved flow.yaml.")).to_be_attached()
    for old, new in [("orders", "new"), ("two:", "three:"), ("[1]", "[1, 2]")]:
        before = before.replace(old, new)
    assert flow.read_text() == before


async def test_text_typed_during_a_save_stays_unsaved(studio, page, flow_file):
    flow = flow_file(FLOW.replace("{one: a, two: b}", "{one: &same a, two: *same}"))
    await (await studio(flow)).open(page, "canvas/ask")
    held = asyncio.Queue()
    await field(page, "Headers: one").fill("new")
    await page.route("**/api/flow", held.put, times=1)
    await page.keyboard.press("Control+s")
    saving = await held.get()
    await field(page, "URL").fill("${API}/later")
    await saving.continue_()
    await expect(field(page, "Headers: two")).to_have_value("new")
    await page.keyboard.type("/still")
    await expect(field(page, "URL")).to_have_value("${API}/later/still")
    await expect(page.get_by_text("Unsaved changes")).to_be_visible()
    assert nodes_in(flow)["ask"]["url"] == "${API}/orders"
    await save(page)
    assert nodes_in(flow)["ask"]["url"] == "${API}/later/still"
    assert nodes_in(flow)["ask"]["headers"] == {"one": "new", "two": "new"}


async def test_valid_is_said_only_of_what_was_checked(studio, page, flow_file):
    await (await studio(flow_file(FLOW))).open(page, "canvas/tell")
    await expect(button(page, "Valid")).to_be_visible()
    held = asyncio.Queue()
    await page.route("**/flow/check", held.put, times=1)
    await field(page, "Prompt").fill("{{ $vars.nope }}")
    checking = await held.get()
    await expect(button(page, "Valid")).to_have_count(0)
    page.refusals.add(503)
    await checking.fulfill(status=503, json={"detail": "Not now."})
    await button(page, "Not checked: try again").click()
    await button(page, "1 error").click()
    await button(page, "Show").click()
    await expect(field(page, "Prompt")).to_be_focused()


async def test_a_rename_beside_a_new_node_keeps_the_comments(studio, page, flow_file):
    await (await studio(flow := flow_file(FLOW))).open(page, "canvas/tell")
    await field(page, "Node name").fill("reply")
    await page.keyboard.press("Enter")
    await button(page, "ask").click()
    await button(page, "Add node").click()
    await expect(page.get_by_text("next event of the run's conversation.")).to_be_visible()
    await field(page.get_by_role("dialog"), "Name").fill("think")
    await page.get_by_role("radio", name="Escalation").check()
    await button(page, "Add").click()
    await expect(button(page, "Valid")).to_be_visible()
    await save(page)
    assert list(nodes_in(flow)) == ["ask", "think", "reply"]
    assert "  # Answers.\n  reply: {type: agent, prompt: Hello.}\n" in flow.read_text()


async def test_anchors_block_no_edit(studio, page, flow_file):
    await (await studio(flow := flow_file(SHARED))).open(page, "canvas/a")
    await field(page, "Prompt").fill("Hi.")
    await button(page, "b").click()
    await field(page, "System").fill("")
    await save(page)
    await expect(page.get_by_text("also changed nodes.b.prompt, nodes.c.prompt")).to_be_visible()
    await expect(field(page, "Prompt")).to_have_value("Hi.")
    assert "c: {<<: *base, next: []}" in flow.read_text()

    await button(page, "a").click()
    await button(page, "Delete this node").click()
    await save(page)
    assert nodes_in(flow) == {
        "b": {"type": "agent", "prompt": "Hi.", "next": "c"},
        "c": {"type": "agent", "prompt": "Hi.", "system": "Be brief.", "next": []},
    }
