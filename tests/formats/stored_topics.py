"""Saves a flow's topics as a fixture, and puts them back under another flow's name."""

import json

import jsonschema_rs
from pydantic import TypeAdapter

from topics.generate import RECORDS, schema_of

# A reply that no wait is open for, which a node ignores.
NOWHERE = dict.fromkeys(("flow", "node", "run_id", "wait_id", "slot"), "none")
STAND_IN = {"v": 1, "kind": "reply", "to": NOWHERE, "answer": {"status": "timed_out"}}


def save_records(kafka, folder):
    records = [
        {
            "topic": topic,
            "offset": message.offset(),
            "key": message.key() and message.key().decode(),
            "headers": {name: (value or b"").decode() for name, value in message.headers() or ()},
            "value": message.value() and message.value().decode(),
        }
        for topic in sorted(kafka.topics())
        if topic.startswith("stored.")
        for message in kafka.messages(topic)
    ]
    (folder / "records.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))


def read_records(folder):
    return [json.loads(line) for line in (folder / "records.jsonl").read_text().splitlines()]


def restore_topics(kafka, stored, name):
    def renamed(text):
        return (
            text.replace('"stored"', f'"{name}"')
            .replace("stored.", f"{name}.")
            .replace("-stored-", f"-{name}-")
        )

    checkpoints = [
        json.loads(r["value"]) for r in stored if (r["key"] or "").endswith("checkpoint")
    ]
    for topic in {record["topic"] for record in stored if record["topic"].startswith("stored.")}:
        kafka.create(renamed(topic))
        # Checkpoints refer to offsets, so the places of transaction markers are filled in.
        finished = max((each["next"] for each in checkpoints if each["topic"] == topic), default=0)
        by_offset = {record["offset"]: record for record in stored if record["topic"] == topic}
        for offset in sorted(by_offset.keys() | range(finished)):
            record = by_offset.get(offset) or {"key": None, "value": json.dumps(STAND_IN)}
            kafka.produce(
                renamed(topic),
                [record["value"] and renamed(record["value"]).encode()],
                key=record["key"] and renamed(record["key"]),
                headers=record.get("headers", {}),
            )


def assert_open_whole(values, record):
    """Each value fits that record's published schema, and today's code drops nothing of it."""
    kind = RECORDS[record]
    adapter, validator = TypeAdapter(kind), jsonschema_rs.validator_for(schema_of(kind))
    assert values
    for value in values:
        validator.validate(json.loads(value))
        assert holds_all_of(
            json.loads(adapter.dump_json(adapter.validate_json(value))), json.loads(value)
        )


def holds_all_of(read, written):
    if isinstance(written, dict):
        return all(key in read and holds_all_of(read[key], item) for key, item in written.items())
    if isinstance(written, list):
        return len(read) == len(written) and all(map(holds_all_of, read, written))
    return read == written
