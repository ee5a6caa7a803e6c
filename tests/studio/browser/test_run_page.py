"""A run's page says what was really sent, why the run is stuck, and what became of it."""

import re
from pathlib import Path

from playwright.async_api import expect
from ruamel.yaml import YAML

from tests.formats.stored_topics import read_records
from tests.studio.browser.actions import button, field
from tests.support.providers.rules import Status
from tests.support.servers import answer, refusal

SORT = """
    input: {id: id, fields: {id: string, text: string}}
    nodes:
      sort:
        type: agent
        prompt: "{{ $vars.start.output.text }}"
        outputs: {topic: {type: string, enum: [card, fraud]}}
    """
TICKET = {"id": "T-1", "text": "My card is gone."}
FIRST_RELEASE = Path(__file__).parents[2] / "formats" / "v1"


async def start(opened, event=TICKET):
    return (await opened.api.post("/runs", json={"event": event})).json()["run_id"]


def figure(page, label):
    term = page.locator("dt").get_by_text(label, exact=True)
    return page.locator(".figures > div", has=term).locator("dd")


def status(page):
    return page.locator(".toolbar .badge")


def datum(page, label):
    return page.locator(".datum", has=page.get_by_role("heading", name=label, exact=True))


async def expand(page, step, span=1):
    await page.locator(f".step[data-node={step}] summary").nth(span).click()


async def test_event_ids_show_and_are_found_but_an_address_stays_masked(
    studio, flow_file, model, page
):
    model.reply_with(answer({"topic": "card"}))
    flow = flow_file(SORT + "    guardrails: [{check: pii, stage: pre, action: mask}]")
    opened = await studio(flow, workers=True, monitor=True)
    ids = ["4155552671", "t2", "ann@example.com"]
    runs = [await start(opened, {"id": each, "text": f"Phone me on {each}"}) for each in ids]
    await opened.open(page, "runs")
    rows = page.locator("tbody tr")
    await expect(rows.filter(has_text="succeeded")).to_have_count(3)
    await expect(page.locator("main")).not_to_contain_text("ann@")
    for event_id, run_id in zip(ids[:2], runs, strict=False):
        await field(page, "Event ID").fill(event_id)
        await expect(rows).to_have_text([re.compile(f"{run_id[:8]}.*{event_id}")])
    await rows.get_by_text(runs[1][:8]).click()
    await expect(figure(page, "Event ID")).to_have_text("t2")
    await page.get_by_role("link", name="All runs").click()
    await expect(field(page, "Event ID")).to_have_value("t2")


async def test_a_rule_on_a_label_leaves_the_label_in_the_trace(studio, flow_file, model, page):
    model.reply_with(answer({"topic": "fraud"}))
    rule = "{check: rule, stage: post, field: topic, equals: fraud, action: log}"
    opened = await studio(flow_file(f"{SORT}    guardrails: [{rule}]"), workers=True)
    await opened.open(page, f"runs/{await start(opened)}")
    await expand(page, "sort")
    await expect(datum(page, "Replied")).to_contain_text('{"topic": "fraud"}')
    await expect(page.locator(".step-output").last).to_have_text("topic: fraud")
    await expect(page.locator(".waterfall")).not_to_contain_text("<MATCH>")


async def test_a_model_call_shows_memorys_turns(studio, flow_file, model, page, write):
    model.reply_with(answer({"topic": "card"}))
    write("past.csv", "text,topic\nMy card was stolen.,card\nI never made this payment.,fraud\n")
    opened = await studio(flow_file(SORT + "    memory: {examples: past.csv}"), workers=True)
    await opened.open(page, f"runs/{await start(opened)}")
    await expand(page, "sort", 2)
    sent = [f"{each['role']}{each['content']}" for each in model.calls[0].messages[1:]]
    assert len(sent) > 1
    await expect(datum(page, "Asked")).to_have_text(f"Asked{''.join(sent)}")


async def test_a_model_call_shows_its_429s(studio, flow_file, model, page):
    throttled = refusal(429, "Slow down", retry_after_ms=1)
    model.reply_with(throttled, throttled, answer({"topic": "card"}))
    opened = await studio(flow_file(SORT), workers=True)
    await opened.open(page, f"runs/{await start(opened)}")
    await expand(page, "sort")
    await expect(page.get_by_text("answered 429: Slow down")).to_have_count(2)
    await expect(datum(page, "Attempts").locator(".badge")).to_have_text(
        ["throttled", "throttled", "answered"]
    )
    assert len(model.calls) == 3


async def test_an_http_node_shows_its_request_and_a_case_keeps_its_types(
    studio, flow_file, api, page
):
    flow = flow_file("""
        input: {fields: {amount: number, code: string, urgent: boolean}}
        nodes:
          pay:
            type: http
            method: PUT
            url: ${API}/refunds/{{ $vars.start.output.code }}
            headers: {Authorization: Bearer sh0rt}
            body: "{{ $vars.start.output }}"
        """)
    api.reply_with({"paid": 120, "code": "120"})
    opened = await studio(flow, workers=True)
    await opened.open(page, "runs")
    await button(page, "Start a run").click()
    await field(page, "Amount").fill("120")
    await field(page, "Code").fill("120")
    await page.get_by_role("dialog").get_by_role("combobox").select_option(label="no")
    await button(page, "Start").click()
    await expand(page, "pay")
    event, step = {"amount": 120, "code": "120", "urgent": False}, page.locator(".step").last
    assert (api.seen[0].method, api.seen[0].path, api.seen[0].json) == (
        "PUT",
        "/refunds/120",
        event,
    )
    await expect(step).to_contain_text("PUT ${API}/refunds/120")
    await expect(step).to_contain_text('{ "amount": 120, "code": "120", "urgent": false }')
    await expect(step).to_contain_text("authorization: [secret]")

    await button(page, "Add to a data set").click()
    await button(page, "Add").click()
    await expect(page.get_by_text("Added to cases.yaml")).to_be_visible()
    (case,) = YAML(typ="safe").load(flow.with_name("cases.yaml"))["cases"]
    assert (case["input"], case["expected"]) == (event, {"paid": 120, "code": "120"})


async def test_a_stuck_run_says_why_and_can_be_cancelled(studio, flow_file, model, page):
    model.script = lambda _: refusal(401, "Incorrect API key", retry_after=600)
    opened = await studio(flow_file(SORT), workers=True)
    run_id = await start(opened)
    await opened.open(page, f"runs/{run_id}")
    await expect(status(page)).to_have_text("retrying")
    pending = page.locator(".card.pending")
    await expect(pending).to_contain_text("Pending: sort")
    await expect(pending).to_contain_text("answered 401: Incorrect API key")
    await expect(figure(page, "Attempts")).to_have_text(str(len(model.calls)))
    await expect(figure(page, "Since")).to_contain_text(re.compile(r"\d\d:\d\d:\d\d"))
    await expect(figure(page, "Next try")).to_contain_text("at the earliest")

    await opened.api.post("/pause", json={"node": "sort", "by": "Ops", "reason": "New key"})
    await expect(status(page)).to_have_text("paused")
    await expect(pending).to_contain_text(re.compile("Ops .*New key"))
    await button(page, "Cancel").click()
    await button(page, "Cancel this run").click()
    await expect(status(page)).to_have_text("blocked")
    await expect(pending).to_have_count(0)
    await expect(button(page, "Cancel")).to_have_count(0)
    await expand(page, "sort")
    await expect(datum(page, "Attempts")).to_contain_text("Incorrect API key")


async def test_a_run_that_no_worker_serves_says_so(studio, flow_file, page):
    opened = await studio(flow_file(SORT))
    await opened.open(page, f"runs/{await start(opened)}")
    await expect(status(page)).to_have_text("no worker")
    await expect(page.locator(".card.pending")).to_contain_text("No worker serves 'start'")


async def test_a_failed_run_and_its_retry_link_to_each_other(studio, flow_file, api, page):
    api.reply_with(Status(404, "No such order"), {"ok": True})
    flow = flow_file("nodes: {look: {type: http, url: '${API}'}}")
    opened = await studio(flow, workers=True)
    failed = await start(opened)
    await opened.open(page, f"runs/{failed}")
    await button(page, "Retry").click()
    await expect(status(page)).to_have_text("succeeded")
    retry = page.url.rpartition("/")[2]
    version = (await opened.api.get(f"/runs/{retry}")).json()["steps"][0]["flow_version"]
    await page.get_by_role("link", name=failed[:8]).click()
    await expect(figure(page, "Retried as").get_by_role("link")).to_have_attribute(
        "href", f"#/runs/{retry}"
    )
    await expect(status(page)).to_have_text("failed")
    await expect(button(page, "Retry")).to_have_count(0)
    await expect(figure(page, "Flow version")).to_have_text(version)


async def test_a_run_links_to_its_conversation(studio, flow_file, page):
    flow = flow_file("conversation: {key: T/7}\nnodes: {a: {type: script, code: return 1}}")
    opened = await studio(flow, workers=True)
    await opened.open(page, f"runs/{await start(opened)}")
    conversation = figure(page, "Conversation").get_by_role("link")
    await expect(conversation).to_have_attribute("href", "#/conversations/T%2F7")


async def test_the_first_releases_traces_still_draw(studio, flow_file, kafka, name, page):
    stored = [each for each in read_records(FIRST_RELEASE) if each["topic"] == "stored.traces"]
    run_id = stored[-1]["key"]
    kafka.create(f"{name}.traces")
    values = [each["value"].encode() for each in stored if each["key"] == run_id]
    kafka.produce(f"{name}.traces", values, key=run_id)
    opened = await studio(flow_file(SORT))
    await opened.open(page, f"runs/{run_id}")
    await expect(page.locator(".step")).to_have_count(len(values))
    await page.eval_on_selector_all("details", "all => all.forEach((each) => (each.open = true))")
    await expect(datum(page, "Replied")).to_have_count(3)
    await expect(datum(page, "Arguments")).to_have_count(3)
