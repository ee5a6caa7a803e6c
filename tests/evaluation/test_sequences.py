"""Cases and debug sessions with several events, and a conversation's nodes alone."""

import asyncio
import json
from xml.etree import ElementTree

import pytest

from agents_stream import AgentsStreamError, FlowError, load_flow
from agents_stream.core.hashes import stable_id
from agents_stream.evaluation import Debugger, evaluate, load_data_set, open_local_flow
from agents_stream.evaluation.capture import case_of
from agents_stream.evaluation.recording import Recording
from agents_stream.testing import FlowTester, ScriptedModel
from tests.support.servers import answer

DESK = """
input: {topic: up, when: "$event.type == 'said'", path: data, tombstones: skip, id: id, dedupe: 90d}
conversation:
  key: "{{ $vars.start.output.t }}"
  state: {runs: 0}
  debounce: 3s
  keep: 30d
  while_waiting: cancel
nodes:
  count:
    type: script
    code: "return {texts: $conversation.events.map(e => e.text), before: $conversation.state.runs}"
    remember: {runs: "{{ $conversation.state.runs + 1 }}"}
    next: hold
  hold: {type: wait, when: "$event.text == 'thanks'", timeout: 2d, on_timeout: nudge}
  nudge: {type: script, code: "return 'nudge'"}
output:
  texts: "{{ $vars.count.output.texts }}"
  before: "{{ $vars.count.output.before }}"
  nudged: "{{ Boolean($vars.nudge) }}"
"""
PAYER = """
conversation: {key: $metadata.key, state: {paid: false}, while_waiting: WHILE, keep: 1h}
nodes:
  route: {type: switch, cases: [{when: "!$conversation.state.paid", next: ask}], default: []}
  ask: {type: escalation, args: {question: "Pay?"}, next: pay}
  pay: {type: http, method: POST, url: "${API}/pay", remember: {paid: true}}
"""
CHAT = """
conversation: {key: "{{ $vars.start.output.t }}"}
nodes:
  first: {type: script, code: "return $conversation.key", next: chat}
  chat: {type: agent, history: 2, prompt: "{{ $vars.start.output.text }}", next: last}
  last: {type: script, code: "return 1", remember: {n: "{{ $vars.start.output.deep.n }}"}}
"""


def said(text, **more):
    return {"input": {"t": "T", "text": text}} | more


@pytest.fixture
def run(flow_file, write, api):
    async def run(body, *cases, node=None, real_tools=False, **settings):
        flow = load_flow(flow_file(body), {"API": api.url})
        path = write("set.yaml", json.dumps({"cases": cases, **settings}))
        async with asyncio.timeout(30):
            data_set = load_data_set(path, flow)
            return (await evaluate(flow, data_set, node=node, real_tools=real_tools)).cases

    return run


def endings(case):
    return [
        each.receipt or (each.error.code if each.error else each.status) for each in case.events
    ]


async def test_the_run_that_took_the_last_event_is_scored(run):
    events = [said("a"), said("b", after="1h"), said("c", after="2s"), said("thanks", after="1d")]
    expected = {"texts": ["b", "c"], "before": 6, "nudged": False}
    (case,) = await run(
        DESK,
        {
            "events": events,
            "state": {"runs": 5},
            "expected": expected,
            "expected_state": {"runs": 7},
        },
    )
    assert endings(case) == ["superseded", "merged", "succeeded", "delivered"]
    assert (case.output, case.state, case.score) == (expected, {"runs": 7}, 1)
    assert case.input[1] == said("b", after=3600)


@pytest.mark.parametrize(
    ("gap", "before", "first"),
    [("2d2s", 1, "superseded"), ("2d3s", 1, "succeeded"), ("33d", 0, "succeeded")],
)
async def test_a_gap_passes_the_timers_in_it(run, gap, before, first):
    (case,) = await run(DESK, {"events": [said("a"), said("b", after=gap)], "status": "succeeded"})
    assert (case.output["before"], endings(case)[0]) == (before, first)


async def test_one_event_passes_its_debounce_and_its_wait_but_not_keep(run):
    (case,) = await run(DESK, said("a", expected={"nudged": True}, expected_state={"runs": 1}))
    assert (case.score, case.state, case.events) == (1, {"runs": 1}, [])


async def test_a_wait_with_no_timeout_leaves_the_case_waiting_and_later_events_queued(run):
    flow = DESK.replace(", timeout: 2d, on_timeout: nudge", ", next: nudge")
    events = [said("a"), said("b", after="1h")]
    (case,) = await run(flow.replace("cancel", "queue"), {"events": events, "status": "queued"})
    assert (endings(case), case.score) == (["waiting", "queued"], 1)


async def test_records_are_selected_as_upstreams_are(run):
    record = {"record": {"type": "said", "data": {"id": 1, "t": "T", "text": "a"}}}
    events = [{"record": {"type": "tagged"}}, {"record": None}, record, record]
    events.append({"input": record["record"]["data"]})
    (case,) = await run(DESK, {"events": events, "expected_state": {"runs": 1}})
    assert endings(case) == ["skipped", "skipped", "succeeded", "duplicate", "duplicate"]
    assert case.score == 1


async def test_each_miss_lowers_the_score_and_is_named(run):
    events = [
        said("a", status="merged", expected={"texts": ["a"]}),
        said("b", cause="superseded", expected={"nudged": True}),
    ]
    (case,) = await run(DESK, {"events": events, "expected_state": {"runs": 2}})
    assert {name: (grade.score, grade.note) for name, grade in case.grades.items()} == {
        "state": (0, "'runs' is 1, not 2."),
        "events": (
            0.5,
            'Event 1: It gave {"texts":["a","b"],"before":0,"nudged":true}, not {"texts":["a"]}. '
            "Event 2 is succeeded, not superseded.",
        ),
    }


async def test_an_events_output_gets_the_sets_evaluators(run):
    case = {"events": [said("a long text", expected={"texts": "long"})]}
    (done,) = await run(DESK, case, evaluators={"has": {"type": "contains"}})
    assert done.score == 1


async def test_tool_calls_of_all_runs_count_and_keys_are_apart(run):
    events = [{"input": {}}, {"input": {}, "after": "1m"}, {"input": {}, "key": "other"}]
    counts = {"pay": ["=", 1]}
    same, apart, keyless = await run(
        PAYER.replace("WHILE", "queue"),
        {"key": 7, "events": events[:2], "tool_counts": counts},
        {"key": 7, "events": events, "tool_counts": counts},
        {"input": {}, "tool_counts": counts},
        tools={"pay": {"returns": "ok"}},
        decisions={"ask": "approve"},
    )
    assert (same.score, apart.score) == (1, 0)
    assert keyless.problem.endswith("give the case a `key`.")


@pytest.mark.parametrize(("mode", "first"), [("queue", "succeeded"), ("cancel", "superseded")])
async def test_a_question_that_is_left_open_is_decided_later_or_cancelled(run, mode, first):
    events = [{"input": {}, "decisions": {}}, {"input": {}, "after": "5m"}]
    (case,) = await run(
        PAYER.replace("WHILE", mode),
        {"key": "k", "events": events, "tool_calls": ["pay"]},
        tools={"pay": {"returns": "ok"}},
        decisions={"ask": "approve"},
    )
    assert (endings(case), case.score) == ([first, "succeeded"], 1)


async def test_an_event_that_start_refuses_is_an_error_unless_expected(run):
    careless, foreseen = await run(
        DESK,
        {"events": [{"input": {}}, said("a")], "status": "succeeded"},
        {"events": [{"input": {}, "cause": "no_conversation_key"}, said("a")]},
    )
    assert careless.problem.startswith("Event 1: The event has no usable conversation key")
    assert foreseen.score == 1


async def test_what_a_flow_publishes_to_its_own_topic_is_no_event_of_the_case(run):
    flow = """
    input: {topic: up, when: "$event.again"}
    conversation: {key: k}
    nodes: {echo: {type: connector, topic: up, args: {again: "{{ $vars.start.output.again }}"}}}
    """
    cases = [{"input": {"again": again}, "status": "succeeded"} for again in (True, False)]
    assert [case.score for case in await run(flow, *cases, real_tools=True)] == [1, 1]


async def test_a_delay_is_cancelled_or_passed_and_a_plain_flow_takes_sequences_too(run):
    nap = "nodes: {nap: {type: delay, for: 1h}}"
    case = {"events": [said("a"), said("b", after="59m"), said("c", after="1h")]}
    case["status"] = "succeeded"
    (keyed,) = await run("conversation: {key: k, while_waiting: cancel}\n" + nap, case)
    (plain,) = await run(nap, case)
    assert endings(keyed) == ["superseded", "succeeded", "succeeded"]
    assert (endings(plain), plain.state) == (["succeeded"] * 3, None)


async def test_unnamed_cases_keep_their_names_and_differ_by_state(run):
    cases = [said("a", status="succeeded", **more) for more in ({}, {"state": {"runs": 1}})]
    plain, with_state = await run(DESK, *cases)
    assert plain.name == stable_id(cases[0]["input"], None, {})[:8] != with_state.name[:8]


PLAIN = "nodes: {a: {type: script, code: 'return 1'}}"


@pytest.mark.parametrize(
    ("flow", "case", "problem"),
    [
        (DESK, {"events": [{"after": "1s"}]}, "either `input` or `record`"),
        (DESK, {"events": [{"text": "a"}]}, "unknown key 'text'"),
        (DESK, {"events": [said("a", after="soon")]}, "'soon' is not a duration"),
        (DESK, {"events": [said("a")], "input": {}}, "has no `input` or `generate`"),
        (DESK, {"events": [said("a", expected={"nuged": 1})]}, "Did you mean 'nudged'"),
        (DESK, said("a", expected_state={"run": 1}), "no 'run'. Did you mean 'runs'"),
        (DESK, said("a", vars={"$conversation": {"stat": {}}}), "Did you mean 'state'"),
        (DESK, said("a", vars={"$conversation": {"key": "k"}}), "only to a node alone"),
        (DESK, said("a", headers={"agents-stream-run": "1"}), "reserved"),
        (CHAT, said("a", vars={"$conversation": {"history": {"cht": []}}}), "mean 'chat'"),
        (PLAIN, said("a", state={"n": 1}), "has no `conversation`"),
        (PLAIN, said("a", expected_state={"n": 1}), "has no `conversation`"),
        (PLAIN, {"events": [{"record": {}}]}, "needs a flow with an `input.topic`"),
    ],
)
async def test_a_case_that_cannot_be_played_is_refused_with_its_place(run, flow, case, problem):
    with pytest.raises(FlowError, match=rf"set\.yaml:1:\d+: .*{problem}"):
        await run(flow, case | {"status": "succeeded"})


async def test_a_node_alone_reads_and_sets_the_given_conversation(run):
    given = {"$conversation": {"state": {"runs": 4}, "events": [{"text": "x"}, {"text": "y"}]}}
    bare, full = await run(
        DESK,
        {"input": {"text": "a"}, "expected": {"texts": ["a"], "before": 0}},
        {"vars": given, "expected": {"texts": ["x", "y"]}, "expected_state": {"runs": 5}},
        node="count",
    )
    assert (bare.score, bare.state, full.score) == (1, {"runs": 1}, 1)


async def test_a_wait_alone_takes_a_later_event_or_times_out(run):
    silent, thanked, other = await run(
        DESK,
        said("a", status="succeeded"),
        {"events": [said("a"), said("thanks", after="1d")], "expected": {"text": "thanks"}},
        {"events": [said("a", cause="superseded"), said("b", after="1d")]},
        node="hold",
    )
    assert (silent.output, silent.score, thanked.score, other.score) == (None, 1, 1, 1)


async def test_an_agent_alone_gets_the_given_history_and_that_of_earlier_events(run, model):
    model.script = lambda request: answer("|".join(m["content"] for m in request.messages[-5:]))
    given = {"$conversation": {"history": {"chat": [{"prompt": "p", "answer": "q"}]}}}
    events = [said("a"), said("b")]
    (case,) = await run(CHAT, {"events": events, "vars": given, "status": "succeeded"}, node="chat")
    assert case.output["content"] == "p|q|a|p|q|a|b"


async def test_a_node_alone_fails_if_its_remember_does(run):
    (case,) = await run(CHAT, said("a", status="failed"), node="last")
    assert case.score == 1
    assert "`remember.n`" in case.cause.message


async def test_a_node_alone_reads_the_given_metadata(run):
    flow = "nodes: {a: {type: script, code: 'return [$metadata.key, $metadata.headers.h]'}}"
    case = {"input": {}, "key": "k", "vars": {"$metadata": {"headers": {"h": "v"}}}}
    for node in ("a", None):
        (done,) = await run(flow, case | {"status": "succeeded"}, node=node)
        assert done.output == ["k", "v"]


async def test_time_at_a_breakpoint_does_not_count(flow_file):
    flow = load_flow(flow_file(DESK.replace("2d", "50ms").replace("  debounce: 3s\n", "")))
    async with open_local_flow(flow) as local:
        debugger = Debugger(local, events=[said("a"), said("thanks", after="100ms")])
        debugger.break_at("count")
        await debugger.resume()
        assert await debugger.inspect("$conversation.state") == {"runs": 0}
        await asyncio.sleep(0.2)
        await debugger.resume()
        assert await debugger.inspect("$conversation.state") == {"runs": 1}
        assert await debugger.resume() is None
    assert [each.output["nudged"] for each in debugger.outcome.events] == [True, True]


def test_the_commands_play_report_store_and_compare_sequences(offline, flow_file, write, tmp_path):
    flow = flow_file(DESK)
    cases = [{"events": [said("a"), said(text)], "expected_state": {"runs": 2}} for text in "bc"]
    options = ("--set", write("set.jsonl", cases), "--junit", tmp_path / "junit.xml")
    assert "each event: merged, succeeded; succeeded" in offline("eval", flow, *options).stdout
    failure = ElementTree.parse(tmp_path / "junit.xml").find("testcase/failure")
    assert "event 1: merged, succeeded" in failure.text

    flow_file(DESK.replace("  debounce: 3s\n", ""))
    offline("eval", flow, *options, "--min-score", 1)
    (compared,) = offline.json("evals", "compare", flow, "--json")
    assert list(compared["scores"].values()) == [[0, 1], [0, 1]]

    events = write("events.yaml", json.dumps([said("a\x1b[2J"), said("thanks", after="1h")]))
    state = write("vars.yaml", "$conversation: {state: {runs: 3}}")
    done = offline("debug", flow, "--events", events, "--vars", state)
    assert '$conversation: {"key":"T","state":{"runs":3}' in done.stderr
    assert "Event 2, 60.0 min later" in done.stderr and "\x1b" not in done.stderr
    ended = json.loads(done.stdout)
    assert (ended["state"], ended["events"][1]["receipt"]) == ({"runs": 4}, "delivered")
    bad = write("bad.yaml", "- input: {}\n- {input: {}, after: soon}")
    assert "bad.yaml:2:" in offline("debug", flow, "--events", bad, expect=2).stderr


async def test_a_run_is_not_captured_without_what_it_depended_on(flow_file):
    async with FlowTester(flow_file(DESK)) as tester:
        merged = await tester.start({"t": "T", "text": "a"})
        await tester.start({"t": "T", "text": "b"})
        await tester.advance("1h")
        result = await tester.run({"t": "T", "text": "thanks"})
        recording = Recording(await merged.history())
    assert recording.run_id == result.run_id != merged.run_id
    assert recording.lacking(tester.flow, None) == [
        "the other events of its burst",
        "the event that 'hold' took",
    ]
    with pytest.raises(AgentsStreamError, match="A case needs the other events"):
        case_of(result.run_id, recording, tester.flow, "count")


async def test_a_run_is_captured_with_the_state_that_it_began_with(flow_file, run):
    body = """
        conversation: {key: $vars.start.output.t, state: {n: 0}}
        nodes:
          a: {type: script, code: return $conversation.state.n, remember: {n: 5}}
        """
    async with FlowTester(flow_file(body)) as tester:
        await tester.run({"t": "T"})
        handle = await tester.start({"t": "T"})
        recording = Recording(await handle.history())
    (case,) = await run(body, case_of(handle.run_id, recording, tester.flow, None))
    assert (case.output, case.score) == (5, 1)
    async with open_local_flow(tester.flow) as local:
        debugger = Debugger(local, None, {"$conversation": {"state": {"more": 1}}}, recording)
        await debugger.step()
        assert await debugger.inspect("$conversation.state") == {"n": 5, "more": 1}
        await debugger.aclose()


async def test_a_run_that_needs_only_its_keys_is_captured_and_replayed(flow_file, run):
    body = CHAT.replace("$vars.start.output.t }}", "$metadata.key }}")
    async with FlowTester(flow_file(body), model=ScriptedModel("fine")) as tester:
        handle = await tester.start({"text": "a", "deep": {"n": 1}}, key="K-1")
        recording = Recording(await handle.history())
    assert recording.lacking(tester.flow, None) == ["the history of 'chat'"]
    (case,) = await run(body, case_of(handle.run_id, recording, tester.flow, "first"), node="first")
    assert (case.output, case.score) == ("K-1", 1)
    async with open_local_flow(tester.flow) as local:
        debugger = Debugger(local, None, {"$conversation": {"state": {"n": 9}}}, recording)
        await debugger.step()
        assert await debugger.inspect("$conversation") == {"key": "K-1", "state": {"n": 9}}
        await debugger.aclose()
