"""Saving on the canvas, and reading what was saved."""

from playwright.async_api import expect
from ruamel.yaml import YAML

from tests.studio.browser.actions import button


async def save(page):
    async with page.expect_response(lambda answer: answer.request.method == "PUT") as saved:
        await button(page, "Save").click()
    assert (await saved.value).ok
    await expect(page.get_by_text("Unsaved changes")).to_have_count(0)


def nodes_in(flow):
    return YAML(typ="safe").load(flow)["nodes"]
