from functools import partial
from pathlib import Path
from typing import Any

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.control import signature_options, tell_workers
from agents_stream.cli.options import (
    broker_options,
    confirm,
    flow_argument,
    json_option,
    yes_option,
)
from agents_stream.cli.terminal import say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.client.controls import Cancellation
from agents_stream.core.wording import plural
from agents_stream.flow.outline import load_outline

SHOWN_BATCHES = 20


@click.command()
@flow_argument
@click.option("--run", metavar="ID", help="One run.")
@click.option("--batch", metavar="ID", help="A file's rows. `run` and `send` print its ID.")
@click.option("--key", help="The runs of a conversation's key, or else of a record's key.")
@click.option("--all", "everything", is_flag=True, help="Every run, and every unread event.")
@click.option("--tenant", metavar="NAME", help="With --key or --all: only this tenant's runs.")
@click.option("--dry-run", is_flag=True, help="Count the runs, and change nothing.")
@yes_option
@signature_options
@json_option
@broker_options
def cancel(
    flow_file: Path,
    everything: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    bootstrap: str | None,
    **named: Any,
) -> None:
    """End unfinished runs, each with one result: blocked, as `cancelled`.

    A call with effects that is under way finishes. Events that come later run as usual.
    """
    if [named["run"], named["batch"], named["key"], everything or None].count(None) != 3:
        raise click.UsageError(
            "Say what to cancel with just one of --run, --batch, --key and --all."
        )
    flow = load_outline(flow_file)
    work = partial(Client.cancel, all=everything, **named)
    if not (dry_run or yes or named["run"]):
        found = with_client(bootstrap, flow, partial(work, dry_run=True))
        if found.runs != 1 or not named["key"]:
            confirm(f"Cancel {plural(found.runs, 'run')} of '{flow.name}'?", yes)
    done = with_client(bootstrap, flow, partial(work, dry_run=dry_run))
    if as_json:
        say_json(done)
    elif dry_run:
        _show_count(done)
    else:
        more = "" if done.is_complete else "At least "
        tell(
            f"{more}{plural(done.runs, 'run')} will end as cancelled. `status` shows what is left."
        )
    if not dry_run:
        tell_workers(done)


def _show_count(found: Cancellation) -> None:
    say(f"Would cancel {plural(found.runs, 'run')}.")
    for batch, count in sorted(found.batches.items(), key=lambda each: -each[1])[:SHOWN_BATCHES]:
        say(f"  {count:,} of batch {batch}")
