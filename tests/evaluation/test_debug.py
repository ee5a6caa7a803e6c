import json
import os
import pty
import select
import subprocess

import pytest

from agents_stream import AgentsStreamError, load_flow
from agents_stream.evaluation import Debugger, open_stage
from tests.support.processes import COMMAND
from tests.support.servers import answer, call, calls

FLOW = """
nodes:
  a:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    timeout: 1m
    guardrails: [{check: rule, contains: forbidden, stage: pre}]
    tools:
      pay: {type: http, method: POST, url: "${API}/{{ $args.n }}", parameters: {n: integer}}
    next: nap
  nap: {type: delay, for: 2d, next: ask}
  ask: {type: escalation, args: {question: "?"}, fields: {said: string}, next: last}
  last: {type: script, code: "return [$vars.a.output.content, $vars.ask.output.fields.said]"}
"""


@pytest.fixture(autouse=True)
def payer(model, api):
    api.script = lambda request: f"paid {request.path}"
    model.script = lambda r: (
        answer(f"{r.prompt}: {r.tool_results[0]}")
        if r.tool_results
        else calls(call("pay", {"n": 1}))
    )


async def test_stepping_passes_every_kind_of_stop(flow_file, api):
    async with open_stage(load_flow(flow_file(FLOW), {"API": api.url})) as local:
        debugger, stops, traced = Debugger(local, {"text": "hi"}), [], []
        while moment := await debugger.step():
            stops.append(f"{moment.stage[0]} {moment.kind}")
            traced.append(len(debugger.performance.traces))
            if moment.kind == "escalation":
                debugger.decide("approve", {"said": "ok"})
    within = [
        "b guardrail",
        "a guardrail",
        "b model",
        "a model",
        "b tool",
        "a tool",
        "b model",
        "a model",
    ]
    assert stops[:10] == ["b node", *within, "a node"]
    assert stops.count("b escalation") == 1
    assert traced == sorted(traced) and traced[0] < traced[-1]
    assert debugger.performance.output == ["hi: paid /1", "ok"]


async def test_one_node_with_edited_vars_and_a_supplied_result(flow_file, api):
    async with open_stage(load_flow(flow_file(FLOW), {"API": api.url}), "a") as local:
        debugger = Debugger(local, upstream={"start": {"output": {"text": "hi"}}})
        debugger.break_at("a"), debugger.break_at("tool:pay")
        await debugger.resume()
        debugger.edit("$vars.start.output.text", "edited")
        with pytest.raises(AgentsStreamError, match="before the tool"):
            debugger.supply(1)
        await debugger.resume()
        assert await debugger.inspect("$args.n + $vars.start.output.text.length") == 7
        debugger.supply("made up")
        assert await debugger.resume() is None
        with pytest.raises(AgentsStreamError, match="Did you mean 'last'"):
            debugger.break_at("after:lst")
    assert (debugger.performance.output, api.seen) == ({"content": "edited: made up"}, [])


async def test_the_console_edits_with_javascript_and_guesses_nothing(flow_file, api):
    async with open_stage(load_flow(flow_file(FLOW), {"API": api.url})) as local:
        debugger = Debugger(local, {"text": "hi"})
        debugger.break_at("tool:pay")
        await debugger.resume()
        for line, value in {"$args.n = 2 * 3": 6, "$args['n']+=1;": 7, "$args.n>=7": True}.items():
            assert (await debugger.execute(line)).value == value
        assert "only a copy" in (await debugger.execute("$args.n++")).warning
        refused = {"B2": "write 'B2'", "$args.m": "undefined", "0/0": "not a number", "": "Give"}
        for source, message in refused.items():
            with pytest.raises(AgentsStreamError, match=message):
                await debugger.execute(f"$args.n = {source}")
        await debugger.resume()
        await debugger.aclose()
    assert [request.path for request in api.seen] == ["/7"]


async def test_a_breakpoint_must_name_something_in_the_flow(flow_file, api):
    meant = {"tool:pai": "pay", "guardrail:rul": "rule", "after:model:defalt": "default"}
    async with open_stage(load_flow(flow_file(FLOW), {"API": api.url})) as local:
        for text, name in (meant | {"node:nab": "nap", "tol:pay": "tool"}).items():
            with pytest.raises(AgentsStreamError, match=f"Did you mean '{name}'"):
                Debugger(local, {}).break_at(text)


def test_a_terminal_session_edits_a_tools_argument(offline, api, flow_file, write):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "debug", flow_file(FLOW), "--input", write("in.jsonl", [{"text": "hi"}])]
    environment = offline.environment | {"API": api.url}

    def type_in(line):
        os.write(screen, line.encode())
        shown = b""
        while not shown.endswith(b"(debug) "):
            assert select.select([screen], [], [], 30)[0], shown
            shown += os.read(screen, 4096)
        return shown.decode()

    with subprocess.Popen(
        command, env=environment, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE
    ) as debug:
        try:
            assert "Stopped before node a" in type_in("")
            assert "Stopped before guardrail rule" in type_in("step\n")
            assert "Did you mean 'break'" in type_in("brake tool\n")
            type_in("break tool\n")
            assert '{"n":1}' in type_in("c\n")
            assert "Did you mean 'pay'" in type_in("break tool:pai\n")
            type_in("set $args.n = 2024-01-05\n")
            assert '"2024-01-05"' in type_in("print $args.n\n")
            type_in("set $args.n 40\n")
            type_in("set $args.n = $args.n + 2\n")
            assert "chat scripted" in type_in("trace\n")
            type_in("clear\n")
            assert "decide approve|reject" in type_in("c\n")
            assert "was refused" in type_in("decide approve\n")
            type_in('decide approve {"said": "ok"}\n')
            os.write(screen, b"c\n")
            assert json.loads(debug.communicate(timeout=30)[0])["output"] == ["hi: paid /42", "ok"]
        finally:
            debug.kill()
            os.close(screen), os.close(terminal)


def test_a_production_run_is_replayed_and_becomes_a_regression_case(
    cli, model, api, flow_file, write
):
    flow = flow_file(FLOW.replace("for: 2d", "for: 1ms"))
    command = ("run", flow, "--input", write("in.jsonl", [{"text": "From a@example.com"}]))
    cli(*command, expect=3)
    (asked,) = cli.json("review", "list", flow, "--json")
    assert '{"text":"From <EMAIL>"}' in cli("review", "show", flow, asked["id"]).stdout
    cli("review", "decide", flow, asked["id"], "--outcome=approve", "--field=said=corrected")
    (result,) = cli.json(*command)

    replay = cli("debug", flow, "--from-run", result["run_id"])
    assert "altered input.text" in replay.stderr
    assert json.loads(replay.stdout)["output"] == ["From <EMAIL>: paid /1", "corrected"]
    alone = cli.json("debug", flow, "--from-run", result["run_id"], "--node", "last")
    assert alone[0]["output"] == json.loads(replay.stdout)["output"]

    data_set = write("set.yaml", "# Kept.\ncases: []\n")
    for added in ("1 case", "0 cases"):
        assert (
            added
            in cli(
                "evals", "add", flow, "--set", data_set, "--run", result["run_id"], "--node", "a"
            ).stderr
        )
    assert data_set.read_text().startswith("# Kept.")
    (evaluation,) = cli.json("eval", flow, "--set", data_set, "--node", "a", "--json")
    assert evaluation["score"] == 1
    (case,) = cli.json("debug", flow, "--case", evaluation["id"], result["run_id"])
    assert case["output"] == {"content": "From <EMAIL>: paid /1"}
    cli("evals", "add", flow, "--set", "people.jsonl", "--corrections", "--node", "a")
    assert json.loads(data_set.with_name("people.jsonl").read_text())["expected"] == {
        "said": "corrected"
    }

    model.reply_with(calls(call("pay", {"n": 1}), call("pay", {"n": 2})), answer("twice"))
    assert "a replay makes none" in cli("debug", flow, "--from-run", result["run_id"]).stderr
    assert len(api.seen) == 1
