"""The header's health, the controls, rollouts and replay."""

import asyncio
import re

import pytest
import yaml
from playwright.async_api import expect

from agents_stream import Client
from agents_stream.rollouts.follower import Follower
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import Worker
from tests.studio.browser.actions import button, field
from tests.support.rollouts import KEY
from tests.support.servers import Status, answer

SORTER = """
input: {id: id}
nodes:
  sort:
    type: agent
    prompt: "Sort {{ $vars.start.output.id }}"
    outputs: {topic: {type: string, enum: [card, fee]}}
"""


def sort(request):
    return answer({"topic": "fee" if request.prompt == "File b" else "card"})


def flow_is(page, word):
    return expect(page.get_by_role("link", name=f"Flow: {word}")).to_be_visible()


async def confirm(page, label):
    await button(page.get_by_role("dialog"), label).click()
    await expect(page.get_by_role("dialog")).to_have_count(0)


async def test_the_header_is_not_green_while_a_model_refuses_the_key(
    studio, page, flow_file, model
):
    model.script = lambda _: Status(401, {"error": {"message": "Incorrect API key"}})
    served = await studio(flow_file(SORTER), workers=True)
    await served.open(page, "api")
    await expect(green := page.locator("header.top .dot[data-tone=good]")).to_have_count(1)
    await served.api.post("/runs", json={"event": {"id": "a"}})
    await expect(green).to_have_count(0)
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("held up at sort.*401"))
    model.script = sort
    await flow_is(page, "Serving")
    await expect(page.get_by_role("alert")).to_have_count(0)

    await page.route("**/api/*", lambda route: route.fulfill(status=502))
    page.refusals.add(502)
    await flow_is(page, "Unknown")


async def test_pause_cancel_and_resume(studio, page, flow_file, model, kafka):
    model.script = sort
    served = await studio(flow := flow_file(SORTER), workers=True)
    await served.open(page, "operate")
    await button(page, "Pause sort").click()
    await page.get_by_label("Reason").fill("<b>rude</b>")
    await confirm(page, "Pause")
    await flow_is(page, "Paused")
    async with Client(flow, kafka.bootstrap) as client:
        doomed, kept = [await client.start({"id": each}) for each in "ab"]
        await field(page, "Run ID").fill(doomed.run_id)
        await page.keyboard.press("Enter")
        await confirm(page, "Cancel this run")
        assert (await doomed.result(60)).error.code == "cancelled"
        assert model.calls == []
        await button(page, "Resume sort").click()
        assert (await kept.result(60)).status == "succeeded"
    await expect(page.locator(".card", has_text="History").locator("tbody tr")).to_contain_text(
        ["resume", f"run {doomed.run_id[:8]}", "<b>rude</b>"]
    )


@pytest.fixture
async def follower(kafka, name, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTS_STREAM_DEPLOY_KEY", KEY)
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        Follower(Worker(cluster, 0), name, tmp_path).serving(),
    ):
        yield


async def test_deploy_replay_try_and_roll_back(studio, page, flow_file, model, kafka, follower):
    model.script = sort
    served = await studio(flow := flow_file(SORTER))
    await served.open(page, "operate/versions")
    await button(page, "Deploy…").click()
    await confirm(page, "Deploy")
    async with Client(flow, kafka.bootstrap) as client:

        async def run(*ids):
            events = [{"id": each, "from": "ann@example.org"} for each in ids]
            return await asyncio.gather(*(client.run(event, timeout=60) for event in events))

        old = (await run("a", "b"))[0].flow_version
        flow.write_text(flow.read_text().replace("Sort", "File"))
        await expect(page.get_by_text("is not deployed as it is saved")).to_be_visible()

        await page.get_by_role("link", name="Replay").click()
        await button(page, "Compare").click()
        await expect(page.get_by_text("2 of 2 runs")).to_be_visible()
        await expect(page.locator(".replayed")).to_have_text(
            [re.compile("Event b.*<EMAIL>.*Old.*card.*New.*fee")]
        )
        await button(page, "Add to a data set").click()
        await field(page, "Each case expects").select_option("new")
        await button(page.get_by_role("dialog"), "Add").click()
        await expect(page.get_by_role("dialog")).to_contain_text(["masking has altered input.from"])
        (case,) = yaml.safe_load(flow.with_name("changed.yaml").read_text())["cases"]
        assert (case["input"], case["expected"]) == (
            {"id": "b", "from": "<EMAIL>"},
            {"topic": "fee"},
        )
        await confirm(page, "Close")
        assert (await client.ledger()).received == 2

        await page.get_by_role("link", name="Versions", exact=True).click()
        await button(page, "Canary…").click()
        await field(page, "Share of new runs, in %").fill("100")
        await field(page, "Most failures, in % optional").fill("50")
        await confirm(page, "Start the canary")
        await button(page, "Change the share…").click()
        await expect(button(page, "Shadow…")).to_have_count(0)
        await field(page, "Most failures, in % optional").clear()
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("dialog")).to_contain_text("has limits keeps one")
        await confirm(page, "Cancel")
        (new,) = {each.flow_version for each in await run("c")} - {old}
        await expect(page.locator("th", has_text=new)).to_contain_text("canary")

        await page.get_by_role("link", name="Replay").click()
        await field(page, "At most").fill("1")
        await button(page, "Run again for real…").click()
        await confirm(page, "Start 1 run")
        results = await asyncio.to_thread(kafka.wait_for, f"{client.flow.name}.results", 4)
        assert [each["event_id"] for each in results if each.get("replay_of")] == ["c"]

        # Someone else ends the canary first. A second rollback would go past what was shown.
        await served.open(page, "operate/versions")
        await button(page, "End the canary").click()
        await client.rollouts.rollback()
        page.refusals.add(409)
        await button(dialog := page.get_by_role("dialog"), "End the canary").click()
        await expect(dialog).to_contain_text("Another change came first")
        await confirm(page, "Cancel")
        await expect(button(page, "End the canary")).to_have_count(0)

        await button(page, "Shadow…").click()
        await confirm(page, "Start the shadow")
        assert (await run("b"))[0].flow_version == old
        await expect(page.locator(".replayed")).to_contain_text("fee")
        await button(page, "End the shadow").click()
        await confirm(page, "End the shadow")
        assert (await client.rollouts.versions()).history[-1].shadow is None
