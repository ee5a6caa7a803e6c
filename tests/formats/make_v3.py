"""Makes `v3/records.jsonl`: runs that folder's flow, kills its worker midway and saves the topics.

Run it with `python -m tests.formats.make_v3`, but never once a release has that format.
"""

import json
import tempfile
from pathlib import Path

from agents_stream import load_flow
from tests.chaos.brokers import Brokers
from tests.formats.stored_topics import save_records
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell
from tests.support.servers import Server, Status, after, answer

FOLDER = Path(__file__).with_name("v3")
OWNER_STATE = "stored.state.conversation-keys"


def event(id, **more):
    """`busy-2` is the second event of the ticket `busy`."""
    return {"id": id, "ticket": id.partition("-")[0], **more}


def reply(request):
    return after(3600 if request.prompt == "busy-1" else 0, answer(f"Re: {request.prompt}"))


def stop_midway(cli, kafka, model):
    def send(*events):
        kafka.produce("stored.input", events)

    def is_stored(part):
        return any(part in json.dumps(record) for record in kafka.records(OWNER_STATE))

    # With no worker for `decisions`, a cancel stays pending behind a decision.
    nodes = ["start", *load_flow(flow := FOLDER / "flow.yaml", cli.environment).nodes]
    worker = cli.start("worker", flow, *(f"--node={node}" for node in nodes)).ready()
    send(
        event("idle-1"),
        event("idle-2"),
        event("busy-1"),
        event("waiting-1", then="wait"),
        event("asked-1", then="ask"),
        event("decided-1", then="ask"),
        event("failed-1", then="fetch"),
    )
    kafka.wait_for("stored.results", 2)
    asked = {each["event_id"]: each["id"] for each in kafka.wait_for("stored.escalations", 2)}
    kafka.produce("stored.decisions", [{"id": asked["decided-1"], "outcome": "approve"}])
    send(event("decided-2"), event("busy-2"), event("busy-3"))
    eventually(lambda: model.in_flight and is_stored("pending_cancel") and is_stored("wait_scope"))
    send(event("burst-1"), event("burst-2"))
    eventually(lambda: is_stored("burst-2"))
    worker.kill()
    send(event("unread-1"))


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Brokers(Path(scratch), 1) as brokers,
        Server(reply) as model,
        Server(lambda _: Status(404, "not yet")) as api,
        Shell(
            Path(scratch),
            AGENTS_STREAM_BOOTSTRAP=brokers.bootstrap,
            MODEL_URL=model.url,
            API=api.url,
        ) as cli,
    ):
        stop_midway(cli, kafka := Kafka(brokers.bootstrap), model)
        save_records(kafka, FOLDER)


if __name__ == "__main__":
    main()
