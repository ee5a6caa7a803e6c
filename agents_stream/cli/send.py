import uuid
from contextlib import closing
from pathlib import Path

import click

from agents_stream.batch.spool import Spool
from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import with_client
from agents_stream.cli.options import broker_options, flow_argument, input_options
from agents_stream.cli.terminal import one_line, tell
from agents_stream.client.client import Client
from agents_stream.core.wording import plural
from agents_stream.files.entries import ReadOptions
from agents_stream.files.reader import open_input
from agents_stream.runtime.topics import Topics

SHOWN_PROBLEMS = 20


@click.command()
@flow_argument
@input_options
@broker_options
def send(flow_file: Path, input_file: Path, bootstrap: str | None, **reading: str | None) -> int:
    """Publish a file's rows as events for FLOW's workers, and return."""
    flow = load_and_warn(flow_file)
    # Read to the end first, so that a file which turns out to be broken sends nothing.
    with open_input(input_file, flow.expected_row, ReadOptions(**reading)) as file:
        spool = Spool(file.rows())
    for note in file.notes():
        tell(note, "yellow")

    async def work(client: Client) -> int:
        bad, batch = 0, uuid.uuid4().hex
        tell(f"Batch {batch}.")  # first, so that it can be cancelled while it is sent
        for rows in spool.chunks():
            for problem in await client.send_rows(rows, batch):
                if (bad := bad + 1) <= SHOWN_PROBLEMS:
                    tell(one_line(problem.message, 500), "red")
        return bad

    with closing(spool):
        bad = with_client(bootstrap, flow, work)
    failing = f" {bad:,} of them will fail, and go to the dead letters." if bad else ""
    tell(f"Sent {plural(spool.total, 'event')} to {Topics(flow.name).input}.{failing}")
    return 1 if bad else 0
