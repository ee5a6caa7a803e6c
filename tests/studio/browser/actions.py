"""What a person does on the page, in the words that the page shows."""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


async def visit(page, view):
    await page.get_by_role("navigation", name="Views").get_by_text(view).click()


async def fill_event(page, event_id, text):
    await field(page, "ID").fill(event_id)
    await field(page, "Text").fill(text)
