"""A page's unsaved edits, and a file that someone else has saved meanwhile."""

from playwright.async_api import expect

from tests.studio.browser.actions import button, field
from tests.studio.browser.editing import nodes_in, save

FLOW = """
nodes:
  sort:
    type: agent
    prompt: |-
      One.
      Two.
      Three.
    next: route
  route:
    type: switch
    cases:
      - {when: "$vars.sort.output.content == 'a'", next: done}
      - {when: "$vars.sort.output.content == 'b'", next: done}
  done: {type: script, code: return 1}
"""
KEEP = "Reload it, and keep my edits"


def edit_on_disk(flow, *changes):
    text = flow.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    flow.write_text(text)


async def keep_my_edits(page):
    """A save that is refused tells the page sooner than its polling does."""
    async with page.expect_response(lambda answer: answer.status == 409):
        await page.keyboard.press("Control+s")
    await button(page, KEEP).click()


async def test_two_tabs_keep_each_others_lines_and_cases(studio, new_page, flow_file):
    opened = await studio(flow := flow_file(FLOW))
    mine, theirs = await new_page(), await new_page()
    mine.refusals.add(409)
    for page, prompt, case in [(mine, "1.\nTwo.\nThree.", 0), (theirs, "One.\n2.\nThree.", 1)]:
        await opened.open(page, "canvas/sort")
        await field(page, "Prompt").fill(prompt)
        await button(page, "route").click()
        await page.locator("details.item > summary").nth(case).click(position={"x": 8, "y": 8})
        await field(page, "When").nth(case).fill(f"$vars.sort.output.content == '{case}'")
    await save(theirs)
    saved_by_them = nodes_in(flow)
    await keep_my_edits(mine)
    await expect(button(mine, KEEP)).to_have_count(0)
    await save(mine)
    nodes = nodes_in(flow)
    assert nodes["sort"]["prompt"] == "1.\n2.\nThree."
    assert [case["when"][-3:] for case in nodes["route"]["cases"]] == ["'0'", "'1'"]

    while await button(mine, "Undo").is_enabled():
        await button(mine, "Undo").click()
    await save(mine)
    assert nodes_in(flow) == saved_by_them
    while await button(mine, "Redo").is_enabled():
        await button(mine, "Redo").click()
    await save(mine)
    assert nodes_in(flow) == nodes


async def test_a_conflict_is_the_users_to_settle(studio, page, flow_file):
    await (await studio(flow := flow_file(FLOW))).open(page, "canvas/sort")
    page.refusals.add(409)
    await field(page, "Prompt").fill("Mine.\nTwo.\nThree.\nFour.")
    await button(page, "done").click()
    await field(page, "Code").fill("return 2")
    edit_on_disk(flow, ("One.", "Theirs."), ("  done: {type: script, code: return 1}\n", ""))
    await keep_my_edits(page)
    lines, node = (page.get_by_role("group").filter(has_text=x) for x in ("line 1", "Deleted"))
    await expect(lines.locator(".version")).to_have_text(["Mine.", "Theirs."])
    await button(page, "Cancel").click()
    await expect(field(page, "Code")).to_have_value("return 2")

    await button(page, KEEP).click()
    await field(lines, "On disk").check()
    await button(page, "Keep these").click()
    await expect(field(node, "Mine")).to_be_focused()
    await field(node, "Mine").check()
    await button(page, "Keep these").click()
    await save(page)
    nodes = nodes_in(flow)
    assert nodes["sort"]["prompt"] == "Theirs.\nTwo.\nThree.\nFour."
    assert nodes["done"]["code"] == "return 2"


async def test_a_rename_takes_the_others_edits_along(studio, page, flow_file):
    await (await studio(flow := flow_file(FLOW))).open(page, "canvas/sort")
    page.refusals.add(409)
    await field(page, "Node name").fill("triage")
    await page.keyboard.press("Enter")
    edit_on_disk(flow, ("Two.", "2."), ("'b'", "'c'"), ("return 1", "return $vars.sort.output"))
    expected = flow.read_text().replace("sort", "triage")
    await keep_my_edits(page)
    await expect(button(page, KEEP)).to_have_count(0)
    await save(page)
    assert flow.read_text() == expected


PII, RULE = {"check": "pii", "action": "mask"}, {"check": "rule", "contains": ["x"]}
JUDGE, LOG = {"check": "judge", "policy": "Be kind."}, {"action": "log"}
A, B = {"type": "script", "code": "return 1"}, {"type": "delay", "for": "1m"}
# The base, mine, theirs, the merge if theirs wins each conflict, and what those are about.
MERGES = [
    ([PII, RULE], [PII | LOG, RULE], [PII, RULE | LOG], [PII | LOG, RULE | LOG], []),
    ([PII, RULE], [RULE | LOG], [JUDGE, PII, RULE], [JUDGE, RULE | LOG], []),
    ([PII, RULE], [RULE, PII], [PII | LOG, RULE], [RULE, PII | LOG], []),
    ([PII, RULE], [RULE], [PII | LOG, RULE], [PII | LOG, RULE], ["value"]),
    ([PII], [PII, RULE], [PII, JUDGE], [PII, JUDGE, RULE], []),
    ([PII], [PII, RULE], [PII | LOG, RULE], [PII | LOG, RULE], []),
    ([1, 2, 3], [2, 1, 3], [1, 3, 2], [1, 3, 2], ["order"]),
    (["a", "b"], ["x", "b"], ["y", "b"], ["y", "b"], ["value"]),
    ([[1], [2]], [[1, 3], [2]], [[1], [2, 4]], [[1, 3], [2, 4]], []),
    ({}, {"g": [PII]}, {"g": [RULE]}, {"g": [RULE, PII]}, []),
    ({}, {"n": A}, {"n": B}, {"n": B}, ["value"]),
    ({"a": A}, {"b": A}, {"c": A}, {"c": A}, ["name"]),
    ({"a": A}, {"b": A}, {}, {}, ["value"]),
    ({"a": A}, {"b": A}, {"a": A, "b": B}, {"b": B}, ["value"]),
    ({"a": A}, {"z": B, "a": A}, {"a": A, "b": B}, {"z": B, "a": A, "b": B}, []),
    ({"x": 1}, {"x": None}, {"x": 1, "y": 2}, {"x": None, "y": 2}, []),
    ("a\nb\nc", "b\nc", "a\nB\nc", "B\nc", []),
    ("a\nb", "a\nx\nb", "a\nB", "a\nx\nB", []),
    ("a\nb", "a\nb\nx", "a\nb\ny", "a\nb\ny", ["lines"]),
    ("a\nb\nc", "a\nc", "a\nB\nc", "a\nB\nc", ["lines"]),
    ("a b", "A b", "a B", "a B", ["value"]),
]


async def test_what_merges_and_what_conflicts(studio, page, flow_file):
    await (await studio(flow_file(FLOW))).open(page, "api")
    merged = await page.evaluate(
        """async (merges) => {
          const { rebase } = await import("./js/flow/rebase.js");
          return merges.map(([base, mine, theirs]) => {
            const asked = [];
            return [rebase(base, mine, theirs, ({ about }) => (asked.push(about), "theirs")), asked];
          });
        }""",
        [list(merge) for merge in MERGES],
    )
    assert merged == [[result, asked] for *_, result, asked in MERGES]
    assert list(merged[14][0]) == ["z", "a", "b"]


async def test_a_new_revision_of_the_same_flow_needs_no_merge(studio, page, flow_file):
    """A comment gives one, and so does a restart of the studio."""
    await (await studio(flow := flow_file(FLOW))).open(page, "canvas/done")
    await field(page, "Code").fill("return 2")
    async with page.expect_response("**/api/flow"):
        edit_on_disk(flow, ("  done:", "  # The last.\n  done:"))
    await expect(page.get_by_role("button", name="Valid")).to_be_visible()
    await save(page)
    assert "# The last.\n  done: {type: script, code: return 2}" in flow.read_text()
