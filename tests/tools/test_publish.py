"""The `publish` node. What it writes is read by Apache Avro, protoc and Confluent's client."""

import asyncio
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from agents_stream import Client, FlowError, load_flow
from agents_stream.testing import FlowTester
from tests.support.gates import until
from tests.support.protos import JSON, MONEY, TEXT, TICKET, register_ticket
from tests.support.registry import from_avro, protoc, unframed
from tests.support.servers import answer, call, calls

VALUE = "{{ $vars.start.output.v }}"
LINE = {"type": "record", "name": "Line", "fields": [{"name": "sku", "type": "string"}]}


def record(**fields):
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return {"type": "record", "name": "Reply", "namespace": "desk", "fields": listed}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


PRICE = logical("bytes", "decimal", precision=5, scale=2)
ENUM = {"type": "enum", "name": "Team", "symbols": ["cards", "fees"]}


def flow_of(events=None, **keys):
    node = {"type": "publish", "topic": "out", "value": VALUE, **keys}
    given = {key: value for key, value in node.items() if value is not None}
    return {"name": "desk", "input": events or {}, "nodes": {"tell": given}}


@pytest.fixture
def publisher(bench, registry):
    def publisher(format, **keys):
        flow = flow_of(
            {"schema_registry": {"url": registry.url}}, format=format, subject="s", **keys
        )
        return bench(f"input: {json.dumps(flow['input'])}\nnodes: {json.dumps(flow['nodes'])}")

    return publisher


async def written(flow, value):
    result = await flow.run({"v": value})
    assert result.status == "succeeded", result.error
    return flow.published["out"][-1]


async def refusal(flow, value):
    result = await flow.run({"v": value})
    assert (result.status, flow.published) == ("failed", {})
    return result.error.message


async def test_a_record_has_its_key_headers_and_value():
    keys = {"key": "T-{{ $vars.start.output.n }}", "headers": {"n": "{{ $vars.start.output.n }}"}}
    async with FlowTester(flow_of(**keys)) as flow:
        result = await flow.run({"n": 7, "v": {"text": "hi"}})
        (sent,) = flow.runtime.topics.records("out")
    assert (result.output, flow.published) == ({"published": "out"}, {"out": [{"text": "hi"}]})
    assert (sent.key, dict(sent.headers)["n"]) == (b"T-7", b"7")
    assert dict(sent.headers)["idempotency-key"].decode() == flow.tool_calls[0].idempotency_key


async def test_a_tester_needs_no_registry(registry):
    keys = {"format": "avro", "subject": "s", "schema_registry": {"url": registry.url}}
    async with FlowTester(flow_of(**keys)) as flow:
        assert await written(flow, {"text": "hi"}) == {"text": "hi"}
    assert registry.seen == []


@pytest.mark.parametrize("place", ["key", "headers", "value"])
async def test_guardrails_see_all_of_the_record(place):
    keys = {"value": "plain"} | {place: {"h": VALUE} if place == "headers" else VALUE}
    rule = {"check": "rule", "contains": "secret", "stage": "pre", "action": "block"}
    async with FlowTester(flow_of(guardrails=[rule], **keys)) as flow:
        assert (await flow.run({"v": "a secret"})).status == "blocked"
        assert flow.published == {}
        assert (await flow.run({"v": "fine"})).status == "succeeded"


@pytest.mark.parametrize("unmask", [True, False])
async def test_placeholders_are_restored_only_with_unmask(bench, model, unmask):
    model.script = lambda request: answer(request.prompt)
    flow = await bench(f"""
        nodes:
          write:
            type: agent
            prompt: "{VALUE}"
            guardrails: [{{check: pii, entities: [email], scope: llm, stage: pre, action: mask}}]
            next: tell
          tell: {{type: publish, topic: out, value: "{{{{ $vars.write.output.content }}}}", unmask: {unmask}}}
        """)
    assert ("ann@example.com" in await written(flow, "Write to ann@example.com")) == unmask


async def test_an_agent_is_told_of_a_misfit_and_corrects_it(bench, model, registry):
    registry.register("s", schema := record(team=ENUM))
    tool = {"type": "publish", "topic": "out", "parameters": {"team": "string"}, "subject": "s"}
    tool |= {"format": "avro", "schema_registry": {"url": registry.url}}
    tries = [calls(call("tell", {"team": team})) for team in ("card", "cards")]
    model.reply_with(*tries, answer("done"))
    flow = await bench(
        f"nodes: {{a: {{type: agent, prompt: hi, tools: {json.dumps({'tell': tool})}}}}}"
    )
    await flow.run()
    assert "Did you mean 'cards'?" in model.calls[1].tool_results[0]
    assert [from_avro(schema, data[5:]) for data in flow.published["out"]] == [{"team": "cards"}]


@pytest.mark.parametrize(
    ("kind", "given", "stored"),
    [
        ("long", 2**63 - 1, 2**63 - 1),
        ("int", 5.0, 5),
        ("bytes", "/w==", b"\xff"),
        ({"type": "fixed", "name": "Two", "size": 2}, "AAE=", b"\0\1"),
        (["null", "string"], None, None),
        (["int", "string"], "5", "5"),
        (["float", "double"], 0.1, 0.1),
        (["null", ENUM, "string"], "other", "other"),
        (["null", {"type": "array", "items": LINE}], [{"sku": "a"}], [{"sku": "a"}]),
        ([LINE, {"type": "map", "values": "string"}], {"sku": "a", "b": ""}, {"sku": "a", "b": ""}),
        (["null", "Reply"], {"f": None}, {"f": None}),
        (PRICE, "-1.28", Decimal("-1.28")),
        (["null", PRICE], 19.9, Decimal("19.90")),
        (logical("fixed", "decimal", name="D", size=4, precision=5, scale=1), -3, Decimal(-3)),
        (logical("int", "date"), "1969-12-31", date(1969, 12, 31)),
        (logical("int", "time-millis"), "00:00:01.5", time(0, 0, 1, 500_000)),
        (
            ["null", logical("long", "timestamp-millis")],
            "1969-12-31T23:00:00.25+02:00",
            datetime(1969, 12, 31, 21, 0, 0, 250_000, UTC),
        ),
        (logical("long", "timestamp-micros"), 1, datetime(1970, 1, 1, 0, 0, 0, 1, UTC)),
    ],
)
async def test_avro_is_what_apache_avro_reads(publisher, registry, kind, given, stored):
    entry = registry.register("s", schema := record(f=kind))
    found, _, data = unframed(await written(await publisher("avro"), {"f": given}))
    assert (found, from_avro(schema, data)) == (entry["id"], {"f": stored})


async def test_avro_references_and_defaults(publisher, registry):
    fields = [{"name": "sku", "type": "string"}, {"name": "raw", "type": "bytes", "default": "ÿ"}]
    line = LINE | {"namespace": "shop", "fields": fields}
    registry.register("line", line)
    registry.register("s", record(line=["null", "shop.Line"]), references={"shop.Line": "line"})
    data = await written(await publisher("avro"), {"line": {"sku": "a"}})
    assert from_avro(record(line=["null", line]), data[5:]) == {
        "line": {"sku": "a", "raw": b"\xff"}
    }


@pytest.mark.parametrize(
    ("kind", "given", "said"),
    [
        ("int", "5", "`value.f` is text, and must be a whole number."),
        ("int", True, "`value.f` is a boolean"),
        ("int", 1.5, "`value.f` has a fraction"),
        ("int", 2**31, "`value.f` is out of range"),
        ("float", 2**24 + 1, "too large for a 32-bit float"),
        ("float", 1e300, "too large for a 32-bit float"),
        ("string", None, "`value.f` is null, and must be text"),
        (["null", "string"], 5, "`value.f` is a number, and must be null or text"),
        ("bytes", "no!", "is not Base64"),
        ({"type": "fixed", "name": "Two", "size": 2}, "AA==", "has 1 bytes, and must have 2"),
        (ENUM, "card", "Did you mean 'cards'? Make"),
        (["null", LINE], {"sku": "a", "skew": 1}, "`value.f.skew` is not a field of desk.Line"),
        ({"type": "array", "items": LINE}, [{"sku": "a"}, {}], "`value.f[1].sku` is missing"),
        (PRICE, 1.005, "more than 2 decimal places"),
        (PRICE, "1000", "more than 3 digits before its point"),
        (PRICE, "NaN", "is not a decimal"),
        (logical("string", "uuid"), "x", "is not a UUID"),
        (logical("int", "date"), "2026-05-28T10:00:00Z", "is not a date"),
        (logical("long", "timestamp-millis"), "2026-05-28T10:00:00", "is not a time with its zone"),
        (logical("long", "timestamp-millis"), "2026-05-28T10:00:00.0001Z", "more than 3 decimal"),
        (logical("long", "local-timestamp-millis"), "2026-05-28T10:00:00Z", "with no zone"),
    ],
)
async def test_avro_drops_and_coerces_nothing(publisher, registry, kind, given, said):
    registry.register("s", record(f=kind))
    message = await refusal(await publisher("avro"), {"f": given})
    assert said in message
    assert message.endswith(
        "Make the value fit schema 1 of subject 's', or register one that fits."
    )


@pytest.mark.parametrize(
    ("message", "indexes", "value", "text"),
    [
        (None, [0], JSON, TEXT),
        ("Closed", [1], {"reason": "x"}, 'reason: "x"'),
        ("desk.Ticket.Line", [0, 0], {}, ""),
    ],
)
async def test_protobuf_is_what_protoc_writes(publisher, registry, message, indexes, value, text):
    entry = register_ticket(registry, "s")
    data = await written(await publisher("protobuf", message=message), value)
    name = f"desk.{(message or 'Ticket').removeprefix('desk.')}"
    expected = protoc("encode", name, text, TICKET, money=MONEY)
    assert unframed(data, "PROTOBUF") == (entry["id"], indexes, expected)


async def test_protobuf_drops_and_coerces_nothing(publisher, registry):
    register_ticket(registry, "s")
    flow = await publisher("protobuf")
    for value, said in [
        ([], "`value` is a list, and must be an object"),
        ({"customerName": "a"}, "is not a field of desk.Ticket. Did you mean 'customer_name'?"),
        ({"big": "5"}, "`value.big` is text"),
        ({"big": None}, "`value.big` is null"),
        ({"count": -1}, "`value.count` is out of range"),
        ({"priority": "high"}, "Did you mean 'HIGH'?"),
        ({"email": "a", "phone": "b"}, "`value.phone` and `email` are in one `oneof`"),
        ({"lines": [{"sku": 1}]}, "`value.lines[0].sku` is a number, and must be text"),
        ({"lines": [None]}, "`value.lines[0]` is null"),
        ({"notes": {"07": "a"}}, "has a key that is not a whole number"),
        ({"at": "2026-05-28T10:00:00"}, "`value.at` is not a time with its zone"),
        ({"extra": {"id": 2**53 + 1}}, "`value.extra.id` is too large for a 64-bit float"),
        ({"payload": {"@type": "x/a.B"}}, "names a message that the schema lacks"),
    ]:
        assert said in await refusal(flow, value)


async def test_confluents_decimal_and_a_required_field(publisher, registry):
    head = 'syntax = "proto2"; import "confluent/type/decimal.proto";'
    registry.register(
        "s", f"{head} message M {{ required confluent.type.Decimal d = 1; }}", "PROTOBUF"
    )
    flow = await publisher("protobuf")
    assert "`value.d` is missing, and is required" in await refusal(flow, {})
    assert (await written(flow, {"d": "12.34"}))[6:] == bytes.fromhex("0a08 0a0204d2 1004 1802")


async def test_json_schema(publisher, registry):
    registry.register("line", {"properties": {"n": {"type": "integer"}}}, "JSON")
    schema = {"properties": {"lines": {"items": {"$ref": "line.json"}}}}
    registry.register("s", schema, "JSON", {"line.json": "line"})
    flow = await publisher("json_schema")
    assert "`value.lines[0].n` is invalid" in await refusal(flow, {"lines": [{"n": "1"}]})
    assert await written(flow, {"lines": []}) == b'\0\0\0\0\2{"lines":[]}'


async def test_a_misfit_finds_a_newer_version_unless_one_is_named(publisher, registry, monkeypatch):
    monkeypatch.setattr("agents_stream.tools.publish.REFRESH_SECONDS", 0)
    registry.register("s", record(a="int"))
    latest, pinned = await publisher("avro"), await publisher("avro", subject_version=1)
    for _ in range(3):
        assert await written(latest, {"a": 1}) == b"\0\0\0\0\1\2"
    assert len(registry.seen) == 1
    registry.register("s", record(b="int"))
    assert await written(latest, {"b": 1}) == b"\0\0\0\0\2\2"
    assert "`value.b` is not a field" in await refusal(pinned, {"b": 1})


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("down", "answered 503"),
        ("login", "answered 401"),
        ("missing", "has no schema with subject 's'. Register it"),
        ("format", "it is json_schema, not avro"),
    ],
)
async def test_what_is_no_records_fault_pauses(publisher, registry, fault, said):
    registry.down, registry.login = 503 * (fault == "down"), "u:p" * (fault == "login")
    if fault == "format":
        registry.register("s", {}, "JSON")
    flow = await publisher("avro", timeout="1s")
    running = asyncio.ensure_future(flow.run({"v": {"a": 1}}))
    assert said in await until(lambda: flow.engine.executors["tell"].outage)
    await until(lambda: len(registry.seen) > 2)
    assert not running.done()
    registry.register("s", record(a="int"))
    registry.down = registry.login = None
    assert (await running).status == "succeeded"
    assert (len(flow.published["out"]), flow.engine.executors["tell"].outage) == (1, None)


async def test_the_nodes_own_registry_comes_first(registry, api):
    registry.register("s", record(a="int"))
    registry.login = "u:hunter2"

    def flow(password):
        own = {"url": registry.url, "username": "u", "password": password}
        events = {"schema_registry": {"url": api.url}}
        return load_flow(flow_of(events, format="avro", subject="s", schema_registry=own))

    async with Client.local(flow("hunter2")) as client:
        assert (await client.run({"v": {"a": 1}})).status == "succeeded"
    assert api.seen == []
    assert flow("hunter2").version == flow("rotated").version


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"format": "avro"}, "`subject: out-value`"),
        ({"format": "avro", "subject": "s"}, "no registry is named"),
        ({"subject": "s"}, "plain JSON has no `subject`"),
        ({"format": "avro", "subject": "s", "message": "M"}, "only for `format: protobuf`"),
        ({"value": None}, "nothing to publish"),
        ({"headers": {"a": {"b": 1}}}, "expected text"),
        ({"topic": "desk.results"}, "one of the flow's own topics"),
        ({"topic": "desk.state.tell"}, "one of the flow's own topics"),
        ({"key": "{{ $vars.nope.output }}"}, "nope"),
    ],
)
def test_check_refuses(keys, said):
    with pytest.raises(FlowError) as raised:
        load_flow(flow_of(**keys))
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("events", "keys", "said"),
    [
        ({"topic": "out"}, {}, "Skip them with `input.when`"),
        ({}, {"topic": "desk.input"}, "starts another run"),
        ({}, {"type": "connector", "topic": "desk.results"}, "one of the flow's own topics"),
        ({"topic": "out", "when": "false"}, {}, None),
        ({}, {"topic": "desk.replies"}, None),
    ],
)
def test_check_warns(events, keys, said):
    warnings = load_flow(flow_of(events, **keys)).warnings
    assert [said in warning.message for warning in warnings] == [True] * bool(said)


def test_the_debugger_checks_the_value_and_stops_at_a_missing_subject(offline, write, registry):
    keys = {"format": "avro", "subject": "s", "schema_registry": {"url": registry.url}}
    command = ("debug", write("flow.yaml", json.dumps(flow_of(**keys))), "--input")
    events = write("events.jsonl", [{"v": {"a": 1}}])
    assert "Register it" in offline(*command, events, stdin="continue\n", expect=2).stderr
    registry.register("s", record(a="int"))
    (ended,) = offline.json(*command, events, stdin="continue\n")
    assert ended["output"] == {"published": "out"}
