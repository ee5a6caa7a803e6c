from collections import Counter
from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import Command, broker_options, flow_argument, json_option
from agents_stream.cli.terminal import one_line, say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.client.dead_letters import in_chunks
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.tenants import unscoped
from agents_stream.core.wording import plural
from agents_stream.engine.conversations.runs import STALE_RETRY
from agents_stream.engine.records import DeadLetter
from agents_stream.engine.start import retry_id
from agents_stream.flow.outline import load_outline


def _filters(command: Command) -> Command:
    for name, meaning in (("run", "run ID"), ("node", "node"), ("cause", "error code")):
        help_text = f"Only this {meaning}. Repeat it for more."
        command = click.option(f"--{name}", f"{name}s", multiple=True, help=help_text)(command)
    return command


def _given(filters: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {name: values for name, values in filters.items() if values}


@click.group()
def dead() -> None:
    """List failed runs, or retry them."""


@dead.command("list")
@flow_argument
@_filters
@json_option
@broker_options
def list_letters(
    flow_file: Path, as_json: bool, bootstrap: str | None, **filters: tuple[str, ...]
) -> None:
    """Show the failures that have not been retried, grouped by cause."""
    flow = load_outline(flow_file)
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], DeadLetter] = {}

    async def work(client: Client) -> None:
        async for letter in client.dead_letters(**_given(filters)):
            if as_json:
                say_json(letter.model_dump(mode="json", exclude={"restart", "original"}))
            else:
                counts[group := (letter.error.code, letter.error.node)] += 1
                examples.setdefault(group, letter)

    with_client(bootstrap, flow, work)
    for (code, node), count in counts.most_common():
        example = examples[code, node]
        say(f"{code} at '{node}': {plural(count, 'run')}")
        say(f"  such as {example.run_id}: {one_line(example.error.message, 400)}")
    if not (counts or as_json):
        tell("No dead letters.")


@dead.command()
@flow_argument
@_filters
@click.option("--dry-run", is_flag=True, help="Show what would be retried, and change nothing.")
@click.option("--force", is_flag=True, help="Retry even a run whose conversation has run since.")
@click.option("--version", help="Retry under this deployed version, not the one for new runs.")
@broker_options
def retry(
    flow_file: Path,
    dry_run: bool,
    force: bool,
    version: str | None,
    bootstrap: str | None,
    **filters: tuple[str, ...],
) -> None:
    """Start a new run for each failure, at the node that failed. A failure is retried once."""
    flow = load_outline(flow_file)

    stale: set[str] = set()

    async def work(client: Client) -> int:
        count = 0
        if version is not None:
            tell(f"The retries run under version {await client.rollouts.find_version(version)}.")
        async for letters in in_chunks(client.dead_letters(**_given(filters))):
            if not force:
                stale.update(letter.run_id for letter in await client.stale_letters(*letters))
            if not dry_run:
                allowed = [each for each in letters if each.can_retry and each.run_id not in stale]
                await client.retry(*allowed, force=force, version=version)
            for letter in letters:
                cause = f"{letter.error.code} at '{letter.error.node}'"
                if letter.run_id in stale:
                    key = one_line(unscoped(letter.origin.tenant, letter.key or ""), 100)
                    tell(f"{letter.run_id} ({cause}) is refused: key '{key}' has moved on.")
                elif letter.can_retry:
                    say(f"{letter.run_id} -> {retry_id(letter.run_id)}  {cause}")
                    count += 1
                else:
                    tell(f"{letter.run_id} ({cause}) was too large to keep. Send its event again.")
        return count

    count = with_client(bootstrap, flow, work)
    if not (count or stale) and filters["runs"]:
        raise AgentsStreamError(
            "That run has no dead letter, or it was retried already. `dead list` shows the others."
        )
    verb = "Would retry" if dry_run else "Asked the flow's workers to retry"
    if count or not stale:
        tell(f"{verb} {plural(count, 'run')}." if count else "Nothing to retry.")
    if stale:
        raise AgentsStreamError(f"{plural(len(stale), 'run')} refused. {STALE_RETRY}")
