"""Pauses a flow that has a large backlog, cancels one run at its end, and then the whole batch."""

import argparse
import json
import re
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from textwrap import indent

from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell
from tests.support.servers import Server, after, answer

FLOW = """
name: controls
input: {id: n}
models: {default: {provider: openai, model: scripted, base_url: "${MODEL_URL}", max_in_flight: 8}}
nodes:
  act: {type: agent, prompt: "{{ $vars.start.output.text }}"}
"""
LAST_RUN = "f" * 32


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    count = parser.parse_args().count
    with (
        tempfile.TemporaryDirectory() as scratch,
        embedded_broker(Home(Path(scratch))) as bootstrap,
        Server(lambda _: after(1, answer("fine"))) as model,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=bootstrap, MODEL_URL=model.url) as cli,
    ):
        Path(scratch, "flow.yaml").write_text(FLOW)
        rows = (json.dumps({"n": n, "text": "x" * 200}) for n in range(count))
        Path(scratch, "rows.jsonl").write_text("\n".join(rows))
        kafka, worker = Kafka(bootstrap), cli.start("worker", "flow.yaml").ready()
        batch = re.search(r"Batch (\w+)", cli("send", "flow.yaml", "--input", "rows.jsonl").stderr)[
            1
        ]
        kafka.produce(
            "controls.input", [{"n": "last", "text": ""}], headers={"agents-stream-run": LAST_RUN}
        )

        def counted(line):
            return worker.metric(f'agents_stream_runs_total{{event="{line}"')

        def timed(*command):
            began = time.time()
            said = cli(*command[:1], "flow.yaml", *command[1:])
            print(f"{time.time() - began:5.1f} s  until `{' '.join(command)}` returned")
            print(indent(said.stdout + said.stderr, " " * 9), end="")
            return began

        eventually(lambda: counted("received") == count + 1, 900)
        timed("pause")
        paused_at = time.monotonic()

        began = timed("cancel", "--run", LAST_RUN)
        eventually(lambda: counted("blocked") == 1, 120)
        print(f"{time.time() - began:5.1f} s  until the last run in the backlog had ended")

        timed("cancel", "--batch", batch, "--dry-run")
        began = timed("cancel", "--batch", batch, "--yes")
        timed("resume")
        eventually(lambda: counted("blocked") + counted("succeeded") == count + 1, 900)
        results = kafka.records("controls.results")
        last = max(datetime.fromisoformat(each["finished_at"]).timestamp() for each in results)
        print(f"{last - began:5.1f} s  until the whole batch had ended")
        print(f"results: {dict(Counter(each['status'] for each in results))}")
        print(f"events with a result: {len({each['event_id'] for each in results}):,}")
        print(
            f"model calls after `pause` returned: {sum(each.at > paused_at for each in model.seen)}"
        )


if __name__ == "__main__":
    main()
