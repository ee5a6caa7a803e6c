import asyncio
import re

from playwright.async_api import expect

from agents_stream.monitor.store import store_path
from agents_stream.monitor.writer import StoreWriter
from tests.monitor.traces import ago, last, matched, recall, trace
from tests.studio.browser.actions import field
from tests.studio.browser.watched import tile, total, watched
from tests.support.servers import Status
from tests.support.tenants import INPUT, REPLY

PAY = """
input: {id: id}
nodes:
  pay: {type: http, method: POST, url: "${API}/pay"}
"""


async def test_failures_that_were_retried_no_longer_count_as_failed(
    studio, page, flow_file, api, kafka, name
):
    api.script = lambda _: Status(400, "No such card.")
    opened = await studio(flow_file(PAY), workers=True, monitor=True)
    for number in range(3):
        await opened.api.post("/runs", json={"event": {"id": number}})
    failed = await asyncio.to_thread(kafka.wait_for, f"{name}.dead", 3)
    api.script = lambda _: {"paid": True}
    await opened.open(page, "overview")
    await expect(tile(page, "Failed").first).to_have_text("Failed3")
    await opened.api.post("/dead-letters/retries", json={"runs": [f["run_id"] for f in failed[1:]]})

    await expect(tile(page, "Failed").first).to_have_text("Failed1")
    for figure in ("Failed1", "Retried2", "Succeeded2"):
        await expect(tile(page, figure)).to_have_count(2)  # in the period, and since the beginning
    await expect(tile(page, "Dead letters")).to_have_text("Dead letters1")
    await tile(page, "Failed").first.click()
    await expect(page.locator(".run-list tbody tr")).to_contain_text([failed[0]["run_id"][:8]])
    await field(page, "Status").select_option("failed")
    await expect(total(page)).to_have_text("3 runs")
    await expect(page.locator(".run-list .badge", has_text="retried")).to_have_count(2)


async def test_each_tenant_has_a_row_with_its_usage(studio, page, flow_file):
    opened = await studio(flow_file(INPUT + REPLY), workers=True)
    for number, account in enumerate(["north", "south", "north"]):
        await opened.api.post("/runs", json={"event": {"id": number, "account": account}})
    await opened.open(page, "overview")
    north = page.get_by_role("row", name="north")
    await expect(north.get_by_role("cell")).to_contain_text(["north", "2", "2", "30"])
    await north.get_by_role("link", name="north").click()
    await expect(field(page, "Tenant")).to_have_value("north")


async def test_the_share_from_memory_counts_the_steps_that_did_not_succeed(
    studio, flow_file, kafka, page
):
    opened = await watched(studio, flow_file, kafka)
    await opened.add(
        last(1, usage={"memory_answers": 1}, spans=[recall("memory")]),
        last(2, "failed", spans=[recall("model")]),
        trace(3, status="waiting", spans=[recall("model")]),
    )
    await opened.open(page, "overview")
    await expect(page.get_by_role("cell", name="%")).to_have_text("33%")
    remembered = {"usage": {"memory_answers": 1}, "spans": [recall("memory")]}
    await opened.add(*(last(n, **remembered) for n in range(4, 502)))
    await expect(page.get_by_role("cell", name="%")).to_have_text("99.6%")


async def test_each_figure_covers_its_period_and_opens_its_runs(studio, flow_file, kafka, page):
    opened = await watched(studio, flow_file, kafka)
    card, spent = {"output": {"topic": "card"}}, {"model_calls": 1, "input_tokens": 70}
    await opened.add(
        last(1, at=ago(7200), **card),
        trace(2, "start", at=ago(7200)),  # it began before the period, and ended in it
        last(2, at=ago(300), usage=spent, spans=[matched("pii"), matched("rule")], **card),
        last(3, **card),
        last(4, output={"topic": "fee"}),
        last(5, "failed"),
    )
    await opened.open(page, "overview")
    await expect(tile(page, "Succeeded").first).to_have_text("Succeeded3")
    await expect(tile(page, "Started")).to_have_text("Started3")
    await expect(tile(page, "Tokens")).to_have_text("Tokens70")

    async def opens(link, said, events):
        await link.click()
        await expect(total(page)).to_have_text(said)
        await expect(page.get_by_role("cell", name=re.compile("^T-"))).to_have_text(events)
        await page.go_back()

    bars = page.get_by_role("group", name="Runs that ended")
    sort = page.get_by_role("row", name="sort").first
    await opens(tile(page, "Succeeded").first, "3 runs", ["T-4", "T-3", "T-2"])
    await opens(bars.locator("a:has(.chart-bar)").first, "1 run", ["T-2"])
    await opens(
        sort.get_by_role("link", name="2", exact=True), "1 run, with 2 guardrail matches", ["T-2"]
    )
    await opens(page.get_by_role("link", name="card"), "2 runs", ["T-3", "T-2"])

    await field(page, "Period").select_option("Last 24 hours")
    await expect(tile(page, "Succeeded").first).to_have_text("Succeeded4")
    await opens(tile(page, "Succeeded").first, "4 runs", ["T-4", "T-3", "T-2", "T-1"])
    await expect(field(page, "Period")).to_have_value("1440")


async def test_a_firing_alert_shows_its_current_figures_until_it_clears(
    studio, flow_file, kafka, page
):
    rule = {"type": "error_rate", "above": 0.4, "min_count": 2, "clear_after": "1h"}
    opened = await watched(studio, flow_file, kafka, alerts={"failing": rule})
    await opened.add(last(1, "failed"), last(2))
    await opened.open(page, "overview")
    alert = page.get_by_role("row", name="failing").first
    await expect(alert).to_contain_text("1 of 2 runs failed")
    await opened.add(last(3, "failed"), last(4, "failed"))
    await expect(alert).to_contain_text("3 of 4 runs failed")
    await expect(alert).to_contain_text("The share that failed in the last 5 min is over 40%")
    await alert.get_by_role("link", name="75%", exact=True).click()
    await expect(total(page)).to_have_text("3 runs")

    await opened.add(*map(last, range(5, 11)))
    await opened.open(page, "overview/alerts")
    await expect(alert.get_by_role("cell")).to_contain_text(["clearing", "no longer", "30%"])


async def test_the_alerts_tab_has_what_cleared_and_a_webhook_that_fails(
    studio, flow_file, kafka, page, api
):
    api.script = lambda _: Status(503, "Busy.")
    rules = {
        "failing": {"type": "error_rate", "above": 0.5, "min_count": 1, "clear_after": "1ms"},
        "slow": {"type": "latency", "above": "2s"},
    }
    pager = {"url": f"{api.url}/pager", "format": "slack"}
    opened = await watched(studio, flow_file, kafka, alerts=rules, webhooks={"pager": pager})
    await opened.add(last(1, "failed"))
    await opened.open(page, "overview/alerts")
    await expect(page.get_by_role("row", name="slow")).to_contain_text("too few")
    await expect(page.get_by_role("row", name="pager")).to_contain_text("503")
    await opened.add(last(2))
    cleared = page.locator(".card", has_text="Cleared")
    await cleared.get_by_role("link", name="1 of 1 run failed").click()
    await expect(total(page)).to_have_text("1 run")


async def test_figures_say_when_the_monitor_is_behind_or_has_stopped(studio, page, flow_file, name):
    opened = await studio(flow_file(PAY))
    with StoreWriter.open(store_path(name)) as writer:
        writer.pulse.read_until = ago(600)
        writer.write_pulse(1200)
        await opened.open(page, "overview")
        await expect(page.locator("main .notice")).to_contain_text("1,200 traces yet to read")
        writer.write_pulse(1200, alive=False)
    await opened.open(page, "runs")
    await expect(page.locator("main .notice")).to_contain_text(
        re.compile("monitor is .*running.* What happened after .* may be missing")
    )
