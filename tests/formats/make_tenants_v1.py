"""Makes `tenants_v1/records.jsonl`: a worker was killed while steps waited for their turn.

Run it with `python -m tests.formats.make_tenants_v1`, but never once a release has that format.
"""

import tempfile
from pathlib import Path

from agents_stream.steps.examples import Example
from tests.chaos.brokers import Brokers
from tests.formats.stored_topics import save_records
from tests.support.gates import when
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell
from tests.support.servers import Server, answer

FOLDER = Path(__file__).with_name("tenants_v1")
FLOW = FOLDER / "flow.yaml"


def event(account, ticket, number=1):
    return {"id": f"{ticket}-{number}", "account": account, "ticket": ticket}


def stop_midway(cli, kafka, model):
    """Two runs end. Then a's 14 tickets and b's one are open, and a's last has a queue."""
    worker = cli.start("worker", FLOW).ready()
    allowed = 1
    model.script = lambda request: when(lambda: len(model.calls) <= allowed, answer("fine"))
    kafka.produce("stored.input", [event("b", "t0")])
    kafka.wait_for("stored.results", 1)
    burst = [event("a", f"t{n}") for n in range(15)]
    kafka.produce("stored.input", [*burst, event("a", "t14", 2), event("b", "t0", 2)])

    def queued():
        return [each["queued_steps"] for each in cli.json("status", FLOW, "--by-tenant", "--json")]

    eventually(lambda: queued() == [6, 0] and cli.status(FLOW)["received"] == 17)
    allowed = 2
    kafka.wait_for("stored.results", 2)
    eventually(lambda: len(model.calls) == 3)
    worker.kill()
    example = Example.learned("reply", "Hello", {"content": "Hi"}, "person", None, "a")
    kafka.create("stored.memory")
    kafka.produce("stored.memory", [example.model_dump_json().encode()], key=example.key)


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Brokers(Path(scratch), 1) as brokers,
        Server(None) as model,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=brokers.bootstrap, MODEL_URL=model.url) as cli,
    ):
        stop_midway(cli, kafka := Kafka(brokers.bootstrap), model)
        save_records(kafka, FOLDER)


if __name__ == "__main__":
    main()
