"""Upstream's records: which are events, which part is the event, and what `$metadata` shows."""

from datetime import UTC, datetime

import pytest

from agents_stream import load_flow
from agents_stream.flow.input import at_path
from agents_stream.testing import FlowTester
from tests.support.conversations import lines

ECHO = "nodes: {a: {type: script, code: return $vars.start.output}}"


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ({"a": {"b": {"c": 1}}}, 1),
        ({"a.b.c": 1, "a": {"b": {"c": 2}}}, 1),
        ({"a.b": {"c": 1}, "a": {"b.c": 2}}, 1),
        ({"a.b": {}, "a": {"b.c": 2}}, 2),
        ({"a": {"b": None}}, None),
        ({"a": "b"}, None),
        ([], None),
    ],
)
def test_a_field_whose_name_has_the_dots_comes_first(value, found):
    assert at_path(value, "a.b.c") == found


async def test_only_upstreams_records_are_filtered_and_unwrapped(desk):
    settings = """topic: upstream, when: "$event.type == 'message'", path: data, id: ticket.id"""
    tester = await desk(ECHO, None, settings)
    message = {"ticket": {"id": 7}}
    await tester.upstream({"type": "message", "data": message}, {"type": "other"}, [1], 5)
    sent = await tester.run({"ticket": {"id": 8}})
    assert (tester.results[0].event_id, tester.results[0].output, sent.event_id) == (7, message, 8)
    assert lines(await tester.client.ledger()) == {"received": 2, "skipped": 3}


@pytest.mark.parametrize(
    ("record", "code", "said"),
    [
        ({"a": {"b": 1}, "body": {}, "data": None}, "invalid_input", "a value are: a, body."),
        ({"a": {"b": 1}, "data": "text"}, "invalid_input", "must be a JSON object"),
        ({}, "expression_error", "`input.when`"),
        (None, "undecodable", "`input.tombstones: skip`"),
        (b"", "undecodable", "empty"),
    ],
)
async def test_a_record_that_holds_no_event_fails_with_its_cause(desk, record, code, said):
    tester = await desk(ECHO, None, "topic: upstream, when: $event.a.b, path: data")
    await tester.upstream(record)
    (result,) = tester.results
    assert (result.error.code, said in result.error.message) == (code, True)


async def test_a_header_can_skip_a_record_that_cannot_be_decoded(desk):
    tester = await desk(ECHO, None, """topic: upstream, when: "$metadata.headers.kind == 'a'" """)
    await tester.upstream(b"\xff", None, headers={"kind": "b"})
    await tester.upstream(b"\xff", headers={"kind": "a"})
    assert [result.error.code for result in tester.results] == ["undecodable"]
    assert lines(await tester.client.ledger()) == {"received": 1, "skipped": 2}


async def test_a_debezium_topic_needs_no_script(tmp_path):
    flow = {
        "name": "cdc",
        "input": {
            "topic": "shop.orders",
            "path": ["payload.after", "payload.before"],
            "id": "id",
            "tombstones": "skip",
        },
        "conversation": {"key": "$metadata.key"},
        "nodes": {
            "tell": {
                "type": "connector",
                "topic": "told",
                "args": {
                    "op": "{{ $metadata.envelope.payload.op }}",
                    "row": "{{ $vars.start.output }}",
                },
            }
        },
    }
    old, new = {"id": 1, "state": "new"}, {"id": 1, "state": "paid"}
    changes = [("c", None, old), ("u", old, new), ("d", new, None)]
    records = [{"schema": {}, "payload": {"op": o, "before": b, "after": a}} for o, b, a in changes]
    async with FlowTester(load_flow(flow, folder=tmp_path), seed=2) as tester:
        await tester.upstream(*records, None, key='{"id":1}')
        assert [(each["op"], each["row"]) for each in tester.published["told"]] == [
            ("c", old),
            ("u", new),
            ("d", new),
        ]
        assert {(r.event_id, r.conversation_key) for r in tester.results} == {(1, '{"id":1}')}
        assert lines(await tester.client.ledger()) == {"received": 3, "skipped": 1}


async def test_metadata_shows_a_script_only_what_it_names_of_the_record(desk):
    body = """
        nodes:
          named: {type: script, code: "return [$metadata.key, $metadata.headers, $metadata.timestamp]", next: all}
          all: {type: script, code: "return [$vars.named.output, Object.keys($metadata).length]"}
        """
    tester = await desk(body, None, """topic: upstream, when: "$metadata.headers.kind == 'a'" """)
    moment = datetime(2025, 1, 31, 9, tzinfo=UTC)
    await tester.upstream({}, key="K", headers={"kind": "a"}, timestamps=[moment])
    await tester.upstream({}, headers={"kind": "b"})
    (result,) = tester.results
    assert result.output == [["K", {"kind": "a"}, "2025-01-31T09:00:00.000Z"], 6]
    assert (await tester.run({}, headers={"x": "y"})).output[0][:2] == [None, {"x": "y"}]


async def test_a_run_carries_nothing_of_the_record_that_its_nodes_do_not_name(desk):
    body = "nodes: {a: {type: delay, for: 1h}}"
    tester = await desk(body, None, "topic: upstream, path: data, when: $metadata.headers.auth")
    await tester.upstream({"data": {}, "beside": "planted"}, headers={"auth": "planted"})
    stored = [value for node in tester.runtime.nodes.values() for _, value in node.store.items()]
    assert stored
    assert not any(b"planted" in value for value in stored)


async def test_guardrails_check_upstreams_fields_on_their_way_to_a_tool(desk):
    body = """
        nodes:
          call:
            type: http
            url: "http://x/{{ $metadata.headers.user }}"
            guardrails: [{check: pii, entities: [email], stage: pre, action: block}]
        """
    tester = await desk(body, None, tools={"call": "ok"})
    assert (await tester.run({}, headers={"user": "u1"})).status == "succeeded"
    assert (await tester.run({}, headers={"user": "ann@example.org"})).status == "blocked"
    assert "example.org" not in str(tester.traces)


async def test_a_retried_record_is_unwrapped_again_with_its_headers(desk):
    body = "nodes: {a: {type: script, code: return $metadata.headers.h}}"
    tester = await desk(body, None, "topic: upstream, path: data, id: id, fields: {n: integer}")
    await tester.upstream({"data": {"id": 1}}, headers={"h": "kept"})
    (letter,) = [each async for each in tester.client.dead_letters()]
    (handle,) = await tester.client.retry(letter)
    retried = await handle.result()
    assert (retried.event_id, retried.error.message) == (1, letter.error.message)
    (again,) = [each async for each in tester.client.dead_letters()]
    assert again.upstream == {"headers": {"h": "kept"}}


async def test_a_value_that_is_undefined_is_not_published(desk):
    tester = await desk(
        'nodes: {a: {type: publish, topic: told, value: "{{ $vars.start.output.x }}"}}'
    )
    assert "is undefined" in (await tester.run({"t": 1})).error.message
    await tester.run({"t": 1, "x": None})
    assert tester.published == {"told": [None]}
