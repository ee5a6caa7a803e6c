"""The canvas: what it draws, and what each gesture writes to the file."""

import json
from itertools import combinations

import yaml
from playwright.async_api import expect

from tests.studio.browser.actions import button, field, fill_event

INPUT = "input: {id: id, fields: {id: string, text: string}}\n"
LINE = f"""{INPUT}
nodes:
  a: {{type: script, code: return 1, next: b}}
  b: {{type: script, code: return 2}}
"""
ROUTED = f"""{INPUT}
nodes:
  route:
    type: switch
    cases:
      - {{when: "$vars.start.output.text == 'spam'", next: []}}
      - {{when: "$vars.start.output.text == 'card'", next: a}}
    default: a
  a: {{type: script, code: return 1}}
  b: {{type: script, code: return 2}}
"""


def node(page, name):
    return page.locator(f".node[data-node={name}]")


def port(page, label):
    return page.locator(".edge-label", has_text=label).locator(".port")


async def add(page, kind, name):
    dialog = page.get_by_role("dialog")
    await field(dialog, "Name").fill(name)
    await dialog.get_by_role("radio", name=kind, exact=True).check()
    await button(dialog, "Add").click()
    await expect(dialog).to_have_count(0)


async def saved(page, flow):
    async with page.expect_response(lambda answer: answer.request.method == "PUT"):
        await button(page, "Save").click()
    await expect(button(page, "Save")).to_be_disabled()
    return yaml.safe_load(flow.read_text())


async def test_a_new_switch_lets_runs_through(studio, page, flow_file, bench):
    await (await studio(flow := flow_file(LINE))).open(page, "canvas/a")
    await button(page, "Add node").click()
    await add(page, "Switch", "route")
    nodes = (await saved(page, flow))["nodes"]

    opened = await bench(yaml.safe_dump({"nodes": nodes}, sort_keys=False))
    assert (await opened.run({})).output == 2
    await expect(page.locator(".edge-label")).to_have_text(["1false", "otherwise"])
    await expect(page.locator(".ending")).to_have_text(["end", "end"])


async def test_a_case_drawn_from_a_switch_asks_for_its_condition(studio, page, flow_file):
    await (await studio(flow := flow_file(ROUTED))).open(page, "canvas")
    await node(page, "route").locator("> .port").drag_to(button(page, "b"))
    await button(page, "route").click()
    condition = field(page, "When").last
    await expect(condition).to_have_value("")
    await expect(button(page, "1 error")).to_be_visible()

    await page.get_by_text("no condition yet").click()
    await expect(condition).to_be_focused()
    await page.keyboard.insert_text("$vars.start.output.text == 'fee'")
    cases = (await saved(page, flow))["nodes"]["route"]["cases"]
    assert cases[2:] == [{"when": "$vars.start.output.text == 'fee'", "next": "b"}]


LOOPED = f"""{INPUT}
nodes:
  each:
    type: for_each
    items: [spam, card]
    nodes:
      route:
        type: switch
        cases: [{{when: $item == 'spam', next: []}}, {{when: $item == 'card', next: a}}]
      a: {{type: script, code: return 1}}
"""


async def test_a_path_is_drawn_to_each_ending_that_it_reached(studio, page, flow_file):
    await (await studio(flow_file(LOOPED))).open(page, "debug")
    await fill_event(page, "T-1", "hello")
    await button(page, "Start debugging").click()
    await button(page, "Continue").click()
    await expect(page.locator(".toolbar").first).to_contain_text("succeeded")
    await expect(page.locator(".edge-label.taken")).to_have_text(
        ["each item", "1$item == 'spam'", "2$item == 'card'"]
    )
    await expect(page.locator(".edge-label:not(.taken)")).to_have_text(["otherwise"])
    await expect(page.locator(".ending")).to_have_count(4)
    await expect(page.locator(".ending.taken")).to_have_count(3)
    await expect(page.locator(".port, .edge-tools")).to_have_count(0)


async def test_each_port_and_each_plus_changes_only_its_own_edge(studio, page, flow_file):
    await (await studio(flow := flow_file(ROUTED))).open(page, "canvas")
    await port(page, "spam").drag_to(button(page, "b"))
    await button(page, "Insert a node between route (case 2) and a").click()
    await add(page, "Script", "card")
    await button(page, "Insert a node after b").click()
    await add(page, "For each", "each")
    await button(page, "Insert a node after each (each item)").click()
    await add(page, "Script", "inner")
    await button(page, "Disconnect route (otherwise) from a").click()

    await port(page, "otherwise").drag_to(button(page, "inner"))
    await expect(page.get_by_text("can't cross the border")).to_be_visible()
    await button(page, "card").click()
    background = {"x": 30, "y": 200}
    on_error = page.get_by_title("Drag from card (on error)")
    await on_error.drag_to(page.locator(".viewport"), target_position=background)
    await add(page, "Script", "sorry")

    nodes = (await saved(page, flow))["nodes"]
    route = nodes.pop("route")
    assert [case["next"] for case in route["cases"]] == ["b", "card"] and "default" not in route
    assert {name: (each.get("next"), each.get("on_error")) for name, each in nodes.items()} == {
        "card": ("a", "sorry"),
        "sorry": (None, None),
        "a": (None, None),
        "b": ("each", None),
        "each": (None, None),
    }
    assert list(nodes["each"]["nodes"]) == ["inner"]


AGENT = """
nodes:
  helper:
    type: agent
    prompt: Help with the parcel.
    tools:
      find_order: {type: http, url: "${API}/orders"}
      ask_lead: {type: escalation, assignee: leads}
    context: [{index: handbook}]
    guardrails: [{check: rule, name: big, contains: [x], stage: post, action: escalate}]
    next: each
  each:
    type: for_each
    items: "{{ [$vars.helper.output] }}"
    nodes:
      one: {type: script, code: return $vars.helper.output, next: two}
      two: {type: script, code: return $vars.one.output}
    next: last
  last: {type: script, code: return $vars.each.output}
"""


async def test_open_an_agents_parts_and_copy_and_delete_by_keyboard(studio, page, flow_file):
    await (await studio(flow := flow_file(AGENT))).open(page, "canvas")
    await expect(node(page, "helper").locator(".attachment")).to_have_text(
        ["find_orderhttp tool", "ask_leadescalation", "handbookcontext", "bigescalate"]
    )
    await node(page, "helper").get_by_text("ask_lead").click()
    await expect(field(page, "Assignee")).to_be_in_viewport()
    await expect(page.locator("[data-path*=ask_lead] :focus")).to_have_count(1)
    await page.keyboard.press("Delete")  # in the panel, so the node stays
    await node(page, "helper").get_by_text("handbook").click()
    await expect(field(page, "Index")).to_be_in_viewport()

    await button(page, "each").click()
    await page.keyboard.press("Control+d")
    await button(page, "last").click()
    for keys, left in [("Delete", 0), ("Control+z", 1), ("Control+Shift+z", 0)]:
        await page.keyboard.press(keys)
        await expect(node(page, "last")).to_have_count(left)
    await button(page, "one").click()
    await button(page, "Duplicate one").click()
    await button(page, "Delete one_3").click()

    nodes = (await saved(page, flow))["nodes"]
    assert list(nodes) == ["helper", "each", "each_2"] and "next" not in nodes["each"]
    assert list(nodes["each"]["nodes"]) == ["one", "two"]
    assert nodes["each_2"]["nodes"] == {
        "one_2": {"type": "script", "code": "return $vars.helper.output", "next": "two_2"},
        "two_2": {"type": "script", "code": "return $vars.one_2.output"},
    }


async def test_a_large_flow_is_laid_out_apart_and_can_be_searched(studio, page, flow_file):
    long = "$vars.start.output.customer.tier != 'free' && $vars.start.output.topic == "
    cases = [{"when": f"{long}{case}", "next": f"n{case}_0"} for case in range(10)]
    nodes = {"route": {"type": "switch", "cases": cases}} | {
        f"n{case}_{step}": {"type": "script", "code": f"return 'parcel {case}{step}'"}
        | ({"next": f"n{case}_{step + 1}"} if step < 4 else {})
        for case in range(10)
        for step in range(5)
    }
    await (await studio(flow_file(f"nodes: {json.dumps(nodes)}"))).open(page, "canvas")
    await expect(page.locator(".ending")).to_have_count(11)
    measure = "all => all.map(each => each.getBoundingClientRect().toJSON())"
    boxes = await page.locator(".node, .edge-label, .ending").evaluate_all(measure)
    for one, other in combinations(boxes, 2):
        assert any(
            one[end] <= other[start] or other[end] <= one[start]
            for start, end in [("left", "right"), ("top", "bottom")]
        )
    lefts = [box["left"] for box in await page.locator(".edge-label").evaluate_all(measure)]
    assert lefts == sorted(lefts)

    matches = page.get_by_role("listbox", name="Matches").locator("strong")
    await expect(node(page, "n9_1")).not_to_be_in_viewport()
    await page.keyboard.press("/")
    await page.keyboard.insert_text("SWITCH")
    await expect(matches).to_have_text(["route"])
    await field(page, "Find a node").fill("n3_4")
    await expect(matches).to_have_text(["n3_4"])
    await field(page, "Find a node").fill("parcel 9")
    await page.keyboard.press("ArrowDown")
    await expect(node(page, "n9_1")).to_be_in_viewport()
    await page.keyboard.press("Enter")
    await expect(field(page, "Code")).to_be_focused()
    await expect(field(page, "Code")).to_have_value("return 'parcel 91'")


# `@` is the renamed node, and `%` the variable that holds it. Every `a` must stay.
READS = """
input: {fields: {a: object}}
monitor: {alerts: {slow: {type: latency, node: @, above: 1s}}}
nodes:
  fork: {type: script, code: return 1, next: [@, ab]}
  @: {type: script, code: return 1, next: both}
  ab: {type: script, code: return 1, next: both}
  both: {type: merge, next: read}
  read:
    type: script
    description: It reads {{ $vars.a.output }}.
    code: |
      // $vars.a, in a comment
      const { %, ab: other } = $vars;
      const { @: { output } = {} } = $vars, all = $vars;
      const found = [$vars["@"], $vars?.['@'], $vars[`@`], all.@, $vars.ab, $vars[a]];
      const names = ["@" in $vars, $vars.both.output.@, $metadata.node === "@", a === "a"];
      return [`$vars.a is ${$vars.@.output}`, "$vars.a", found.map((all) => all.a), /'/];
    next: route
  route:
    type: switch
    cases:
      - {when: "$vars.@.output == $vars.start.output.a.a", next: say}
      - {when: "{{ $vars.@.output == 2 }}", next: say}
  say:
    type: agent
    prompt: Never write $vars.a, but {{ {a:{b:$vars.@.output}} }} and {{ $vars.@?.output }}.
output: {a: "{{ $vars.@.output }}"}
"""


async def test_a_rename_follows_every_read_and_leaves_prose_alone(studio, page, flow_file):
    flow = flow_file(READS.replace("@", "a").replace("%", "a"))
    await (await studio(flow)).open(page, "canvas/a")
    await field(page, "Node name").fill("first")
    await page.keyboard.press("Enter")
    expected = yaml.safe_load(READS.replace("@", "first").replace("%", "first: a"))
    found = await saved(page, flow)
    assert {key: found[key] for key in expected} == expected
