"""Upstream's own topics: keys, headers, duplicates, schemas and retention."""

import asyncio
import io
import json
import time

import fastavro
from confluent_kafka import TopicPartition

from agents_stream import load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.kafka import eventually
from tests.support.servers import Status

ECHO = "nodes: {echo: {type: script, code: return $vars.start.output}}"
TRACEPARENT = b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_an_upstream_topic_with_its_key_and_traceparent(cli, kafka, flow_file, write, name):
    kafka.create(upstream := f"{name}-tickets", partitions=5)
    flow = flow_file(f"input: {{topic: {upstream}}}\n{ECHO}", partitions=2)
    for n, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        sent = {"key": f"customer-{n}", "headers": {"traceparent": TRACEPARENT}, "partition": n}
        kafka.produce(upstream, [{"n": n, "pad": "x" * 500}], compression=codec, **sent)
    # A batch leaves upstream's events alone.
    cli("run", flow, "--input", write("one.jsonl", [{"n": 9}]))
    assert cli.status(flow)["backlog"] == 5

    cli.start("worker", flow)
    kafka.wait_for(f"{name}.results", 6)
    for message in kafka.messages(f"{name}.results"):
        result = json.loads(message.value())
        if result["output"]["n"] != 9:
            assert result["origin"]["key"] == f"customer-{result['output']['n']}"
            assert message.headers() == [("traceparent", TRACEPARENT)]
    assert cli.status(flow)["received"] == 6


def test_dedupe_holds_across_partitions_and_restarts_and_then_expires(cli, kafka, flow_file, name):
    def start_worker(window):
        flow = flow_file(f"input: {{id: id, dedupe: {window}}}\n{ECHO}", partitions=3)
        return flow, cli.start("worker", flow).ready()

    # An ID keeps the window that it was first seen under, so no restart has to beat the clock.
    _, worker = start_worker("1s")
    kafka.produce(f"{name}.input", [{"id": "brief"}])
    kafka.wait_for(f"{name}.results", 1)
    expires_at = time.monotonic() + 1
    worker.stop()
    _, worker = start_worker("1h")
    for partition in range(3):
        kafka.produce(f"{name}.input", [{"id": "a"}, {"id": partition}], partition=partition)
    kafka.wait_for(f"{name}.results", 5)
    worker.stop()
    kafka.produce(f"{name}.input", [{"id": "a"}])
    flow, _ = start_worker("1h")
    eventually(lambda: cli.status(flow)["duplicates"] == 3)
    time.sleep(max(expires_at - time.monotonic(), 0))
    kafka.produce(f"{name}.input", [{"id": "brief"}])
    ids = [str(result["event_id"]) for result in kafka.wait_for(f"{name}.results", 6)]
    assert sorted(ids) == ["0", "1", "2", "a", "brief", "brief"]
    assert cli.status(flow)["received"] == 6


def test_schemas_are_cached_outages_waited_out_and_unknown_ids_dead_lettered(
    cli, kafka, api, flow_file, name
):
    money = {"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "long"}]}
    fields = [
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "raw", "type": "bytes"},
    ]
    ticket = {
        "type": "record",
        "name": "Ticket",
        "fields": [*fields, {"name": "sum", "type": "Money"}],
    }
    entries = {
        "/schemas/ids/1": {
            "schema": json.dumps(ticket),
            "references": [{"name": "Money", "subject": "money", "version": 1}],
        },
        "/subjects/money/versions/1": {"schema": json.dumps(money)},
        "/schemas/ids/2": {"schemaType": "JSON", "schema": json.dumps({"required": ["n"]})},
    }
    whole = ticket | {"fields": [*fields, {"name": "sum", "type": money}]}
    fastavro.schemaless_writer(
        avro := io.BytesIO(), whole, {"day": 1, "raw": b"\xff", "sum": {"cents": 5}}
    )

    def framed(schema_id, data):
        return b"\x00" + schema_id.to_bytes(4, "big") + data

    api.reply_with(Status(503))
    registry = "{url: '${API}', username: u, password: p}"
    flow = flow_file(f"input: {{schema_registry: {registry}}}\n{ECHO}")
    worker = cli.start("worker", flow).ready()
    good = [framed(1, avro.getvalue())] * 10 + [framed(2, b'{"n": 1}')]
    kafka.produce(f"{name}.input", [*good, framed(2, b"{}"), framed(1, b"\x02"), framed(9, b"")])
    eventually(lambda: worker.health() == "paused")
    assert "schema registry" in eventually(lambda: cli.status(flow)["nodes"]["start"]["paused"])
    assert kafka.records(f"{name}.results") == []

    api.seen.clear()
    api.script = lambda request: entries.get(request.path, Status(404, {"error_code": 40403}))
    results = kafka.wait_for(f"{name}.results", 14)
    outputs = [result["output"] for result in results if result["output"]]
    assert outputs.count({"day": "1970-01-02", "raw": "/w==", "sum": {"cents": 5}}) == 10
    assert {"n": 1} in outputs
    codes = sorted(letter["error"]["code"] for letter in kafka.wait_for(f"{name}.dead", 3))
    assert codes == ["undecodable", "undecodable", "unknown_schema"]
    assert [request.path for request in api.seen].count("/schemas/ids/1") == 1
    assert api.seen[0].headers["authorization"] == "Basic dTpw"


def test_input_that_expired_unread_is_reported(cli, kafka, flow_file, name):
    flow = flow_file(ECHO)
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{}])
    kafka.wait_for(f"{name}.results", 1)
    worker.stop()
    kafka.produce(f"{name}.input", [{}] * 10)
    for deletion in kafka.admin.delete_records([TopicPartition(f"{name}.input", 0, 8)]).values():
        deletion.result()
    worker = cli.start("worker", flow)
    kafka.wait_for(f"{name}.results", 4)
    assert worker.events("input expired before it was read")[0]["records"] == 7
    assert cli.status(flow)["expired"] == 7


async def test_node_topics_are_trimmed_below_what_is_finished(kafka, flow_file, name, monkeypatch):
    monkeypatch.setattr("agents_stream.runtime.kafka.worker.consumer.TRIM_SECONDS", 1)
    monkeypatch.setattr("agents_stream.runtime.kafka.worker.processor.SKIPPED_OFFSETS", 1)
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        serve(cluster, load_flow(flow_file(ECHO))),
    ):
        await asyncio.to_thread(kafka.produce, f"{name}.input", [{}] * 20)
        await asyncio.to_thread(kafka.wait_for, f"{name}.results", 20)
        await asyncio.to_thread(eventually, lambda: not kafka.messages(f"{name}.node.echo"))
    assert len(kafka.messages(f"{name}.input")) == 20
