"""What a file holds passes guardrails on its way to a model. The personal data is made up."""

import csv
from pathlib import Path

import pytest

from agents_stream.core.jsonio import encode
from tests.support.servers import answer, call, calls

EMAIL, OTHER = "m.gonzalez@example.com", "billing@example.org"
MASK = "check: pii, stage: pre, action: mask"
ARGUMENTS = {
    "analyze_files": {"files": ["a.csv"], "task": "Read."},
    "summarize": {"file": "a.csv"},
    "batch_transform": {"file": "a.csv", "instruction": "Read.", "columns": ["text"]},
}
FITS_ALL = answer({"text": "<EMAIL_1>", "points": [{"text": "<EMAIL_1>", "sources": [1]}]})


def node(kind, guardrails, more=""):
    arguments = encode(ARGUMENTS[kind]).decode()
    tool = f"type: {kind}, args: {arguments}, guardrails: [{guardrails}], {more}"
    return f"files: {{roots: [.], output: out}}\nnodes: {{a: {{{tool}}}}}"


def agent(kind, guardrail):
    rest = f"guardrails: [{guardrail}], tools: {{t: {{type: {kind}}}}}"
    return f"files: {{roots: [.], output: out}}\nnodes: {{a: {{type: agent, prompt: Go., {rest}}}}}"


def answer_from_what_was_shown(request):
    """An agent that gets only a file's address back has seen no placeholder, and writes none."""
    results = "".join(request.tool_results)
    return answer("Done.") if results and "<EMAIL_1>" not in results else FITS_ALL


def sent(model):
    return b"".join(request.body for request in model.seen).decode()


def rows_of(result):
    with Path(result.output["file"]["uri"]).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("kind", ARGUMENTS)
@pytest.mark.parametrize("scope", ["llm", "tool"])
@pytest.mark.parametrize("owner", ["agent", "tool"])
async def test_no_model_and_no_trace_sees_what_is_masked(bench, model, write, kind, scope, owner):
    write("a.csv", f"note,n\nWrite to {EMAIL} today,1\n")
    guardrail = f"{{{MASK}, scope: {scope}}}"
    if owner == "agent":
        model.reply_with(calls(call("t", ARGUMENTS[kind])), answer_from_what_was_shown)
    else:
        model.reply_with(FITS_ALL)
    flow = await bench((agent if owner == "agent" else node)(kind, guardrail))
    result = await flow.run()
    assert result.status == "succeeded", result.error
    assert "Write to <EMAIL_1> today" in sent(model)
    assert EMAIL not in sent(model) + encode([flow.traces, result]).decode()
    assert flow.spans("guardrail pii")


async def test_a_value_keeps_one_placeholder_through_a_long_file_and_can_be_restored(
    bench, model, write
):
    filler = "\nsome filler,1" * 1200
    write("a.csv", f"note,n\n{EMAIL},1{filler}\n{OTHER},1\n{EMAIL},1")
    rule = r"{check: rule, matches: '\S+@\S+\.\w+', stage: pre, action: mask}"
    model.reply_with(answer({"to": "<MATCH_2>"}))
    flow = await bench(node("analyze_files", rule, "outputs: {to: string}, unmask: true"))
    assert (await flow.run()).output["to"] == OTHER
    assert [model.calls[0].prompt.count(f"<MATCH_{n}>") for n in (1, 2, 3)] == [2, 1, 0]


async def test_a_task_made_of_data_is_screened_and_the_flows_own_words_are_not(bench, model, write):
    write("a.csv", "text")
    flow = node("analyze_files", f"{{{MASK}, scope: llm}}")
    await (await bench(flow.replace("Read.", "{{ $vars.start.output.q }}"))).run({"q": EMAIL})
    await (await bench(flow.replace("Read.", OTHER))).run()
    tasks = [request.messages[0]["content"].split()[-1] for request in model.calls]
    assert tasks == ["<EMAIL_1>", OTHER]


async def test_the_flows_own_credentials_in_a_file_reach_no_model(bench, model, write):
    write("a.csv", "key=sk-planted-in-a-file")
    await (await bench(node("analyze_files", ""), api_key="sk-planted-in-a-file")).run()
    assert model.calls[0].prompt.endswith("key=[secret]")


async def test_a_masked_path_still_finds_its_file(bench, model, write):
    write(f"{EMAIL} notes.txt", "text")
    flow = await bench(node("analyze_files", f"{{{MASK}}}").replace("a.csv", f"{EMAIL} notes.txt"))
    assert (await flow.run()).status == "succeeded"
    assert EMAIL not in sent(model)


@pytest.mark.parametrize("kind", ["analyze_files", "summarize"])
async def test_a_match_at_a_documents_end_blocks_before_any_call(bench, model, write, kind):
    write("a.csv", "note,n" + "\nsome filler,1" * 2000 + "\ntop secret,1")
    result = await (await bench(node(kind, "{check: rule, contains: secret}"))).run()
    assert (result.status, model.calls) == ("blocked", [])


@pytest.mark.parametrize("kind", ["analyze_files", "summarize"])
async def test_a_person_decides_on_content_and_on_the_answer(bench, model, write, kind):
    write("a.csv", f"note,n\nA secret of {EMAIL},1\n")
    model.reply_with(FITS_ALL)
    held = "check: rule, scope: llm, action: escalate"
    guardrails = (
        f"{{{MASK}}}, {{{held}, contains: secret}}, {{{held}, matches: EMAIL, stage: post}}"
    )
    flow = await bench(node(kind, guardrails, "unmask: true"))
    await flow.start()
    assert flow.results == []
    assert "A secret of <EMAIL_1>" in flow.escalations[0].details["content"]["prompt"]
    assert not model.calls
    await flow.decide(flow.escalations[0], "approve")
    await flow.decide(flow.escalations[0], "approve")
    (result,) = flow.results
    assert EMAIL in result.output["summary" if kind == "summarize" else "content"]
    assert (len(model.calls), result.usage.model_calls) == (1, 1)
    assert EMAIL not in sent(model)


async def test_guardrails_stop_rows_one_by_one_and_see_the_new_cells(bench, model, write):
    write("a.csv", f"note,n\n{EMAIL},1\n{OTHER},1\nsecret,1\ndoubtful,1\ntempting,1\n")
    model.script = lambda r: answer({"text": "rude" if "tempting" in r.prompt else "<EMAIL_1>"})
    guardrails = f"""{{{MASK}}}, {{check: rule, contains: secret, stage: pre}},
      {{check: rule, contains: doubtful, action: escalate}},
      {{check: rule, contains: rude, stage: post}}"""
    flow = await bench(node("batch_transform", guardrails, "unmask: [email]"))
    result = await flow.run()
    assert [(row["text"], row["status"]) for row in rows_of(result)] == [
        (EMAIL, "succeeded"),
        (OTHER, "succeeded"),
        *[("", "blocked")] * 3,
    ]
    assert (len(model.calls), flow.escalations) == (3, [])
    assert "@" not in sent(model) + encode(flow.traces).decode()


async def test_an_image_passes_guardrails_only_by_consent(bench, model, write):
    write("a.csv", b"\xff\xd8\xff pixels")
    rule = "{check: rule, contains: secret}"
    refused = await (await bench(node("analyze_files", rule))).run()
    assert "`unscreened_images: true`" in refused.error.message
    assert not model.calls
    allowed = await (await bench(node("analyze_files", rule, "unscreened_images: true"))).run()
    assert allowed.status == "succeeded"
