"""Makes `deploys_v1/records.jsonl`: a deployed flow with a canary, a shadow and waiting runs.

Run it with `python -m tests.formats.make_deploys_v1`, but never once a release has that format.
"""

import tempfile
from pathlib import Path

from tests.chaos.brokers import Brokers
from tests.formats.stored_topics import save_records
from tests.support.kafka import Kafka
from tests.support.processes import Shell
from tests.support.rollouts import KEY, deploy, follow

FOLDER = Path(__file__).with_name("deploys_v1")
FLOW = """
name: stored
partitions: 1
input: {id: id}
nodes:
  ask_WORD: {type: escalation, args: {question: "Go?"}, next: say}
  say: {type: python, function: "tools:say", args: {greeting: "${GREETING}"}}
"""


def roll_out(cli, kafka):
    def edit(word, *options):
        (cli.folder / "flow.yaml").write_text(FLOW.replace("WORD", word))
        tools = f"def say(greeting: str) -> str:\n    return greeting + ' {word}'\n"
        (cli.folder / "tools.py").write_text(tools)
        deploy(cli, "flow.yaml", *options, GREETING="hello")

    def ask(event_id, total):
        kafka.produce("stored.input", [{"id": event_id}])
        return kafka.wait_for("stored.escalations", total)[-1]

    edit("first")
    worker = follow(cli, "flow.yaml")
    ask("first", 1)
    edit("second")
    edit("shadow", "--shadow", "--max-runs", "1")
    kafka.produce("stored.decisions", [{"id": ask("shadowed", 2)["id"], "outcome": "approve"}])
    kafka.wait_for("stored.shadow", 1)
    edit("canary", "--share", "100%", "--max-failures", "50%")
    ask("canary", 4)
    assert worker.stop() == 0


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Brokers(Path(scratch), 1) as brokers,
        Shell(
            Path(scratch), AGENTS_STREAM_BOOTSTRAP=brokers.bootstrap, AGENTS_STREAM_DEPLOY_KEY=KEY
        ) as cli,
    ):
        roll_out(cli, kafka := Kafka(brokers.bootstrap))
        save_records(kafka, FOLDER)


if __name__ == "__main__":
    main()
