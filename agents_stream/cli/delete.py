"""The `delete` command, which removes a flow from Kafka."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import (
    broker_options,
    confirm,
    flow_argument,
    json_option,
    yes_option,
)
from agents_stream.cli.terminal import say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.client.deletion import Deletion
from agents_stream.core.wording import plural
from agents_stream.flow.graph import START
from agents_stream.flow.outline import load_outline
from agents_stream.runtime.ledger import Ledger


@click.command()
@flow_argument
@click.option("--dry-run", is_flag=True, help="List what would be deleted, and change nothing.")
@yes_option
@json_option
@broker_options
def delete(flow_file: Path, dry_run: bool, yes: bool, as_json: bool, bootstrap: str | None) -> None:
    """Delete FLOW's own topics and consumer groups, and the monitor's store in this home folder.

    Its unfinished runs are lost. Its `input.topic`, the topics that it publishes to and the flows
    that it calls are kept. It needs none of the flow's credentials.
    """

    async def work(client: Client) -> Deletion:
        plan = await client.delete(dry_run=True)
        _describe(plan, tell if as_json else say)
        if dry_run:
            return plan
        plan.check_unused()
        await asyncio.to_thread(confirm, f"Delete '{plan.flow}'? This can't be undone.", yes)
        return await client.delete()

    deletion = with_client(bootstrap, flow := load_outline(flow_file), work)
    if as_json:
        say_json(deletion)
    if dry_run:
        refusal = " ".join(["It would be refused now.", *deletion.in_use]) * bool(deletion.in_use)
        tell(f"Nothing was deleted. {refusal}".rstrip(), "yellow" if refusal else None)
        return
    topics, groups = plural(len(deletion.topics), "topic"), plural(len(deletion.groups), "group")
    tell(f"Deleted '{deletion.flow}': {topics} and {groups}.", "green")
    if flow.upstream:
        tell(f"A new flow of this name reads {flow.upstream} again, as its `input.from` says.")


def _describe(plan: Deletion, show: Callable[[str], None]) -> None:
    def section(title: str, items: Sequence[object]) -> None:
        if listed := [f"  {item}" for item in items if item]:
            show("\n".join([f"{title}:", *listed]))

    section("Topics to delete", plan.topics)
    section("Consumer groups to delete", plan.groups)
    section("The monitor's store, to delete", [plan.store])
    section("The card in the registry, to delete", [plan.card])
    section("Kept, since the flow reads them or publishes to them", plan.kept)
    section("Kept, since they are separate flows, which you can delete one by one", plan.children)
    show(_unfinished(plan.ledger))


def _unfinished(ledger: Ledger | None) -> str:
    if ledger is None:
        return "What is unfinished can't be counted. `agents-stream status` says why."
    counts = {name: getattr(ledger, name) for name in ("running", "waiting", "backlog", "queued")}
    said = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    # The ledger leaves out the runs that other flows have started here, but its nodes show them.
    steps = sum(node.lag + node.waits for name, node in ledger.nodes.items() if name != START)
    return f"Unfinished: {said}. Its nodes hold {plural(steps, 'open step')}."
