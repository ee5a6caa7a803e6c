"""Events and keys that others have encoded: Protobuf, and schema IDs in headers."""

import asyncio
import json
import uuid
from contextlib import aclosing

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from agents_stream.core.errors import RunError
from agents_stream.core.http import Http
from agents_stream.flow.input import Input
from agents_stream.runtime.decoding import EventDecoder, schema_headers
from tests.support.gates import until
from tests.support.protos import JSON, MONEY, TEXT, TICKET, register_ticket
from tests.support.registry import protoc, schema_id, to_avro

ROW = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}


@pytest.fixture
async def http():
    async with aclosing(Http()) as http:
        yield http


@pytest.fixture
def decoder(registry, http):
    return EventDecoder(Input(schema_registry={"url": registry.url}), http)


def encoded(message, text):
    return protoc("encode", f"desk.{message}", text, TICKET, money=MONEY)


def long(number):
    return number.to_bytes(8, "big")


async def failure(work):
    with pytest.raises(RunError) as raised:
        await work
    return f"{raised.value.code}: {raised.value.message}"


async def test_every_kind_of_protobuf_field(registry, decoder):
    head = schema_id(register_ticket(registry), [0]).id_to_bytes()
    event = await decoder.value(head + encoded("Ticket", TEXT), [])
    assert json.dumps(event) == json.dumps(JSON)
    defaults = {"notes": {}, "customer_name": "", "big": 0, "count": 0, "priority": "LOW"}
    defaults |= {"lines": [], "raw": "", "score": 0, "urgent": False}
    assert await decoder.value(head, []) == dict.fromkeys(JSON) | defaults


async def test_values_that_json_or_the_schema_has_no_form_for(registry, decoder):
    head = schema_id(register_ticket(registry), [0]).id_to_bytes()
    text = 'priority: 9 score: nan at { seconds: 999999999999 } payload { type_url: "x/a.B" value: "?" }'
    event = await decoder.value(head + encoded("Ticket", text), [])
    assert (event["priority"], event["score"]) == (9, None)
    assert event["at"] == {"seconds": 999999999999, "nanos": 0}
    assert event["payload"] == {"@type": "x/a.B", "@bytes": "Pw=="}


@pytest.mark.parametrize(
    ("indexes", "message", "field"), [([1], "Closed", "reason"), ([0, 0], "Ticket.Line", "sku")]
)
async def test_indexes_choose_the_message(registry, decoder, indexes, message, field):
    named, data = schema_id(register_ticket(registry), indexes), encoded(message, f'{field}: "x"')
    for head in (named.id_to_bytes(), named.guid_to_bytes()):
        assert await decoder.value(head + data, []) == {field: "x"}
        assert await decoder.value(data, [("__value_schema_id", head)]) == {field: "x"}
        assert await decoder.value(b"", [("__value_schema_id", head)]) == {field: ""}


async def test_a_schema_as_confluents_registry_prints_it(registry, decoder):
    text = """
    syntax = "proto3";
    import "confluent/meta.proto";
    import "confluent/type/decimal.proto";
    message Order {
      repeated TagsEntry tags = 1;
      confluent.type.Decimal sum = 2 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
      message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
      message Part { int32 n = 1; }
    }"""
    entry = registry.register("orders", text, "PROTOBUF")
    data = bytes.fromhex("0a060a0161120162 12060a0204d21802")
    order = await decoder.value(schema_id(entry, [0]).id_to_bytes() + data, [])
    assert order == {"tags": {"a": "b"}, "sum": "12.34"}
    assert await decoder.value(schema_id(entry, [0, 1]).id_to_bytes() + b"\x08\x05", []) == {"n": 5}


async def test_proto2_defaults_and_required_fields(registry, decoder):
    fields = "required int32 a = 1; optional int32 b = 2 [default = 7]; optional int32 c = 3;"
    entry = registry.register("old", f'syntax = "proto2"; message M {{ {fields} }}', "PROTOBUF")
    head = schema_id(entry, [0]).id_to_bytes()
    assert await decoder.value(head + b"\x08\x01", []) == {"a": 1, "b": 7, "c": None}
    assert "lacks the required field a" in await failure(decoder.value(head, []))


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        (b"", "no valid message indexes"),
        (b"\x01", "no valid message indexes"),
        (b"\xfe\xff\xff\xff\x0f", "no valid message indexes"),
        (b"\x02\x0a", "no message at the indexes [5]"),
        (b"\x00\x12\x09ab", "DecodeError"),
    ],
)
async def test_a_broken_protobuf_record_fails_alone(registry, decoder, rest, said):
    head = schema_id(register_ticket(registry)).id_to_bytes()
    message = await failure(decoder.value(head + rest, []))
    assert message.startswith("undecodable: The event can't be read with schema 2")
    assert said in message
    assert (await decoder.value(head + b"\0", []))["big"] == 0


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        ("message M { Nope a = 1; }", "a.proto", '"Nope" is not defined'),
        ('import "lost.proto"; message M {}', "a.proto", "lost.proto: File not found"),
        ("message M {}", "../a.proto", "not a plain relative path"),
    ],
)
async def test_an_invalid_schema_fails_its_records_and_is_fetched_once(
    registry, decoder, text, name, said
):
    registry.register("money", MONEY, "PROTOBUF")
    entry = registry.register("bad", f'syntax = "proto3"; {text}', "PROTOBUF", {name: "money"})
    for _ in range(2):
        assert said in await failure(decoder.value(schema_id(entry, [0]).id_to_bytes(), []))
    assert [request.path for request in registry.seen].count("/schemas/ids/2") == 1


async def test_confluents_serializer_with_the_guid_in_headers(registry, decoder):
    headers, parts = [("other", b"x")], {}
    for field in (MessageField.KEY, MessageField.VALUE):
        registry.register(f"rows-{field.value}", ROW)
        settings = {"auto.register.schemas": False, "use.latest.version": True}
        settings |= {"schema.id.serializer": header_schema_id_serializer}
        settings |= {"subject.name.strategy.type": "TOPIC"}
        with SchemaRegistryClient({"url": registry.url}) as client:
            serialize = AvroSerializer(client, conf=settings)
            parts[field] = serialize({"id": 0}, SerializationContext("rows", field, headers))
    assert parts[MessageField.VALUE] == b"\0"
    assert len(kept := schema_headers(headers)) == 2
    assert await decoder.value(parts[MessageField.VALUE], kept) == {"id": 0}
    assert await decoder.key(parts[MessageField.KEY], kept) == '{"id":0}'
    assert "tombstone" in await failure(decoder.value(None, kept))
    assert "left over" in await failure(decoder.value(b'{"id": 1}', kept))


@pytest.mark.parametrize(
    ("header", "said"),
    [
        (b"", "undecodable: The header __value_schema_id has no whole schema ID"),
        (b"\x01abc", "undecodable: The header __value_schema_id has no whole schema ID"),
        (b"\x01" + uuid.UUID(int=1).bytes, "unknown_schema: "),
        (b"\x00\xff\xff\xff\xff", "unknown_schema: "),
    ],
)
async def test_a_bad_header_fails_its_record(decoder, header, said):
    async with asyncio.timeout(5):
        assert said in await failure(decoder.value(b"\2", [("__value_schema_id", header)]))


async def test_apicurios_headers(registry, decoder):
    row, ticket = registry.register("row", ROW)["id"], register_ticket(registry)["id"]
    headers = [("apicurio.key.contentId", long(row)), ("apicurio.value.contentId", long(ticket))]
    data = encoded("Closed", 'reason: "x"')
    assert await decoder.key(to_avro(ROW, {"id": 4}), headers) == '{"id":4}'
    assert "which of its messages" in await failure(decoder.value(data, headers))
    for name in [("apicurio.protobuf.type", b"Closed"), ("apicurio.value.msgType", b"a.B$Closed")]:
        assert await decoder.value(data, schema_headers([*headers, name])) == {"reason": "x"}
    as_json = [("apicurio.value.contentId", long(row)), ("apicurio.value.encoding", b"JSON")]
    assert await decoder.value(b'{"id": 4}', as_json) == {"id": 4}


async def test_a_global_id_is_never_looked_up_as_a_content_id(registry, decoder, http):
    headers = [("apicurio.value.globalId", long(registry.register("row", ROW)["id"]))]
    assert "apicurio_id: globalId" in await failure(decoder.value(b"\x08", headers))
    assert await decoder.value(b'{"id": 4}', headers) == {"id": 4}
    assert registry.seen == []
    legacy = Input(schema_registry={"url": registry.url, "apicurio_id": "globalId"})
    assert await EventDecoder(legacy, http).value(b"\x08", headers) == {"id": 4}
    without = EventDecoder(Input(), http)
    assert "Set `input.schema_registry`" in await failure(without.value(b"\x08", headers))


async def test_keys_become_text(registry, decoder):
    def framed(schema, value):
        return schema_id(registry.register("k", schema)).id_to_bytes() + to_avro(schema, value)

    assert await decoder.key(framed(ROW, {"id": 1001}), []) == '{"id":1001}'
    assert await decoder.key(framed({"type": "string"}, "T-1"), []) == "T-1"
    assert await decoder.key(framed({"type": "long"}, 7), []) == "7"
    assert await decoder.key(framed(["null", "string"], None), []) is None
    closed = schema_id(register_ticket(registry), [1]).id_to_bytes() + b"\x0a\x01x"
    assert await decoder.key(closed, []) == '{"reason":"x"}'
    assert [await decoder.key(key, []) for key in (None, b"T-1", b"\xff")] == [None, "T-1", "/w=="]
    assert "unknown_schema" in await failure(decoder.key(b"\0\0\0\0\x63\x02", []))


async def test_a_binary_key_that_starts_with_zero_stays_as_it_is(registry, decoder, http):
    registry.register("row", ROW)
    keys = [*map(long, range(50)), long(2**24 + 5), b"\0\0\0\5", b"\0" + b"\xf0" * 31]
    plain = EventDecoder(Input(), http)
    assert [await decoder.key(k, []) for k in keys] == [await plain.key(k, []) for k in keys]
    assert len(registry.seen) <= 3


@pytest.mark.parametrize("status", [401, 404, 503])
async def test_an_outage_pauses_values_and_keys(registry, decoder, status):
    head, registry.down = schema_id(register_ticket(registry), [1]).id_to_bytes(), status
    both = asyncio.gather(decoder.value(head, []), decoder.key(head, []))
    assert f"answered {status}" in await until(lambda: decoder.outage)
    assert not both.done()
    registry.down = None
    assert await both == [{"reason": ""}, '{"reason":""}']
    assert decoder.outage is None
