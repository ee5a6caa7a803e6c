"""The `grow` command."""

import asyncio
from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import broker_options, confirm, flow_argument, yes_option
from agents_stream.cli.terminal import say, tell
from agents_stream.client.client import Client
from agents_stream.core.wording import plural
from agents_stream.flow.outline import load_outline
from agents_stream.runtime.kafka.growth.grower import GrowReport, being_served


@click.command()
@flow_argument
@click.option("--partitions", type=int, metavar="N", help="By default, the file's `partitions`.")
@click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
@yes_option
@broker_options
def grow(
    flow_file: Path, partitions: int | None, dry_run: bool, yes: bool, bootstrap: str | None
) -> None:
    """Raise FLOW's partition count. Its waiting runs, conversations and counters are kept.

    Stop its workers first. Events and decisions may keep coming. If it is cut off, run it again.
    """

    async def work(client: Client) -> GrowReport:
        if dry_run or not yes:
            plan = await client.grow(partitions, dry_run=True)
            for topic, count in plan.topics.items():
                say(f"{topic}: {count} -> {plan.partitions}")
            if dry_run or not plan.is_needed:
                return plan
            if plan.workers:
                raise being_served(plan.flow)
            question = f"Grow {_describe(plan)}? The count can't be lowered again."
            await asyncio.to_thread(confirm, question, yes)
        return await client.grow(partitions)

    report = with_client(bootstrap, load_outline(flow_file), work)
    if not report.is_needed:
        say(f"'{report.flow}' has {plural(report.partitions, 'partition')} already.")
    elif dry_run:
        say(f"Would {'finish growing' if report.is_resumed else 'grow'} {_describe(report)}.")
        if report.workers:
            tell("Its workers are running, and must be stopped first.", "yellow")
    else:
        say(f"Grew {_describe(report)}. Start its workers.")


def _describe(report: GrowReport) -> str:
    return (
        f"'{report.flow}' to {plural(report.partitions, 'partition')}, with "
        f"{plural(report.waits, 'wait')} and {plural(report.unfinished, 'unfinished record')}"
    )
