import csv
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from agents_stream import AgentsStreamError
from agents_stream.core.jsonio import encode
from tests.support.gates import when
from tests.support.kafka import eventually
from tests.support.servers import after, answer, call, calls, refusal

NODE = """
files: {roots: [.], output: out}
nodes:
  label:
    type: batch_transform
    args: {file: "{{ $vars.start.output.file }}", instruction: Double n.}
    columns: {double: integer}
"""
AGENT = """
files: {roots: [.], output: out}
nodes: {a: {type: agent, prompt: Go., tools: {label: {type: batch_transform}}}}
"""
EVENT = {"file": "in.csv"}


def numbers(count):
    return "n\n" + "".join(f"{n:03}\n" for n in range(count))


def n_of(request):
    return int(request.prompt.removeprefix("n: "))


def table_of(output):
    with Path(output["file"]["uri"]).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def doubled(count):
    rows = [[f"{n:03}", str(2 * n), "succeeded", ""] for n in range(count)]
    return [["n", "double", "status", "error"], *rows]


async def test_rows_run_together_and_keep_their_order(bench, model, write):
    write("in.csv", numbers(200))
    delays = random.Random(0)
    model.script = lambda r: when(
        lambda: len(model.calls) > 8, answer({"double": 2 * n_of(r)}), delays.random() / 20
    )
    flow = await bench(NODE)
    result = await flow.run(EVENT)
    assert table_of(result.output) == doubled(200)
    assert (result.output["succeeded"], result.usage.model_calls) == (200, 200)
    assert 8 < model.most_in_flight <= 16
    assert len(encode(flow.traces)) < 20_000


async def test_each_row_fails_alone_and_loses_nothing(bench, model, write):
    write("in.csv", "Export\n\ntext;status\n=1+1;é\nbad;\nrude;\nlong;\na;b;c\n".encode("cp1252"))
    replies = {
        "=1+1": answer({"text": "@cmd"}),
        "bad": answer("no JSON"),
        "rude": answer("", "content_filter"),
        "long": refusal(400, "context length exceeded"),
    }
    model.script = lambda request: replies[request.prompt.split()[1]]
    output = (
        await (await bench(NODE.replace("double: integer", "text: string"))).run(EVENT)
    ).output
    header, good, *others = table_of(output)
    assert header == ["input.text", "input.status", "text", "status", "error"]
    assert good == ["'=1+1", "é", "'@cmd", "succeeded", ""]
    assert [(row[0], row[3]) for row in others] == [
        ("bad", "failed"),
        ("rude", "blocked"),
        ("long", "failed"),
        ("a;b;c", "failed"),
    ]
    assert "line 8: it has 3 cells" in others[3][4]
    assert [output[key] for key in ("rows", "succeeded", "blocked", "failed")] == [5, 1, 1, 3]
    assert output["errors"][0] == {"row": 2, "error": others[0][4]}


async def test_a_references_name_cannot_steer_the_output(bench, model, write, tmp_path):
    write("in.csv", numbers(1))
    model.reply_with(answer({"double": 0}))
    result = await (await bench(NODE)).run({"file": {"uri": "in.csv", "name": "../../..\\x*.csv"}})
    path = Path(result.output["file"]["uri"])
    assert (path.parent.parent, path.name) == (tmp_path / "out", "x.csv")


async def test_limits_and_a_missing_output_are_reported_before_any_row(bench, model, write):
    write("in.csv", numbers(3))
    result = await (await bench(NODE + "    max_rows: 2")).run(EVENT)
    assert "passes the tool's `max_rows` at row 3" in result.error.message
    write("taken", "a file")
    result = await (await bench(NODE.replace("output: out", "output: taken"))).run(EVENT)
    assert "Can't use `files.output` (taken)" in result.error.message
    assert not model.calls
    with pytest.raises(AgentsStreamError, match=r"as in `files: \{output: "):
        await bench(NODE.replace(", output: out", ""))


async def test_a_retry_goes_on_where_a_timeout_struck_and_counts_each_call_once(
    bench, model, write
):
    write("in.csv", numbers(6))
    stalls = [5]
    model.script = lambda r: after(
        stalls.pop() * 6 if n_of(r) == 5 and stalls else 0, answer({"double": 2 * n_of(r)})
    )
    flow = await bench(NODE + "    timeout: 4s\n    retry: {attempts: 3, delay: 10ms}")
    result = await flow.run(EVENT)
    assert table_of(result.output) == doubled(6)
    assert (len(model.calls), result.usage.model_calls) == (7, 6)


async def test_a_step_that_is_lost_after_its_last_row_repeats_none(bench, model, write):
    write("in.csv", numbers(3))
    model.script = lambda request: answer({"double": 2 * n_of(request)})
    flow = await bench(NODE)
    await flow.enqueue(EVENT)
    record = flow.pending.pop()
    await flow.runtime.deliver(record)
    await flow.runtime.deliver(record)
    first, again = flow.results
    assert (again.output, again.usage, len(model.calls)) == (first.output, first.usage, 3)
    write("in.csv", numbers(4))  # other content is another job
    await flow.runtime.deliver(record)
    assert (table_of(flow.results[-1].output), len(model.calls)) == (doubled(4), 7)


def test_another_worker_goes_on_after_a_sigkill(cli, kafka, model, flow_file, write, name):
    def script(request):
        if request.prompt != "Go.":
            return after(0.2, answer({"double": str(2 * n_of(request))}))
        if request.tool_results:
            return answer(request.tool_results[0])
        # Never the same twice, so only a saved call finds its rows again.
        asked = {"instruction": f"Double n ({len(model.calls)}).", "columns": ["double"]}
        return calls(call("label", EVENT | asked))

    write("in.csv", numbers(400))
    model.script = script
    flow = flow_file(AGENT)
    doomed = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{}])
    eventually(lambda: len(model.calls) > 250)
    doomed.kill()
    assert len(model.calls) < 400
    cli.start("worker", flow)
    (result,) = kafka.wait_for(f"{name}.results", 1)

    assert table_of(json.loads(result["output"]["content"])) == doubled(400)
    asked = Counter(n_of(request) for request in model.calls if request.prompt != "Go.")
    # At most those under way, and the 80 a second that had finished since the last save.
    assert asked.total() - 400 <= 16 + 2 * 80
    assert max(asked[n] for n in range(64)) == 1
    assert result["usage"]["model_calls"] == 402
