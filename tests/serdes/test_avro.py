"""Avro as other people's producers and registries have it."""

import io
import json
from contextlib import aclosing

import fastavro
import pytest

from agents_stream.core.http import Http
from agents_stream.flow.input import Input
from agents_stream.runtime.decoding import EventDecoder
from agents_stream.serdes.avro import AvroSchema
from tests.support.servers import Status

NEVER = 2**63 - 1


def record(*fields):
    return {"type": "record", "name": "Ticket", "fields": list(fields)}


def written(schema, value):
    fastavro.schemaless_writer(data := io.BytesIO(), schema, value)
    return data.getvalue()


@pytest.mark.parametrize(
    ("kind", "logical", "stored", "read"),
    [
        ("long", "timestamp-millis", 1_780_000_000_000, "2026-05-28T20:26:40Z"),
        ("long", "timestamp-millis", NEVER, NEVER),
        ("long", "timestamp-micros", -NEVER - 1, -NEVER - 1),
        ("long", "local-timestamp-millis", -62_135_769_600_000, -62_135_769_600_000),
        ("long", "local-timestamp-micros", NEVER, NEVER),
        ("long", "timestamp-nanos", 5, 5),
        ("int", "date", 2_932_896, "9999-12-31"),
        ("int", "date", 2**31 - 1, 2**31 - 1),
        ("int", "date", -719_528, -719_528),
        ("int", "time-millis", 1000, "00:00:01"),
        ("int", "time-millis", -1, -1),
        ("long", "time-micros", 86_400_000_000, 86_400_000_000),
        ("string", "uuid", "", ""),
        ("bytes", "decimal", (123456).to_bytes(3, "big"), "1234.56"),
    ],
)
def test_a_value_beyond_its_logical_type_stays_as_stored(kind, logical, stored, read):
    def schema(item):
        return record({"name": "v", "type": {"type": "array", "items": ["null", item]}})

    typed = schema({"type": kind, "logicalType": logical, "precision": 4, "scale": 2})
    data = written(schema(kind), {"v": [stored, None]})
    assert AvroSchema(typed, []).read(data) == {"v": [read, None]}


@pytest.mark.parametrize(
    ("kind", "default"), [("string", None), (["null", "string"], 0), ("string", {"a": 1})]
)
def test_a_default_that_does_not_fit_its_field_stops_no_record(kind, default):
    data = written(record({"name": "v", "type": kind}), {"v": "a"})
    schema = AvroSchema(record({"name": "v", "type": kind, "default": default}), [])
    assert schema.read(data) == {"v": "a"}


def test_a_records_default_has_the_defaults_of_its_fields():
    day = {"type": "int", "logicalType": "date"}
    fields = [
        {"name": "country", "type": "string", "default": "GB"},
        {"name": "since", "type": day, "default": 1},
        {"name": "before", "type": ["null", "Address"], "default": None},
    ]
    address = {"type": "record", "name": "Address", "fields": fields}
    many = {"type": "array", "items": "Address"}
    others = {"name": "others", "type": many, "default": [{"country": "FR", "since": 2}]}
    shop = {"namespace": "shop"}
    inline = record({"name": "home", "type": address, "default": {}}, others)
    named = record({"name": "home", "type": "shop.Address", "default": {}}, others)
    for schema in (AvroSchema(inline | shop, []), AvroSchema(named | shop, [address | shop])):
        assert schema.fill({}, ["home", "others"]) == {
            "home": {"country": "GB", "since": "1970-01-02", "before": None},
            "others": [{"country": "FR", "since": "1970-01-03", "before": None}],
        }


OLD = record({"name": "body", "type": "string"})
NEW = record(
    {"name": "text", "type": "string", "aliases": ["body"]},
    {"name": "due", "type": {"type": "int", "logicalType": "date"}, "default": 1},
    {"name": "team", "type": "string", "default": "the registry's"},
)
FIELDS = {"text": "string", "due": "string", "team": {"type": "string", "default": "the flow's"}}
LATEST = {"/subjects/desk-value/versions/latest": {"schema": json.dumps(NEW)}}
FILLED = {"body": "hi", "text": "hi", "due": "1970-01-02"}


@pytest.mark.parametrize(
    ("settings", "paths", "event"),
    [
        ({"fields": FIELDS, "topic": "desk"}, LATEST, FILLED),
        (
            {"fields": FIELDS},
            LATEST | {"/schemas/ids/1/versions": [{"subject": "desk-value"}]},
            FILLED,
        ),
        ({"fields": FIELDS, "topic": "desk"}, {}, {"body": "hi"}),
        ({"topic": "desk"}, LATEST, {"body": "hi"}),
    ],
)
async def test_required_fields_that_an_older_schema_lacks_come_from_the_latest(
    api, settings, paths, event
):
    paths = paths | {"/schemas/ids/1": {"schema": json.dumps(OLD)}}
    api.script = lambda request: (
        Status(200, paths[request.path]) if request.path in paths else Status(404)
    )
    async with aclosing(Http()) as http:
        decoder = EventDecoder(Input(schema_registry={"url": api.url}, **settings), http)
        assert await decoder.value(b"\0\0\0\0\1" + written(OLD, {"body": "hi"}), []) == event
