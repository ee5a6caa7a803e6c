"""examples/plugin, installed with pip and used as its README says."""

import os
import re
import subprocess
import sys

import pytest
from playwright.async_api import expect

from agents_stream import FlowError, load_flow
from agents_stream.evaluation import evaluate, load_data_set, score
from agents_stream.studio.forms import describe_forms
from docs import generate
from tests.support.indexes import Shelf, embeddings
from tests.support.servers import answer, call, calls


def test_check_reports_each_wrong_key_of_a_plugin_with_its_line(offline, example, helpdesk_site):
    assert "is valid: 3 nodes" in offline("check", example, PYTHONPATH=str(helpdesk_site)).stdout
    mistakes = {
        "working_days:": ("workdays:", "unknown key 'workdays'. Did you mean 'working_days'?"),
        "otherwise:": ("otherwize:", "Did you mean 'otherwise'?"),
        "allow:": ("alow:", "Did you mean 'allow'?"),
        "type: csv_lookup": ("type: csv_lookup\n    timeout: soon", "'soon' is not a duration"),
        "due.output.date": ("due.output.day", "there is no field 'day'"),
        "start.output.received": ("reply.output.content", "'reply' does not run before this"),
    }
    text = example.read_text()
    for right, (wrong, _) in mistakes.items():
        text = text.replace(right, wrong)
    example.write_text(text)
    said = offline("check", example.name, PYTHONPATH=str(helpdesk_site), expect=2).stderr
    for wrong, message in mistakes.values():
        line = text[: text.index(wrong) + len(wrong)].count("\n") + 1
        assert re.search(rf"^flow.yaml:{line}:\d+: error: .*{re.escape(message)}", said, re.M), said


@pytest.mark.parametrize("name_used", ["due_date", "csv_lookup", "links", "canned"])
def test_a_mistyped_plugin_is_suggested(example, helpdesk_site, use_site, name_used):
    use_site(helpdesk_site)
    example.write_text(example.read_text().replace(f": {name_used}", f": {name_used[:-1]}"))
    with pytest.raises(FlowError, match=f"Did you mean '{name_used}'"):
        load_flow(example)


def test_a_flow_says_that_a_package_may_be_missing(flow_file):
    with pytest.raises(FlowError, match=r"unknown node type 'zyx'.*plugin's, install that package"):
        load_flow(flow_file("nodes: {a: {type: zyx}}"))


def test_only_the_plugins_that_a_flow_names_are_imported(flow_file, helpdesk_site):
    program = """
import sys
from agents_stream import load_flow
from agents_stream.core import plugins
for path in sys.argv[1:]:
    load_flow(path)
    print(plugins._installed.cache_info().misses, *sorted(m for m in sys.modules if "helpdesk." in m))
print(*{"agents_stream.evaluation", "httpx", "aiokafka"} & sys.modules.keys())
"""
    flows = [
        flow_file(
            "nodes: {a: {type: agent, prompt: x, guardrails: [{check: pii, action: mask}], next: b}, b: {type: http, url: 'http://a.invalid', retry: 2}}"
        ),
        flow_file("nodes: {a: {type: due_date, received: x}}", "plugged.yaml"),
    ]
    environment = os.environ | {"PYTHONPATH": str(helpdesk_site)}
    said = subprocess.check_output([sys.executable, "-c", program, *flows], env=environment)
    assert said.decode().splitlines() == ["0", "1 helpdesk.due_date", ""]


def test_a_worker_runs_it_on_kafka(cli, kafka, example, helpdesk_site, name):
    cli.start("worker", example, PYTHONPATH=str(helpdesk_site)).ready()
    ticket = {"received": "2029-12-28", "order": "A1", "text": "A refund, please."}
    changes = [{}, {"order": "A9"}, {"text": "See https://example.com@evil.invalid/"}]
    kafka.produce(f"{name}.input", [ticket | {"id": str(n)} | c for n, c in enumerate(changes)])
    paid, unknown, linked = sorted(
        kafka.wait_for(f"{name}.results", 3), key=lambda r: r["event_id"]
    )
    assert paid["output"] == {
        "item": "Desk lamp",
        "due": "2030-01-02",
        "reply": "We have passed your refund request to our billing team.",
    }
    assert paid["usage"]["model_calls"] == 1
    assert (unknown["status"], unknown["error"]["message"]) == (
        "failed",
        "No row has the order 'A9'.",
    )
    assert (linked["status"], linked["error"]["code"]) == ("blocked", "guardrail")


async def test_an_agent_calls_the_tool_and_the_check_masks(
    bench, model, example, helpdesk_site, use_site
):
    use_site(helpdesk_site)
    model.reply_with(calls(call("orders", {"key": "A2"})), answer("Sent."))
    flow = await bench("""
        nodes:
          reply:
            type: agent
            prompt: "See http://evil.invalid/a and https://help.example.com."
            tools: {orders: {type: csv_lookup, file: orders.csv, column: order}}
            guardrails: [{check: links, allow: [example.com], action: mask, stage: pre}]
    """)
    assert (await flow.run()).status == "succeeded"
    assert model.calls[0].prompt == "See <LINK_1> and https://help.example.com."
    assert "Office chair" in model.calls[1].tool_results[0]


async def test_the_evaluator_scores_a_data_set(example, helpdesk_site, use_site):
    use_site(helpdesk_site)
    flow, file = load_flow(example), example.with_name("evaluation.yaml")
    evaluation = await evaluate(flow, load_data_set(file, flow))
    # Without "the", 6 words are in both the expected 8 and the given 7.
    assert [case.score for case in evaluation.cases] == [1, 2 * 6 / 15]
    assert score("word_overlap", "one two", "Two three") == 0.5
    file.write_text(file.read_text().replace("ignore:", "ignor:"))
    with pytest.raises(FlowError, match=r"evaluation.yaml:2:.*Did you mean 'ignore'"):
        load_data_set(file, flow)


async def test_the_format_is_read_by_an_index_and_by_a_file_tool(
    bench, model, api, example, helpdesk_site, use_site, tmp_path, monkeypatch
):
    use_site(helpdesk_site)
    api.script, sentence = embeddings, "The collection costs 15 €"
    mail = (tmp_path / "mail/returns.eml").read_bytes()
    await Shelf(tmp_path, monkeypatch).build({"a.EML": mail}, model="words", base_url=api.url)
    assert any(sentence in text for sent in api.calls for text in sent.json["input"])

    flow = await bench("""
        files: {roots: [mail]}
        nodes:
          read: {type: analyze_files, args: {files: [mail/returns.eml], task: What does it cost?}}
    """)
    assert (await flow.run()).error is None
    assert sentence in model.calls[0].prompt


def test_the_reference_does_not_depend_on_installed_plugins(helpdesk_site, use_site):
    before = generate.files()
    use_site(helpdesk_site)
    assert "due_date" in describe_forms().families["node"].members
    assert generate.files() == before


async def test_the_studio_draws_its_forms_beside_a_broken_plugin(
    start_studio, page, example, helpdesk_site, install
):
    def field(label):
        return page.get_by_label(label, exact=True)

    async def click(name):
        await page.get_by_role("button", name=name, exact=True).click()

    code = """
    class Route(PlainNode):
        if_late: Targets = ()
        async def run(self, step): ...
    """
    others = install(code, nodes={"route": "Route", "lost": "Missing"})
    site = os.pathsep.join(map(str, (helpdesk_site, others)))
    example.write_text(
        example.read_text().replace(
            "    next: reply\n", "    next: route\n  route: {type: route, if_late: reply}\n"
        )
    )
    await page.goto(start_studio(example, PYTHONPATH=site).link)
    await expect(field("Disconnect route (if late) from reply")).to_be_attached()

    await page.get_by_text("canned → acknowledgements").click()
    await expect(field("Provider")).to_have_value("canned")
    await field("Otherwise").fill("We will be in touch.")

    await click("Add node")
    await page.get_by_text("1 installed plugin can't be used").last.click()
    await expect(page.get_by_role("dialog")).to_contain_text("plugin 'lost' of acme 1.0 can't be")
    await expect(page.get_by_role("dialog")).to_contain_text("Adds working days to a date.")
    await field("Due date").check()
    await click("Add")
    await expect(page.get_by_text("An ISO 8601 date or time")).to_be_visible()
    await field("Received").fill("{{ $vars.due.output.day }}")
    await expect(page.locator(".field .finding")).to_contain_text("there is no field 'day'")
    await field("Received").fill("{{ $vars.due.output.date }}")
    await click("working_days")
    await field("Working days").fill("5")
    await expect(page.locator(".finding")).to_have_count(0)
    async with page.expect_response(lambda response: response.request.method == "PUT"):
        await click("Save")

    saved = example.read_text()
    assert "otherwise: We will be in touch." in saved
    assert re.search(r"type: due_date\n +received: .*due.output.date.*\n +working_days: 5", saved)
