"""A bad record fails alone, with a clear cause and a dead letter that can be retried."""

import base64
import json
import random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import encode
from agents_stream.engine.packing import Blob, pack, unpack
from agents_stream.runtime.events import decode_event, origin_of
from tests.support.kafka import eventually
from tests.support.servers import answer, call, calls, refusal

ECHO = """
input: {id: id, fields: {id: string}}
nodes:
  echo: {type: script, code: return $vars.start.output.text ?? 'ok'}
"""


def noise(length):
    return base64.b64encode(random.Random(length).randbytes(length * 3 // 4)).decode()


def test_undecodable_records_keep_their_bytes_and_the_rest_go_on(cli, kafka, flow_file, name):
    bad = {
        b'{"id": ': "not valid JSON",
        b'{"id": "\xff"}': "not valid UTF-8",
        None: "null",
        b"[1]": "must be a JSON object",
        b'{"text": "x"}': '"id" is a required property',
        b'{"id": "\\udc00"}': "lone surrogate",
        b'{"id": "a", "n": NaN}': "not valid JSON",
        b'{"id": "a", "deep": ' + b"[" * 5000 + b"]" * 5000 + b"}": "limit of 64 levels",
        b"\x00\x00\x00\x00\x07\x02a": "input.schema_registry",
    }
    flow = flow_file(ECHO)
    cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [value for each in bad for value in (each, {"id": "good"})])
    kafka.produce(f"{name}.node.echo", [b"not a context"])
    results = {r["run_id"]: r for r in kafka.wait_for(f"{name}.results", 2 * len(bad) + 1)}
    assert sum(result["status"] == "succeeded" for result in results.values()) == len(bad)

    letters = {}
    for letter in kafka.wait_for(f"{name}.dead", len(bad) + 1):
        assert results[letter["run_id"]]["error"] == letter["error"]
        letters[letter["original"] and Blob(**letter["original"]).open()] = letter
    assert letters.pop(b"not a context")["error"]["code"] == "unreadable_record"
    for offset, (value, words) in enumerate(bad.items()):
        assert words in letters[value]["error"]["message"]
        assert letters[value]["source"] == {
            "topic": f"{name}.input",
            "partition": 0,
            "offset": 2 * offset,
        }
    ledger = cli.status(flow)
    assert (ledger["received"], ledger["failed"], ledger["running"]) == (19, 10, 0)

    cli("dead", "retry", flow)
    retried = [r for r in kafka.wait_for(f"{name}.results", 29) if r["retry_of"]]
    assert [result["status"] for result in retried] == ["failed"] * 10


def test_a_growing_conversation_is_compressed_and_then_fails_alone(
    cli, kafka, model, api, flow_file, name
):
    model.script = lambda r: answer("done") if len(r.tool_results) == 4 else calls(call("get", {}))
    api.script = lambda r: "word " * 80_000 if "plain" in r.path else noise(400_000 + len(api.seen))
    flow = flow_file("""
        input: {id: id}
        nodes:
          a:
            type: agent
            prompt: hi
            tools:
              get:
                type: http
                method: POST
                url: ${API}/{{ $vars.start.output.id }}
                max_result_chars: 500000
        """)
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{"id": "plain"}, {"id": "noisy"}])
    results = {result["event_id"]: result for result in kafka.wait_for(f"{name}.results", 2)}
    assert results["plain"]["status"] == "succeeded"
    assert results["noisy"]["error"]["code"] == "too_large"
    (letter,) = kafka.wait_for(f"{name}.dead", 1)
    assert letter["restart"]
    assert worker.metric("agents_stream_task_restarts_total") == 0


def test_what_is_too_large_for_kafka_fails_once(cli, kafka, flow_file, name):
    kafka.create(f"{name}.input", max_message_bytes=12_000_000)
    flow = flow_file(ECHO)
    cli.start("worker", flow).ready()
    texts = {
        "result": "x" * 2_000_000,
        "context": noise(2_000_000),
        "event": noise(9_000_000),
        "fine": "x",
    }
    kafka.produce(f"{name}.input", [{"id": key, "text": text} for key, text in texts.items()])
    failed = [r["error"] for r in kafka.wait_for(f"{name}.results", 4) if r["error"]]
    assert [error["code"] for error in failed] == ["too_large"] * 3
    assert sorted(error["message"].split()[1] for error in failed) == ["event", "message", "result"]

    # The two that no dead letter could hold are read again from their topic.
    cli("dead", "retry", flow)
    retried = [r for r in kafka.wait_for(f"{name}.results", 7) if r["retry_of"]]
    assert [result["error"]["code"] for result in retried] == ["too_large"] * 3


def test_a_refusal_by_the_broker_is_permanent_too(cli, kafka, flow_file, name):
    cli.start("worker", flow_file(ECHO)).ready()
    kafka.alter(f"{name}.results", max_message_bytes=20_000)
    kafka.produce(
        f"{name}.input",
        [{"id": str(n), "text": "x" * (50_000 if n == 25 else 900)} for n in range(50)],
    )
    results = kafka.wait_for(f"{name}.results", 50)
    assert [(r["event_id"], r["error"]["code"]) for r in results if r["error"]] == [
        ("25", "too_large")
    ]
    assert len(results) == 50


def test_a_record_that_kills_the_process_is_found(cli, kafka, flow_file, write, name):
    write("risky.py", "import os\ndef work(n: int):\n    return os._exit(9) if n == 13 else n")
    flow = flow_file("""
        input: {id: n}
        nodes: {work: {type: python, function: "risky:work", args: {n: "{{ $vars.start.output.n }}"}}}
        """)
    cli("send", flow, "--input", write("events.jsonl", [{"n": n} for n in range(30)]))
    crashes = 0
    while True:
        worker = cli.start("worker", flow)
        eventually(lambda: not worker.running or len(kafka.records(f"{name}.results")) >= 30)  # noqa: B023
        if worker.running:
            break
        crashes += 1
        assert crashes <= 3
    results = kafka.records(f"{name}.results")
    assert sorted(result["event_id"] for result in results) == list(range(30))
    assert [(r["event_id"], r["error"]["code"]) for r in results if r["error"]] == [
        (13, "crashed_worker")
    ]


def test_dead_letters_are_grouped_filtered_and_retried_once(
    cli, kafka, model, flow_file, write, name
):
    flow = flow_file("""
        input: {id: n}
        nodes:
          paid: {type: agent, prompt: paid, next: [left, right]}
          left: {type: agent, prompt: left, next: both}
          right: {type: agent, prompt: "right {{ $vars.start.output.n }}", next: both}
          both: {type: merge, next: last}
          last: {type: script, code: "if ($vars.start.output.n == 3) throw 'bug'; return $vars.left.output"}
        """)
    rejected = ("right 1", "right 2")
    model.script = lambda r: refusal(400, "no") if r.prompt in rejected else answer(r.prompt)
    first = cli.json(
        "run", flow, "--input", write("in.jsonl", [{"n": n} for n in range(4)]), expect=1
    )
    listed = cli("dead", "list", flow).stdout
    assert "model_rejected at 'right': 2 runs" in listed
    assert "script_error at 'last': 1 run" in listed

    assert len(cli("dead", "retry", flow, "--node", "right", "--dry-run").stdout.splitlines()) == 2
    assert len(cli.json("dead", "list", flow, "--json")) == 3
    model.seen.clear()
    rejected = ()
    cli("dead", "retry", flow, "--run", first[1]["run_id"])
    cli("dead", "retry", flow, "--run", first[1]["run_id"], expect=2)
    cli("dead", "retry", flow, "--cause", "model_rejected")
    # Two operators who ask at the same moment both get a request onto the topic.
    (request, _) = kafka.messages(f"{name}.node.start")
    kafka.produce(f"{name}.node.start", [request.value()], key=request.key())

    cli.start("worker", flow)
    retried = [r for r in kafka.wait_for(f"{name}.results", 6) if r["retry_of"]]
    assert {r["retry_of"]: r["output"] for r in retried} == {
        r["run_id"]: {"content": "left"} for r in first[1:3]
    }
    assert sorted(request.prompt for request in model.calls) == ["right 1", "right 2"]
    assert [letter["event_id"] for letter in cli.json("dead", "list", flow, "--json")] == [3]
    ledger = cli.status(flow)
    assert [ledger[count] for count in ("received", "succeeded", "failed", "running")] == [
        6,
        3,
        3,
        0,
    ]


SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@SEEDED
@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_are_an_event_or_a_clear_failure(value):
    try:
        event = decode_event(value)
    except RunError as error:
        assert error.message.startswith("The event")
    else:
        assert json.loads(encode(event)) == json.loads(value)


@SEEDED
@given(st.binary(), st.sampled_from([1, 5000]))
def test_any_bytes_survive_a_dead_letter(piece, times):
    raw = piece * times
    assert Blob.model_validate_json(encode(Blob.of(raw))).open() == raw
    assert unpack(pack(raw)) == raw


@SEEDED
@given(st.binary(), st.sampled_from(["traceparent", "agents-stream-row"]), st.none() | st.binary())
def test_any_key_and_headers_can_be_carried(key, header, value):
    origin = origin_of(SimpleNamespace(key=key, headers=[(header, value)]), own_topic=True)
    carried = json.loads(encode(origin))
    assert key == (
        base64.b64decode(carried["key_base64"])
        if carried["key"] is None
        else carried["key"].encode()
    )


def test_a_packed_record_cannot_unpack_to_more_than_it_declares():
    bomb = Blob.of(b"0" * 1_000_000).model_copy(update={"size": 10})
    with pytest.raises(ValueError, match="can't be unpacked"):
        bomb.open()
