import re

from agents_stream.core.jsonio import encode
from tests.support.documents import pdf
from tests.support.gates import when
from tests.support.servers import after, answer

NODE = """
files: {roots: [.]}
nodes:
  brief:
    type: summarize
    args: {file: "{{ $vars.start.output.file }}", focus: money}
    chunk_chars: 1000
    max_points: 2
    parallel: 3
"""


def point(text, *sources):
    return {"text": text, "sources": list(sources)}


def spotter(request):
    """Passes on the lines about fees, or else the first."""
    lines = re.findall(r"^\[(\d+)\] (.*)", request.prompt, re.MULTILINE)
    chosen = [line for line in lines if "fee" in line[1]] or lines[:1]
    return after(0.005, answer({"points": [point(t[:150], int(n)) for n, t in chosen]}))


async def test_citations_lead_through_every_round_to_the_real_page(bench, model, write):
    pages = [f"Page {n} has filler. " * 5 for n in range(1, 201)]
    pages[6], pages[172] = "The card fee is 5.", "The transfer fee is 9."
    write("terms.pdf", pdf(*pages))

    async def once_three_are_asked(request):
        return await when(lambda: len(model.calls) >= 3, await spotter(request))

    model.script = once_three_are_asked
    flow = await bench(NODE)
    result = await flow.run({"file": "terms.pdf"})
    assert result.output["summary"] == "The card fee is 5. [1]\nThe transfer fee is 9. [2]"
    assert result.output["citations"] == [
        {"id": 1, "source": "terms.pdf", "page": 7, "section": "", "text": pages[6]},
        {"id": 2, "source": "terms.pdf", "page": 173, "section": "", "text": pages[172]},
    ]
    read = "".join(r.prompt for r in model.calls if "passages" in r.messages[0]["content"])
    assert len(set(re.findall(r"Page (\d+) ", read))) == 198
    assert all(len(r.prompt) <= 1000 and "money" in r.messages[0]["content"] for r in model.calls)
    assert model.most_in_flight == 3

    assert result.usage.model_calls == len(model.calls) > 20
    trace = flow.traces[-1]
    assert len(trace.spans) == 23
    counted = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in trace.spans)
    assert counted == trace.usage.input_tokens == 10 * len(model.calls)
    assert b"filler" not in encode(flow.traces)


async def test_a_source_that_the_model_made_up_is_never_cited(bench, model, write):
    write("a.md", "# Fees\nNone.\n\n# Limits\nLow.")
    flow = await bench(NODE)
    made_up = point("Invented.", 3, 0, -1)
    model.reply_with(
        answer({"points": [made_up]}),
        answer({"points": [made_up, point("Limits [[1]1] are low [1, 2].", 2, 99)]}),
    )
    output = (await flow.run({"file": "a.md"})).output
    assert output["summary"] == "Limits are low. [1]"
    assert [(each["section"], each["page"]) for each in output["citations"]] == [("Limits", None)]
    assert "Use numbers from 1 to 2" in model.calls[1].messages[-1]["content"]
    model.reply_with(answer({"points": [made_up]}))
    assert "no point has a source" in (await flow.run({"file": "a.md"})).error.message


async def test_summarizing_ends_even_if_notes_do_not_get_shorter(bench, model, write):
    write("a.txt", "A sentence. " * 600)
    model.reply_with(answer({"points": [point("Long. " * 400, 1)]}))
    assert (await (await bench(NODE)).run({"file": "a.txt"})).status == "succeeded"
    assert len(model.calls) < 30
