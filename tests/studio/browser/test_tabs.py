from playwright.async_api import expect

from tests.studio.browser.actions import field


async def test_a_link_opens_in_a_new_tab_and_a_stranger_is_asked_for_the_token(
    studio, page, new_page, flow_file
):
    served = await studio(flow_file("nodes: {a: {type: script, code: return 1}}"))
    await served.open(page)
    async with page.context.expect_page() as opened:
        await page.get_by_role("link", name="Review").click(modifiers=["Control"])
    await expect((await opened.value).get_by_text("Nothing to review")).to_be_visible()
    assert await page.evaluate("JSON.stringify(localStorage)") == "{}"

    await (stranger := await new_page()).goto(served.home)
    await expect(field(stranger, "Token")).to_be_visible()
