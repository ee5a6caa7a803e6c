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


async def test_a_view_that_is_being_left_does_not_bring_its_address_back(studio, page, flow_file):
    await (await studio(flow_file("nodes: {a: {type: script, code: return 1}}"))).open(page)
    await expect(page.get_by_text("Add node")).to_be_visible()
    # In one task, so that the canvas still lives when the address has changed.
    leave = """() => {
        document.querySelector("nav a[href='#/operate']").click();
        document.querySelector("[data-node=a] button").click();
    }"""
    await page.evaluate(leave)
    await expect(page.get_by_text("Cancel runs")).to_be_visible()
    assert page.url.endswith("#/operate")

    await page.evaluate("location.hash = '#/runs/50%'")
    await expect(page.get_by_text("This can't be shown")).to_be_visible()
