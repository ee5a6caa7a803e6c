"""The page in real Chromium, on the command as a user starts it."""

import asyncio
import re

from playwright.async_api import expect

from agents_stream import Client, load_flow
from tests.studio.browser.actions import button, field, fill_event, visit
from tests.support.kafka import eventually
from tests.support.servers import Status, answer, call, calls

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
TRIAGE = """
input: {id: id, fields: {id: string, text: string}}
nodes:
  # Sorts the ticket.
  classify:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {topic: {type: string, enum: [card, fee]}}
    tools:
      find_order: {type: http, parameters: {order: string}, url: "${API}/orders/{{ $args.order }}"}
    guardrails: [{check: rule, name: watch, contains: [stolen], stage: pre, action: log}]
"""
REFUND = """
input: {id: id, fields: {id: string, text: string}}
nodes:
  ask:
    type: escalation
    args: {question: "{{ $vars.start.output.text }}"}
    fields: {amount: {type: number, exclusiveMinimum: 0}}
    next: pay
  pay: {type: http, method: POST, url: "${API}/pay", body: "{{ $vars.ask.output.fields }}"}
"""


def triage(request):
    if "tools" not in request.json and "response_format" not in request.json:
        return answer(f"Echo: {request.prompt}")
    if "tools" in request.json and not request.tool_results:
        return calls(call("find_order", {"order": "A1"}, "c1"))
    return answer({"topic": "card"})


async def test_add_an_agent_run_it_and_read_its_trace(start_studio, page, flow_file, model):
    model.script = triage
    before = (flow := flow_file(TRIAGE)).read_text()
    await page.goto(start_studio(flow, "--workers").link)
    await expect(button(page, "Workers: running")).to_be_visible()
    assert "token" not in page.url

    await button(page, "Add node").click()
    await field(page.get_by_role("dialog"), "Name").fill("reply")
    await button(page, "Add").click()
    await field(page, "Prompt").fill("{{ $vars.clasify.output }}")
    await expect(page.locator(".field .finding")).to_contain_text("Did you mean 'classify'?")
    await field(page, "Prompt").fill("Answer ")
    await field(page, "Prompt").press_sequentially("$vars.tex")
    await page.keyboard.press("Enter")
    await expect(field(page, "Prompt")).to_have_value("Answer {{ $vars.start.output.text }}")
    await expect(page.locator(".finding")).to_have_count(0)
    await button(page, "Save").click()
    await expect(button(page, "Workers: starting")).to_be_visible()
    added = "    next: reply\n  reply:\n    type: agent\n    prompt: Answer {{ $vars.start.output.text }}\n"
    assert flow.read_text() == before + added

    await expect(button(page, "Workers: running")).to_be_visible()
    await button(page, "Start a run").click()
    await fill_event(page, "T-1", f"stolen {MARKUP}")

    async def lag_once(route):
        run = await (await route.fetch()).json()
        await route.fulfill(json=run | {"status": "running", "steps": run["steps"][:1]})

    async def then_lag(route):
        """A monitor that is behind answers the read that follows the result's."""
        await page.route(route.request.url.removesuffix("/result"), lag_once, times=1)
        await route.continue_()

    await page.route("**/runs/*/result", then_lag, times=1)
    await button(page, "Start").click()
    await expect(page.locator(".card", has_text="Result")).to_contain_text(
        f"Echo: Answer stolen {MARKUP}"
    )
    await expect(page.locator(".node[data-tone=good]")).to_have_count(3)
    step = page.locator(".step[data-node=classify]")
    await expect(step.locator("summary")).to_have_text(
        [re.compile(name) for name in ("classify", "watch", "scripted", "find_order", "scripted")]
    )
    await step.get_by_text("find_order").click()
    await expect(step.locator(".datum", has_text="Arguments")).to_contain_text("A1")

    await button(page, "Add to a data set").click()
    await button(page, "Add").click()
    await expect(page.get_by_text("Added to cases.yaml.")).to_be_visible()
    assert "T-1" in flow.with_name("cases.yaml").read_text()

    await visit(page, "Runs")
    await expect(page.locator("tbody tr")).to_contain_text([f"stolen {MARKUP}"])
    assert await page.locator("main script, main img").count() == 0
    await field(page, "Status").select_option("failed")
    await expect(page.get_by_text("No run matches")).to_be_visible()
    await visit(page, "Overview")
    await expect(page.locator(".tile", has_text="Succeeded")).to_have_text(["Succeeded1"] * 2)
    await expect(page.get_by_role("group", name="Runs that ended")).to_be_visible()
    await visit(page, "Canvas")
    await expect(page.locator(".node[data-node=reply]")).to_contain_text("1 done")


async def test_stop_at_a_breakpoint_and_run_an_evaluation(
    start_studio, page, flow_file, write, model, api
):
    model.script = triage
    write(
        "cases.yaml",
        "cases: [{input: {text: a}, expected: {topic: card}}, {input: {text: b}, expected: {topic: fee}}]",
    )
    await page.goto(start_studio(flow_file(TRIAGE), "--no-monitor").link)

    await visit(page, "Debug")
    await button(page, "Break before classify").click()
    await field(page, "Where to break").select_option("tool")
    await button(page, "Add the breakpoint").click()
    await fill_event(page, "T-1", MARKUP)
    await button(page, "Start debugging").click()
    await expect(page.locator(".toolbar")).to_contain_text("before node classify")
    await expect(page.locator(".datum", has_text="$vars")).to_contain_text(MARKUP)
    assert model.calls == []
    await button(page, "Step").click()
    await expect(page.locator(".toolbar")).to_contain_text("before guardrail watch")
    await button(page, "Continue").click()
    await expect(page.locator(".toolbar")).to_contain_text("before tool find_order")
    await field(page, "Expression").fill("$args.order + '!'")
    await page.keyboard.press("Enter")
    await expect(page.locator("output")).to_have_text("A1!")
    await field(page, "Expression").fill("$args.order = 'B2'")
    await page.keyboard.press("Enter")
    await expect(page.locator(".datum", has_text="Arguments")).to_contain_text("B2")
    await page.keyboard.press("F8")
    await expect(page.locator(".toolbar")).to_contain_text("succeeded")
    assert [request.path for request in api.seen] == ["/orders/B2"]

    await visit(page, "Canvas")
    await button(page, "classify").click()
    await page.get_by_role("complementary").get_by_role("link", name="Evaluate").click()
    await expect(field(page, "What to evaluate")).to_have_value("classify")
    await button(page, "Run evaluation").click()
    await expect(page.locator(".figures div", has_text="Score").first).to_have_text("Score0.50")

    await page.get_by_role("link", name="Data sets").click()
    await button(page, "Edit this case").last.click()
    await field(page, "Expected: topic").select_option(label="card")
    await button(page, "Save").click()
    await field(page, "What to evaluate").select_option("classify")
    await button(page, "Run evaluation").click()
    await field(page, "Compare with").select_option(index=1)
    await expect(page.locator(".card", has_text="Comparison")).to_contain_text("+0.50 over 2 cases")


async def test_approve_by_keyboard_and_retry_a_dead_letter(
    start_studio, page, flow_file, api, kafka, name
):
    api.reply_with(Status(400, MARKUP), {"paid": True})
    studio = start_studio(flow_file(REFUND), "--workers", "--no-monitor")
    await page.goto(studio.link)
    for number, text in enumerate(["The first.", MARKUP]):
        await visit(page, "Runs")
        await button(page, "Start a run").click()
        await fill_event(page, f"T-{number}", text)
        await button(page, "Start").click()
        await expect(page.locator(".toolbar")).to_contain_text("waiting")

    await page.goto(studio.reviewer_link)
    await expect(page.get_by_role("navigation", name="Views")).to_have_text("Review")
    await expect(page.locator(".list-item")).to_have_count(2)
    await page.keyboard.press("j")
    await expect(page.locator(".question")).to_have_text(MARKUP)
    assert await page.locator("main script, main img").count() == 0
    await page.keyboard.type("1")
    await page.keyboard.type("12.5\n")
    await expect(page.locator(".question")).to_have_text("The first.")
    await page.keyboard.type("2\n")
    await expect(page.get_by_text("Nothing to review")).to_be_visible()
    results = kafka.wait_for(f"{name}.results", 2)
    assert {r["event_id"]: r["status"] for r in results} == {"T-0": "blocked", "T-1": "failed"}

    await page.goto(studio.link)
    await visit(page, "Runs")
    await page.get_by_role("link", name="Dead letters").click()
    await expect(page.locator(".card", has_text="The newest")).to_contain_text(MARKUP)
    await button(page, "Retry").click()
    await expect(page.get_by_text("No dead letters")).to_be_visible()
    assert kafka.wait_for(f"{name}.results", 3)[-1]["output"] == {"paid": True}
    assert [request.json for request in api.seen] == [{"amount": 12.5}] * 2


async def test_reshape_the_graph_and_follow_the_file(start_studio, page, flow_file):
    flow = flow_file("""
        nodes:
          a: {type: script, code: return 1, next: b}
          b: {type: script, code: return 2, next: c}
          c: {type: agent, prompt: "{{ $vars.a.output }}"}
          d: {type: script, code: return 4}
    """)
    await page.goto(start_studio(flow, "--no-monitor").link)
    await expect(button(page, "1 warning")).to_be_visible()

    await page.locator("[data-node=c] > .port").drag_to(button(page, "d"))
    await button(page, "b").click()
    await button(page, "Delete this node").click()
    await button(page, "a").click()
    await field(page, "Node name").fill("first")
    await page.keyboard.press("Enter")
    await button(page, "Disconnect c from d").click()
    await expect(button(page, "1 warning")).to_be_visible()
    await button(page, "Undo").click()

    await button(page, "c").click()
    await button(page, "Add to Outputs").click()
    await page.keyboard.type("topic")
    await page.get_by_label("choices").fill("card, fee")
    await button(page, "Add to Tools").click()
    await page.keyboard.type("look")
    await expect(page.locator(".item .finding")).to_contain_text("'url' is missing")
    await field(page, "URL").fill("${API}/look")
    await button(page, "Add to Guardrails").click()
    await field(page, "Check").select_option("pii")
    await field(page, "Action").select_option("mask")
    await page.keyboard.press("Control+s")
    await expect(page.get_by_text("Saved flow.yaml.")).to_be_visible()

    nodes = load_flow(flow, {"API": "http://127.0.0.1:1"}).nodes
    assert {name: node.next for name, node in nodes.items()} == {
        "first": ("c",),
        "c": ("d",),
        "d": (),
    }
    assert nodes["c"].outputs == {"topic": {"type": "string", "enum": ["card", "fee"]}}
    assert list(nodes["c"].tools) == ["look"] and nodes["c"].guardrails[0].action == "mask"
    assert "{{ $vars.first.output }}" in flow.read_text()

    flow.write_text(flow.read_text() + "  e: {type: script, code: return 5}\n")
    await button(page, "e").click()
    await field(page, "Code").fill("return 6")
    flow.write_text(theirs := flow.read_text().replace("return 4", "return 44"))
    await expect(page.get_by_text("has changed on disk")).to_be_visible()
    await expect(field(page, "Code")).to_have_value("return 6")

    await visit(page, "API")
    await expect(page.get_by_text("/api/flow/check")).to_be_visible()
    await visit(page, "Canvas")
    await button(page, "Reload it, and keep my edits").click()
    await expect(page.get_by_text("has changed on disk")).to_have_count(0)
    await button(page, "Save").click()
    await expect(button(page, "Save")).to_be_disabled()
    assert flow.read_text() == theirs.replace("return 5", "return 6")


DESK = """
input: {id: id, fields: {id: string, text: string}}
conversation: {key: "{{ $metadata.key }}", state: {n: 0}, debounce: 1s, while_waiting: cancel}
nodes:
  count:
    type: script
    code: "if ($vars.start.output.text == 'fail') throw new Error('no'); return 1"
    remember: {n: "{{ $conversation.state.n + 1 }}"}
    next: ask
  ask: {type: escalation, args: {question: "Pay {{ $vars.start.output.id }}?"}, next: hold}
  hold: {type: wait, timeout: 2d, on_timeout: nudge}
  nudge: {type: agent, prompt: Nudge.}
"""


async def test_a_conversation_flow(start_studio, page, flow_file, cli, kafka):
    before = (flow := flow_file(DESK)).read_text()
    cli.start("worker", flow).ready()
    async with Client(flow, kafka.bootstrap) as client:
        failed = await client.run({"id": "m1", "text": "fail"}, key="T", timeout=60)
        merged = await client.start({"id": "m2", "text": "a"}, key="T")
        superseded = await client.start({"id": "m3", "text": "b"}, key="T")
        await page.goto(start_studio(flow, "--no-monitor").link)
        await visit(page, "Review")
        await expect(page.locator(".question")).to_have_text("Pay m3?")
        await client.start({"id": "m4", "text": "c"}, key="T")
        await superseded.result(60)
    await page.get_by_role("link", name="Closed").click()
    await expect(page.locator(".list-item", has_text="Pay m3?")).to_contain_text("cancelled")

    await visit(page, "Overview")
    await expect(page.locator(".tile", has_text="Merged")).to_have_text("Merged1")
    await expect(page.get_by_role("link", name="conversation-keys")).to_be_visible()
    home = page.url.partition("#")[0]
    await page.goto(f"{home}#/runs/{merged.run_id}")
    await expect(page.get_by_text("started no run. This run took it.")).to_be_visible()
    await expect(page.locator(".toolbar")).to_contain_text(superseded.run_id)
    await page.goto(f"{home}#/runs/{failed.run_id}")
    await button(page, "Retry").click()
    await expect(page.get_by_text("has had another run since")).to_be_visible()

    await visit(page, "Canvas")
    await expect(page.locator(".edge-label", has_text="on timeout")).to_be_visible()
    await field(page, "Debounce").fill("5s")
    await button(page, "hold").click()
    await field(page, "Timeout").fill("3d")
    await field(page, "When").press_sequentially("$eve")
    await page.keyboard.press("Enter")
    await button(page, "nudge").click()
    await button(page, "history").click()
    await field(page, "History").fill("4")
    await button(page, "count").click()
    await page.locator("[data-path*=remember] textarea").fill("{{ $conversation.state.n + 2 }}")
    await button(page, "start").click()
    await button(page, "topic").click()
    await field(page, "Topic").fill("upstream")
    await button(page, "from").click()
    await field(page, "From").fill("latest")
    await expect(page.locator(".finding")).to_have_count(0)
    await button(page, "Save").click()
    await expect(button(page, "Save")).to_be_disabled()
    await asyncio.to_thread(eventually, lambda: flow.read_text() != before)
    for old, new in [
        ("string}}", "string}, topic: upstream, from: latest}"),
        ("debounce: 1s", "debounce: 5s"),
        ("n + 1", "n + 2"),
        ("2d, on_timeout: nudge", "3d, on_timeout: nudge, when: $event"),
        ("Nudge.", "Nudge., history: 4"),
    ]:
        before = before.replace(old, new)
    assert flow.read_text() == before

    await visit(page, "Debug")
    await button(page, "Break before ask").click()
    await fill_event(page, "m5", "d")
    await field(page, "Record key").fill("T-9")
    await button(page, "Start debugging").click()
    await expect(page.locator(".datum", has_text="$conversation")).to_contain_text("T-9")
