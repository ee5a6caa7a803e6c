"""From a Protobuf topic to an Avro one, on Kafka."""

from tests.support.kafka import eventually
from tests.support.registry import from_avro, schema_id, unframed

REPLY = {"type": "record", "name": "Reply", "fields": [{"name": "text", "type": "string"}]}
FLOW = """
input: {topic: NAME-in, schema_registry: {url: "URL"}}
nodes:
  tell:
    type: publish
    topic: NAME-out
    key: "T-{{ $vars.start.output.id }}"
    headers: {ticket: "{{ $vars.start.output.id }}"}
    value: {text: "re {{ $vars.start.output.id }}"}
    format: avro
    subject: replies
"""


def test_each_record_is_published_once_through_an_outage_and_kills(
    cli, kafka, registry, flow_file, name
):
    flow = flow_file(FLOW.replace("NAME", name).replace("URL", registry.url), partitions=2)
    event = 'syntax = "proto3"; message Event { string id = 1; }'
    head = schema_id(registry.register("events", event, "PROTOBUF"), [0]).guid_to_bytes()
    assert "no schema with subject 'replies'" in cli("check", flow, "--live", expect=2).stdout
    worker = cli.start("worker", flow).ready()
    ids, out = [f"{n:05}" for n in range(6000)], f"{name}-out"
    events = [b"\x0a\x05" + id.encode() for id in ids]
    kafka.produce(f"{name}-in", events, headers={"__value_schema_id": head})
    assert "Register it" in eventually(lambda: cli.status(flow)["nodes"]["tell"]["paused"])
    assert (len(kafka.partitions(out)), kafka.messages(out)) == (2, [])

    entry = registry.register("replies", REPLY)
    for _ in range(2):
        before = len(kafka.messages(out, "read_uncommitted"))
        eventually(lambda n=before: len(kafka.messages(out, "read_uncommitted")) > n or n >= 6000)
        worker.kill()
        worker = cli.start("worker", flow)
    results = kafka.wait_for(f"{name}.results", len(ids))
    assert {result["status"] for result in results} == {"succeeded"}
    messages = sorted(kafka.messages(out), key=lambda message: message.key())
    assert [message.key().decode() for message in messages] == [f"T-{id}" for id in ids]
    for id, message in list(zip(ids, messages, strict=True))[::100]:
        found, _, data = unframed(message.value())
        assert (found, from_avro(REPLY, data)) == (entry["id"], {"text": f"re {id}"})
        assert dict(message.headers())["ticket"] == id.encode()
    assert "will publish with schema 2" in cli("check", flow, "--live").stdout
