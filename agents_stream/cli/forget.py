from collections import defaultdict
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
from agents_stream.cli.terminal import one_line, say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.client.erasure import Erasure
from agents_stream.core.wording import plural
from agents_stream.flow.outline import load_outline
from agents_stream.monitor.erasure import erase_from_idle_stores

SHOWN_TOPICS = 3


@click.command()
@flow_argument
@click.option("--key", help="A conversation's key, or else a record's key.")
@click.option("--event", metavar="ID", help="An event's ID, by `input.id`.")
@click.option("--tenant", metavar="NAME", help="Whose it is, if the flow has `input.tenant`.")
@click.option("--no-tenant", is_flag=True, help="In such a flow: what events with no tenant left.")
@click.option("--dry-run", is_flag=True, help="Show what would go and stay, and change nothing.")
@yes_option
@signature_options
@json_option
@broker_options
def forget(
    flow_file: Path,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    bootstrap: str | None,
    **named: Any,
) -> int:
    """Cancel the runs of a key or an event, erase what they left, and say what Kafka still holds.

    It exits with 3 if a worker has yet to end a run or erase a conversation.
    """
    if (named["key"] is None) == (named["event"] is None):
        raise click.UsageError("Say what to forget with just one of --key and --event.")
    flow, work = load_outline(flow_file), partial(Client.forget, **named)
    if not (dry_run or yes):
        found = with_client(bootstrap, flow, partial(work, dry_run=True))
        confirm(f"Erase {_listed(found)} for good?", yes)
    done = with_client(bootstrap, flow, partial(work, dry_run=dry_run))
    if not dry_run:
        erase_from_idle_stores(done.flows, done.runs)
    if as_json:
        say_json(done)
    else:
        verb = "Would erase" if dry_run else "Erasing" if done.pending else "Erased"
        say(f"{verb} {_listed(done)}.")
        _show_remains(done)
    if named["event"] and done.conversations:
        tell("Later runs of its key may have copied it. `forget --key` erases those too.", "yellow")
    if done.pending:
        tell_workers(done)
        tell("A worker has yet to end a run or erase a conversation. It will, unasked.", "yellow")
    return 3 if done.pending else 0


def _listed(found: Erasure) -> str:
    states = {"unfinished": found.cancelled, "forgotten before": found.forgotten_before}
    among = ", ".join(f"{count:,} {state}" for state, count in states.items() if count)
    counts = {
        "learnt example": found.examples,
        "escalation": found.escalations,
        "dead letter": found.dead_letters,
    }
    parts = [
        f"any monitor's rows of {plural(len(found.runs), 'run')}" + f" ({among})" * bool(among),
        *(f"the state and history of the key '{one_line(key)}'" for key in found.conversations),
        *(plural(count, what) for what, count in counts.items() if count),
    ]
    return ", ".join(parts)


def _show_remains(done: Erasure) -> None:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in done.remains:
        until = f"until {each.until:%Y-%m-%d %H:%M} UTC." if each.until else "with no end in sight."
        groups[each.holds, f"{until} {each.why_unknown or ''}".strip()].append(each.topic)
    say("\nKafka may still hold:")
    for (holds, until), topics in groups.items():
        more = f" and {len(topics) - SHOWN_TOPICS} more" * (len(topics) > SHOWN_TOPICS)
        say(f"  {holds}, {until}\n    {', '.join(topics[:SHOWN_TOPICS])}{more}")
    say("Results files, evaluations, exported spans and what tools were sent are not erased.")
