"""What is typed for a value keeps the type that its field has, or that the page shows."""

from playwright.async_api import expect

from tests.studio.browser.actions import button, field
from tests.studio.browser.editing import nodes_in, save

POST = """
nodes:
  post: {type: http, method: POST, url: "${API}/orders", body: old}
  each:
    type: for_each
    items: []
    nodes: {one: {type: script, code: return $item}}
"""
TYPED = """
input:
  fields:
    amount: number
    code: string
    count: {type: integer, minimum: 1}
    tags: array
    note: {type: string, default: none}
nodes:
  a: {type: script, code: return 1}
"""


async def test_a_body_typed_as_json_is_sent_as_json(studio, page, flow_file, api):
    opened = await studio(flow := flow_file(POST))
    await opened.open(page, "canvas/post")
    await field(page, "Body").fill('{"a": 1}')
    await save(page)
    assert nodes_in(flow)["post"]["body"] == {"a": 1}

    session = (await opened.api.post("/debug-sessions", json={"event": {}})).json()
    await opened.api.post(f"/debug-sessions/{session['id']}/continue")
    assert [request.json for request in api.seen] == [{"a": 1}]


async def test_items_takes_an_expression(studio, page, flow_file):
    opened = await studio(flow := flow_file(POST))
    await opened.open(page, "canvas/each")
    await field(page, "Items").fill("{{ $vars.start.output.lines }}")
    await page.keyboard.press("Control+s")
    await expect(page.get_by_text("Saved flow.yaml.")).to_be_visible()
    assert nodes_in(flow)["each"]["items"] == "{{ $vars.start.output.lines }}"


async def test_a_value_of_no_declared_type_is_what_the_page_says(studio, page, flow_file):
    taken = {
        "120": ("number", 120),
        "007": ("text", "007"),
        "1e5": ("text", "1e5"),
        "null": ("null", None),
        "true": ("boolean", True),
        "12345678901234567891": ("number", 12345678901234567891),
        "": ("text", ""),
        "{{ 1 }}": ("text", "{{ 1 }}"),
        "${API}": ("text", "${API}"),
        "[urgent] now": ("text", "[urgent] now"),
        "[1]": ("JSON", [1]),
    }
    keys = ", ".join(f"k{index}: x" for index in range(len(taken)))
    flow = flow_file(POST.replace("old", f"{{{keys}, zip: '120', chosen: x}}"))
    await (await studio(flow)).open(page, "canvas/post")
    for index, text in enumerate(taken):
        await field(page, f"Body: k{index}").fill(text)
    await field(page, "Body: zip").fill("121")
    await field(page, "Body: chosen").fill("5")
    await save(page)
    values = [value for _, value in taken.values()]
    assert list(nodes_in(flow)["post"]["body"].values()) == [*values, "121", 5]

    for index, (kind, _) in enumerate(taken.values()):
        await expect(field(page, f"Body: k{index}: type")).to_have_value(kind)
    await page.reload()
    await expect(field(page, "Body: k5")).to_have_value("12345678901234567891")
    await field(page, "Body: chosen: type").select_option("text")
    await save(page)
    assert nodes_in(flow)["post"]["body"]["chosen"] == "5"


async def test_a_form_takes_all_that_the_file_does(studio, page, flow_file):
    flow = flow_file("""
        nodes:
          a:
            type: agent
            prompt: Hi.
            max_repairs: 1
            guardrails: [{check: judge, policy: Be kind., action: log}]
    """)
    await (await studio(flow)).open(page, "canvas/a")
    await page.locator("details.item > summary").click()
    await field(page, "Policy").fill("Be kind.\nBe brief.")
    await field(page, "Max repairs").fill("007")
    await field(page, "Action").select_option("a variable…")
    await page.keyboard.type("${ACTION:-log}")
    await save(page)
    node = nodes_in(flow)["a"]
    assert node["max_repairs"] == "007"
    assert node["guardrails"] == [
        {"check": "judge", "policy": "Be kind.\nBe brief.", "action": "${ACTION:-log}"}
    ]


async def test_an_event_has_its_fields_types(studio, page, flow_file):
    await (await studio(flow_file(TYPED))).open(page, "debug")
    for label, text in {"Amount": "1", "Code": "120", "Count": "1", "Tags": "[]"}.items():
        await field(page, label).fill(text)
    await page.get_by_label("Note").fill("")
    for label, wrong, message, right in [
        ("Amount", "007", "no leading zeros", "120"),
        ("Count", "1.5", "a whole number", "1"),
        ("Count", "0", "at least 1", "12345678901234567891"),
        ("Tags", '{"a": 1}', "Type a list", '["a"]'),
    ]:
        await field(page, label).fill(wrong)
        await button(page, "Start debugging").click()
        await expect(field(page, label)).to_be_focused()
        await expect(page.get_by_text(message)).to_be_visible()
        await field(page, label).fill(right)
    async with page.expect_response("**/debug-sessions") as sent:
        await button(page, "Start debugging").click()
    assert (await sent.value).request.post_data_json["event"] == {
        "amount": 120,
        "code": "120",
        "count": 12345678901234567891,
        "tags": ["a"],
        "note": "",
    }
