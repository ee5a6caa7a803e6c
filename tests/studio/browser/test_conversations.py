"""A conversation's timeline and state, on live workers."""

import asyncio
import time

from playwright.async_api import expect

from agents_stream import Client, load_flow
from tests.studio.browser.actions import button, field, visit
from tests.support.gates import until

FLOW = """
input:
  id: id
  tenant: "{{ $vars.start.output.shop }}"
  fields: {id: string, shop: string, ticket: string, text: string}
conversation: {key: "{{ $vars.start.output.ticket }}", state: {turns: 0}, debounce: 0.1s}
nodes:
  note:
    type: script
    code: "return $vars.start.output.text"
    remember: {turns: "{{ $conversation.state.turns + 1 }}", last: "{{ $vars.note.output }}"}
    next: hold
  hold: {type: wait, when: "$event.text == 'thanks'", next: ask}
  ask: {type: escalation, args: {question: Close it?}}
"""
KEY, ADDRESS = "T/1?#<b>", "ann@example.com"


async def test_a_conversation_is_found_followed_cancelled_and_forgotten(
    studio, page, flow_file, kafka, name
):
    opened = await studio(flow := flow_file(FLOW, partitions=2), workers=True, monitor=True)
    await opened.open(page, "canvas")
    await visit(page, "Conversations")
    await expect(page.get_by_text("No key has anything stored yet.")).to_be_visible()
    async with Client(load_flow(flow), kafka.bootstrap) as client:

        def event(event_id, text, shop="acme"):
            return {"id": event_id, "shop": shop, "ticket": KEY, "text": text}

        burst = [
            event("x", "Not theirs", "zeta"),
            event("e1", "Hi"),
            event("e2", f"I am {ADDRESS}"),
        ]
        at_once = {"partition": 0, "timestamp": int(time.time() * 1000)}
        await asyncio.to_thread(kafka.produce, f"{name}.input", burst, **at_once)
        (first,) = (await until(lambda: waiting(client))).runs
        await client.start(event("e3", f"Write to {ADDRESS}"))

        await field(page, "Search keys").fill("acme")
        await expect(page.locator(".list-item")).to_have_count(1)
        await page.locator(".list-item").click()
        run, side = (
            page.locator(".card:has(.timeline)"),
            page.locator(".conversation > .stack").last,
        )
        await expect(run.locator("li")).to_contain_text(
            ["Event e1 merged", "I am <EMAIL>", "wait for an event at hold", "turns0 → 1"]
        )
        await expect(side).to_contain_text("Write to <EMAIL>")

        await client.start(event("queued", "Anyone there?"))
        await client.start(event("e4", "thanks"))
        (asked,) = await until(client.escalations)
        await expect(run).to_contain_text("Event e4 at hold delivered")
        await client.decide(asked.id, "approve", by="lead")
        await expect(run.first.locator("li")).to_contain_text(
            ["wait for a decision at ask", "Decided: approve, by lead", "Succeeded", "turns0 → 1"]
        )
        await expect(run.nth(1)).to_contain_text("turns1 → 2")
        await expect(run.nth(1)).to_contain_text("not compared: last")
        await expect(run.first.get_by_role("link").first).to_have_attribute(
            "href", f"#/runs/{first.run_id}"
        )
        answer = await opened.api.get(
            "/conversations/timeline", params={"key": KEY, "tenant": "acme"}
        )
        assert ADDRESS not in answer.text and "Not theirs" not in answer.text

        await page.goto(f"{opened.home}#/conversations?run={first.run_id}")
        await button(page, "Cancel its runs").click()
        await button(page, "Cancel 2 runs").click()
        await expect(run.nth(1)).to_contain_text("Ended as blocked at hold: cancelled")
        await expect(run.nth(2).locator("li")).to_contain_text(["queued", "at start: cancelled"])
        await expect(run.nth(2)).not_to_contain_text("is not known")

        await button(page, "Forget").click()
        await expect(page.get_by_role("dialog")).to_contain_text("rows of 3 runs")
        assert await client.conversation(KEY, tenant="acme")
        await button(page, "Forget for good").click()
        await expect(page.get_by_text("Nothing under this key")).to_be_visible()
        assert not await client.conversation(KEY, tenant="acme")
        assert await client.conversation(KEY, tenant="zeta")


async def waiting(client):
    found = await client.conversation(KEY, tenant="acme")
    return found and found.waiting_at and found
