"""`v2/` is what a worker left on its topics when it was killed. Those files never change.

Its checkpoints name their writer, and headers mark rows and finished records. Of its five events
two are finished, two wait for the model, and one is unread.
"""

import json
from pathlib import Path

import jsonschema_rs

from agents_stream.engine.packing import load
from agents_stream.runtime.kafka.records import Checkpoint
from tests.formats.stored_topics import holds_all_of, read_records, restore_topics
from tests.support.servers import answer
from topics.generate import RECORDS, schema_of

FOLDER = Path(__file__).with_name("v2")
STORED = read_records(FOLDER)


def test_every_checkpoint_opens_whole_and_fits_its_published_schema():
    validator = jsonschema_rs.validator_for(schema_of(RECORDS["state"]))
    values = [record["value"] for record in STORED if ".state." in record["topic"]]
    assert {json.loads(value)["v"] for value in values} == {2}
    for value in values:
        validator.validate(json.loads(value))
        opened = load(value.encode(), Checkpoint).model_dump(mode="json")
        assert holds_all_of(opened, json.loads(value))


def test_its_open_runs_are_finished_and_its_finished_steps_not_repeated(
    cli, kafka, model, write, name
):
    restore_topics(kafka, STORED, name)
    model.script = lambda request: answer(request.prompt)
    text = (FOLDER / "flow.yaml").read_text().replace("name: stored", f"name: {name}")
    worker = cli.start("worker", flow := write("flow.yaml", text), MODEL_URL=model.url)
    kafka.wait_for(f"{name}.results", 5)
    assert worker.stop() == 0
    outputs = sorted(result["output"] for result in kafka.records(f"{name}.results"))
    assert outputs == ["first", "held", "held row", "last", "unread"]
    assert sorted(request.prompt for request in model.calls) == ["held", "held row", "unread"]
    ledger = cli.status(flow)
    assert (ledger["received"], ledger["succeeded"]) == (5, 5)
