"""Sample data and a preview beside each expression."""

import asyncio
import re

from playwright.async_api import expect

from agents_stream.monitor.store import RunStore, store_path
from tests.studio.browser.actions import button, field, fill_event
from tests.support.kafka import eventually

FLOW = """
input: {id: id, fields: {id: string, text: string}}
nodes:
  count: {type: script, code: "return {words: $vars.start.output.text.split(' ').length}", next: reply}
  reply: {type: agent, prompt: "Answer {{ $vars.start.output.text }}"}
"""


async def test_a_preview_follows_the_typing_and_the_chosen_sample(
    studio, page, flow_file, model, name
):
    opened = await studio(flow_file(FLOW), workers=True, monitor=True)
    await opened.open(page, "canvas/reply")
    preview = page.get_by_role("group", name="Preview")
    await expect(preview).to_have_text("Answer sample textOn made-up data")

    store = RunStore(store_path(name))
    for count, (event_id, text) in enumerate([("T-1", "lost card"), ("T-2", "my fee is high")], 1):
        await opened.api.post("/runs", json={"event": {"id": event_id, "text": text}})
        await asyncio.to_thread(
            eventually, lambda n=count: len(store.runs(status="succeeded").runs) == n
        )
    await field(page, "Prompt").fill("{{ $vars.count.output.words * 2 }} for $vars.tex")
    await expect(page.get_by_role("option", name="$vars.start.output.text")).to_contain_text(
        "my fee is high"
    )
    await page.keyboard.press("Enter")
    await expect(preview).to_contain_text("8 for my fee is high")

    async def choose(sample):
        await preview.get_by_role("button", name=re.compile("^On ")).click()
        option = page.get_by_role("dialog").get_by_role("option", name=sample)
        await (
            page.get_by_role("dialog")
            .get_by_role("combobox")
            .select_option(await option.get_attribute("value"))
        )

    await choose("Run T-1")
    await button(page, "Use it").click()
    await expect(preview).to_contain_text(re.compile("^4 for lost cardOn run T-1"))
    await field(page, "Prompt").fill("{{ $vars.count.output }}")
    await expect(preview).to_contain_text('"{"words":2}"')
    await field(page, "Prompt").fill("{{ $vars.count.output.wrds }}")
    await expect(preview).to_contain_text("{{ $vars.count.output.wrds }} is undefined in this run")

    await choose("An event that I type")
    await fill_event(page.get_by_role("dialog"), "T-3", "one two three")
    await button(page, "Use it").click()
    await page.locator(".node[data-node=count]").click()
    await button(page, "Try it").click()
    await expect(preview).to_contain_text('{"words":3}')
    await expect(preview).to_contain_text("On your event")
    assert len(model.seen) == 2  # the two runs' calls
