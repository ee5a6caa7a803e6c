import asyncio

from playwright.async_api import expect

from tests.studio.browser.actions import button, field
from tests.support.servers import answer

TRIAGE = """
input: {id: id}
nodes:
  classify:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {topic: {type: string, enum: [card, fraud]}, reply: string}
    memory: {}
    guardrails:
      - {check: rule, name: plans, stage: pre, action: mask, contains: [Platinum]}
      - {check: rule, stage: post, action: escalate, field: topic, contains: [card]}
"""
ASK = """
input: {id: id}
nodes:
  ask:
    type: escalation
    args: {question: "{{ $vars.start.output.id }}", amount: 400}
    fields: {amount: {type: number, default: 0}}
    timeout: 1h
"""


async def start_runs(opened, kafka, name, *events):
    for event in events:
        await opened.api.post("/runs", json={"event": event})
    return await records(kafka, f"{name}.escalations", len(events))


async def records(kafka, topic, count):
    return await asyncio.to_thread(kafka.wait_for, topic, count)


async def test_approving_a_corrected_answer_gives_and_teaches_the_correction(
    studio, page, flow_file, model, kafka, name
):
    reply = "Dear customer,\n\nit is blocked."
    model.script = lambda _: answer({"topic": "card", "reply": reply})
    opened = await studio(flow_file(TRIAGE), workers=True)
    ticket = {"id": "T-1", "text": "My Platinum card was copied. Write to ann@example.org."}
    await start_runs(opened, kafka, name, ticket, ticket | {"id": "T-2"})
    await opened.open(page, "review", "reviewer")
    await expect(page.locator(".question")).to_contain_text("holds the answer of 'classify'")
    await page.keyboard.type("13")
    await expect(field(page, "Reject")).to_be_checked()
    await field(page, "Approve").check()
    await page.get_by_role("combobox", name="Topic").select_option(label="fraud")
    await button(page, "Send the decision").click()
    (result,) = await records(kafka, f"{name}.results", 1)
    assert (result["output"]["topic"], result["output"]["reply"]) == ("fraud", reply)
    (example,) = await records(kafka, f"{name}.memory", 1)
    assert (example["outputs"]["topic"], example["source"]) == ("fraud", "person")

    shown = page.locator(".datum", has_text="The run's input")
    await expect(shown).to_contain_text("My <MATCH_1> card was copied. Write to <EMAIL>.")


async def test_an_escalation_is_seen_to_close_and_keeps_what_was_typed(
    studio, page, flow_file, kafka, name
):
    opened = await studio(flow_file(ASK), workers=True)
    asked = await start_runs(opened, kafka, name, {"id": "A"}, {"id": "B"})
    first, second = sorted(asked, key=lambda each: each["event_id"])
    await opened.open(page, f"review/{first['id']}", "reviewer")
    await expect(page.locator(".list-item")).to_have_count(2)
    await page.keyboard.type("190")
    for question in "BA":
        await page.locator(".list-item", has=page.get_by_text(question, exact=True)).click()
        await expect(page.locator(".question")).to_have_text(question)
    await expect(field(page, "Amount")).to_have_value("90")
    await page.get_by_label("Comment").press_sequentially("Looks ")
    decision = {"outcome": "reject", "by": "a script"}
    await opened.api.post(f"/escalations/{first['id']}/decision", json=decision)
    await expect(button(page, "Send the decision")).to_be_hidden()
    await expect(page.get_by_text("a script chose 'reject'")).to_be_in_viewport()
    await page.keyboard.type("just 1\n")
    await expect(page.get_by_label("Comment")).to_have_value("Looks just 1")
    await expect(page.locator(".question")).to_have_text("A")

    await page.keyboard.press("Escape")
    await page.keyboard.press("j")
    await expect(page.locator(".question")).to_have_text("B")
    await expect(field(page, "Amount")).to_have_value("400")
    left = page.locator(".figures div", has_text="Time left")
    await expect(left).not_to_have_text(await left.text_content())
    await opened.api.post("/cancel", json={"run": second["run_id"]})
    await expect(page.get_by_text("It was cancelled")).to_be_visible()
    await expect(field(page, "Amount")).to_be_hidden()
    assert await asyncio.to_thread(kafka.records, f"{name}.refusals") == []


async def test_two_reviewers_get_different_escalations(studio, new_page, flow_file, kafka, name):
    opened = await studio(flow_file(ASK), workers=True)
    await start_runs(opened, kafka, name, *({"id": each} for each in "ABCDE"))
    pages = one, other = [await new_page(), await new_page()]
    await asyncio.gather(*(opened.open(page, "review", "reviewer") for page in pages))

    async def questions():
        return [await page.locator(".question").text_content() for page in pages]

    async def approve(page):
        question = await page.locator(".question").text_content()
        await page.keyboard.type("1\n")
        await expect(page.locator(".question", has_text=question)).to_have_count(0)

    assert len(set(await questions())) == 2
    await asyncio.gather(*map(approve, pages))
    mine, theirs = await questions()
    assert mine != theirs

    await one.get_by_label("Your name").fill("Night shift")
    await other.get_by_role("option").filter(has_text="with Night shift").click()
    await expect(other.get_by_text("Night shift is working on this one.")).to_be_visible()
    await expect(button(other, "Send the decision")).to_be_hidden()
    await button(other, "Take over").click()
    await expect(one.get_by_text("Another reviewer is working on this one.")).to_be_visible()
    await other.get_by_role("link", name="Closed").click()
    await expect(button(one, "Send the decision")).to_be_visible()

    results = await records(kafka, f"{name}.results", 2)
    assert [each["output"]["fields"] for each in results] == [{"amount": 400}] * 2


async def test_a_value_that_the_page_hides_goes_on_as_it_is(
    studio, page, flow_file, kafka, name, monkeypatch
):
    monkeypatch.setenv("SHOP", "The Corner Shop")
    flow = """
nodes:
  ask:
    type: escalation
    args: {note: "From ${SHOP}", memo: "For ${SHOP}"}
    fields: {note: string, memo: string}
"""
    opened = await studio(flow_file(flow), workers=True)
    await start_runs(opened, kafka, name, {})
    await opened.open(page, "review", "reviewer")
    await expect(field(page, "Note")).to_have_value("From ${SHOP}")
    await field(page, "Memo").fill("For ${SHOP}, checked")
    await field(page, "Approve").check()
    await button(page, "Send the decision").click()
    (result,) = await records(kafka, f"{name}.results", 1)
    fields = {"note": "From The Corner Shop", "memo": "For The Corner Shop, checked"}
    assert result["output"]["fields"] == fields


async def test_a_timeout_names_its_outcome_and_entries_outlast_the_closed_tab(
    studio, page, flow_file, kafka, name
):
    flow = """
input: {id: id}
nodes:
  quick: {type: escalation, args: {question: Go?}, timeout: 1s, on_timeout: approve, next: ask}
  ask:
    type: escalation
    args: {amount: 8}
    fields: {amount: number}
    timeout: 1h
    on_timeout: reject
"""
    opened = await studio(flow_file(flow), workers=True)
    await start_runs(opened, kafka, name, {"id": "A"})
    await records(kafka, f"{name}.escalations", 3)
    await opened.open(page, "review", "reviewer")
    await expect(page.locator(".figures div", has_text="On timeout")).to_contain_text("reject")
    await field(page, "Amount").fill("4321")
    await page.get_by_role("link", name="Closed").click()
    await expect(page.get_by_text("So its outcome was 'approve'.")).to_be_visible()
    await page.get_by_role("link", name="Open").click()
    await expect(field(page, "Amount")).to_have_value("4321")
    await field(page, "Approve").check()
    await button(page, "Send the decision").click()
    (result,) = await records(kafka, f"{name}.results", 1)
    assert result["output"]["fields"] == {"amount": 4321}
    await expect(page.get_by_text("Nothing to review")).to_be_visible()
