"""docs/plugins.md: its package is installed as it is written, and each plugin in it is run."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agents_stream import FlowError, load_flow, plugins
from agents_stream.evaluation import score
from agents_stream.files.documents import read_document
from tests.support.servers import Status, answer, call, calls

MANUAL = (Path(__file__).parents[2] / "docs/plugins.md").read_text("utf-8")
SAID = {"text": "Hello.", "tokens_in": 7, "tokens_out": 2, "cut_off": False}
ASK = "nodes: {ask: {type: agent, prompt: Hi}}"


@pytest.fixture(scope="session")
def acme_site(tmp_path_factory, pip_install):
    source = tmp_path_factory.mktemp("acme")
    (source / "acme").mkdir()
    (source / "acme/__init__.py").touch()
    for path, text in re.findall(r"```(?:python|toml)\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        (source / path).write_text(text)
    return pip_install(source)


@pytest.fixture(autouse=True)
def acme(acme_site, use_site):
    use_site(acme_site)


def gateway(url, more=""):
    return f"{{provider: gateway, model: m, team: desk, api_key: k, base_url: '{url}', {more}}}"


def test_the_exports_are_stable_and_documented():
    assert " ".join(sorted(plugins.__all__)) == (
        "Action Blocked Call Check Component Condition Detector DocumentFormat Done Duration "
        "Evaluator Evidence Failed Fault FileError Finding Hit Invocation Json JsonTemplate Match "
        "Message ModelError ModelProvider Node Outcome Page PlainDetector PlainEvaluator PlainNode "
        "PlainProvider PlainTool Reply Request Resources RunBlocked RunError Schema Score "
        "SetupError Step Targets Template Timer Tool ToolError UnknownOutcome Unscorable Usage "
        "Verdict Wait clock object_of"
    )
    assert all(getattr(plugins, name) for name in plugins.__all__)
    assert set(plugins.__all__) <= set(re.findall(r"\w+", MANUAL))


async def test_the_first_plugin_reads_a_field_of_a_large_event(bench):
    flow = re.search(r"```yaml\nname: count\n(.*?)```", MANUAL, re.DOTALL)[1]
    event = {"text": "a big red ox", "unread": "x" * 20_000}
    assert (await (await bench(flow)).run(event)).output == {"words": 2}


async def test_a_node_waits_for_a_timer_or_takes_its_own_exit(bench):
    flow = await bench("""
        nodes:
          hold: {type: not_before, time: "{{ $vars.start.output.at }}", if_late: late}
          late: {type: script, code: "return 'late'"}
    """)
    assert flow.flow.may_wait and not flow.flow.warnings
    assert (await flow.run({"at": "2001-01-01T00:00:00Z"})).output == "late"
    soon = datetime.fromtimestamp(time.time() + 3600, UTC)
    result = await flow.run({"at": soon.isoformat()})
    assert result.output == {"waited": True} and result.finished_at >= soon
    assert [trace.status for trace in flow.traces[-2:]] == ["waiting", "succeeded"]


@pytest.mark.parametrize(
    ("node", "problem"),
    [
        ("{type: not_before, time: x, if_late: gone}", "unknown node 'gone'"),
        ("{type: add_tax, rates: {}, args: {net: 1}}", "args: {country: …}"),
        ("{type: add_tax, rates: {}, args: {nett: 1}}", "Did you mean 'net'"),
    ],
)
def test_exits_and_arguments_are_checked(flow_file, node, problem):
    with pytest.raises(FlowError, match=re.escape(problem)):
        load_flow(flow_file(f"nodes: {{a: {node}}}"))


async def test_a_model_is_offered_the_tool_and_told_of_its_errors(bench, model):
    tries = [calls(call("tax", {"net": 10, "country": each}, each)) for each in ("FR", "DE")]
    model.reply_with(*tries, answer("Done."))
    flow = await bench("""
        nodes:
          ask:
            type: agent
            prompt: I am EMP-123.
            tools: {tax: {type: add_tax, rates: {DE: 0.19}}}
            guardrails: [{check: staff_ids, action: mask}]
    """)
    assert (await flow.run()).status == "succeeded"
    (offered,) = model.calls[0].json["tools"]
    assert offered["function"]["description"] == "Adds a country's sales tax to a net amount."
    assert model.calls[0].prompt == "I am <STAFF_ID_1>."
    refusal, result = model.calls[-1].tool_results
    assert "No rate for FR" in refusal and "11.9" in result


async def test_a_check_guards_a_tool_that_is_a_node(bench):
    flow = await bench("""
        nodes:
          tax:
            type: add_tax
            rates: {DE: 0.19}
            args: {net: 10, country: DE}
            guardrails: [{check: required_fields, fields: [gross, currency], stage: post}]
    """)
    result = await flow.run()
    assert result.status == "blocked" and result.error.message.endswith("it lacks currency")


async def test_a_provider_is_retried_priced_and_traced(bench, api):
    api.reply_with(Status(429), SAID)
    price = "price: {input: 1000000, output: 0}"
    flow = await bench(f"models: {{default: {gateway(api.url, price)}}}\n{ASK}")
    result = await flow.run()
    assert (result.output["content"], result.usage.model_calls) == ("Hello.", 1)
    assert result.usage.cost == 7
    (span,) = flow.spans("chat m")
    assert span.attributes["gen_ai.provider.name"] == "gateway"
    assert span.attributes["gen_ai.response.model"] == "m"
    assert span.attributes["agents_stream.attempts"] == 2


def test_the_evaluator_and_the_format():
    assert [score("within", 10, each, tolerance=1) for each in (10.5, 12, "x")] == [1, 0, 0]
    cues = b"1\n00:00:01,000 --> 00:00:02,000\nHello\n\n2\n00:01:00,000 --> 00:01:02,000\nBye\n"
    pages = read_document(cues, "film.srt")
    assert [(p.section, p.text) for p in pages] == [("00:00:01", "Hello"), ("00:01:00", "Bye")]
