import asyncio
import base64
import json

import pytest

from agents_stream import FlowError, load_flow
from agents_stream.core.errors import ModelError
from agents_stream.core.jsonio import encode
from agents_stream.models.chat import Image, Message, Request
from agents_stream.models.local import Local
from agents_stream.models.settings import ModelSettings
from tests.support.documents import pdf
from tests.support.servers import after, answer, call, calls, refusal

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1" + b"planted pixels" * 3
ENCODED = base64.b64encode(PNG).decode()
NODE = """
files: {roots: [.]}
nodes:
  read:
    type: analyze_files
    args: {files: "{{ $vars.start.output.files }}", task: Find the total.}
"""
AGENT = """
files: {roots: [.]}
nodes: {a: {type: agent, prompt: Go., tools: {look: {type: analyze_files}}}}
"""


async def test_documents_reach_the_model_with_their_pages_and_stay_out_of_records(
    bench, model, write
):
    write("invoice.pdf", pdf("Planted heading", "Total 120"))
    write("export", "<p>Paid <b>late</b></p>")
    flow = await bench(NODE)
    reference = {"uri": "export", "name": "Remarks", "media_type": "text/html; charset=utf-8"}
    result = await flow.run({"files": ["invoice.pdf", reference]})
    assert (result.output, result.usage.model_calls) == ({"content": "fine"}, 1)
    system, user = (message["content"] for message in model.calls[0].messages)
    assert system.endswith("Find the total.")
    assert "invoice.pdf, page 2 ===\nTotal 120" in user
    assert user.endswith("Remarks ===\nPaid late")
    assert flow.spans("chat")[0].attributes["gen_ai.usage.input_tokens"] == 10
    assert b"Planted" not in encode([flow.traces, flow.results, flow.saves])


async def test_typed_fields_are_checked_and_repaired(bench, model, write):
    write("a.txt", "Total 120")
    flow = await bench(NODE + "    outputs: {total: number}")
    model.reply_with(answer({"total": "a lot"}), answer({"total": 120, "more": 1}))
    assert (await flow.run({"files": "a.txt"})).output == {"content": '{"total":120}', "total": 120}
    assert "field 'total'" in model.calls[1].messages[-1]["content"]
    model.reply_with(answer("no"))
    assert "no valid answer in 3 tries" in (await flow.run({"files": "a.txt"})).error.message


async def test_a_file_field_takes_a_reference_or_plain_text(bench, write):
    write("a.txt", "text")
    fields = "input: {fields: {files: {type: array, items: file}, one: file}}"
    flow = await bench(fields + NODE + "output: '{{ $vars.start.output }}'")
    event = {"files": ["a.txt", {"uri": "./a.txt"}], "one": "https://example.com/b.pdf?sig=a/b"}
    output = (await flow.run(event)).output
    assert output["files"] == [{"uri": "a.txt", "name": "a.txt"}, {"uri": "./a.txt"}]
    assert output["one"]["name"] == "b.pdf"


async def test_images_go_out_in_each_providers_shape_and_into_no_trace(bench, model, write):
    write("photo.dat", PNG)
    flow = await bench("traces: {content: full}" + NODE)
    assert (await flow.run({"files": "photo.dat"})).status == "succeeded"
    assert model.calls[0].prompt == [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
        {"type": "text", "text": "File 1, photo.dat, is image 1."},
    ]
    assert ENCODED.encode() not in encode([flow.traces, flow.results])

    model.reply_with({"content": [{"type": "text", "text": "A cat."}], "stop_reason": "end_turn"})
    flow = await bench(NODE, provider="anthropic")
    assert (await flow.run({"files": "photo.dat"})).output == {"content": "A cat."}
    source = {"type": "base64", "media_type": "image/png", "data": ENCODED}
    assert model.calls[1].prompt[0] == {"type": "image", "source": source}


async def test_a_model_that_takes_no_images_says_so(bench, model, write, tmp_path):
    write("photo.png", PNG)
    model.reply_with(refusal(400, "this model does not support image input"))
    message = (await (await bench(NODE)).run({"files": "photo.png"})).error.message
    assert "does not support image input" in message
    assert message.endswith("set the tool's `model` to one that takes them.")
    local = Local(ModelSettings(provider="local", model="any"), tmp_path)
    with pytest.raises(ModelError, match="takes no images"):
        await local.complete(Request("", [Message("user", "")], images=[Image("image/png", "")]))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"word " * 30, "over 100 characters, and the tool has `max_chars: 100`"),
        (b"", "holds no text"),
        (b"II*\0tiff", "Save it as PNG or JPEG"),
        (b"%PDF-1.4 cut", "damaged"),
    ],
)
async def test_a_file_that_is_of_no_use_costs_no_model_call(bench, model, write, content, words):
    write("a.txt", content)
    result = await (await bench(NODE + "    max_chars: 100")).run({"files": "a.txt"})
    assert words in result.error.message
    assert not model.calls


async def test_an_agent_is_told_when_it_reaches_outside_the_roots(bench, model, write):
    write("a.txt", "Total 120")
    model.reply_with(
        calls(call("look", {"files": ["../a.txt"], "task": "Total?"})),
        calls(call("look", {"files": ["a.txt"], "task": "Total?"})),
        answer("It is 120."),
        answer("done"),
    )
    result = await (await bench(AGENT)).run()
    refused, found = model.calls[-1].tool_results
    assert "not under the flow's `files.roots`" in refused
    assert json.loads(found) == {"content": "It is 120."}
    assert result.usage.model_calls == 4


async def test_an_outage_stops_the_tools_clock_and_a_slow_model_does_not(bench, model, write):
    write("a.txt", "text")
    flow = await bench(NODE + "    timeout: 2s")
    model.reply_with(refusal(429, "slow down", retry_after=3.1), answer("fine"))
    began = asyncio.get_running_loop().time()
    assert (await flow.run({"files": "a.txt"})).status == "succeeded"
    assert asyncio.get_running_loop().time() - began > 3
    model.script = lambda _: after(30, answer("late"))
    assert "past its `timeout` of 2 s" in (await flow.run({"files": "a.txt"})).error.message


@pytest.mark.parametrize(
    ("flow", "words"),
    [
        (NODE.replace("task:", "tasks:"), "no argument 'tasks'. Did you mean 'task'"),
        (NODE + "    model: other", "'other'"),
        (NODE + "    guardrails: [{check: pii, scope: agent}]", "`scope: tool` or `scope: llm`"),
        (NODE + "    guardrails: [{check: pii, scope: llm, paths: [task]}]", "no field 'task'"),
    ],
)
def test_check_finds_mistakes(flow_file, flow, words):
    with pytest.raises(FlowError, match=words):
        load_flow(flow_file(flow))
