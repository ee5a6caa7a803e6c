"""The `conversation` commands, which show what is stored under a key."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import broker_options, flow_argument, json_option
from agents_stream.cli.terminal import duration, one_line, say, say_json
from agents_stream.client.client import Client
from agents_stream.client.conversations import Conversation
from agents_stream.client.history import RunHistory
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import encode
from agents_stream.core.wording import plural
from agents_stream.engine.records import Escalation
from agents_stream.flow.outline import load_outline

SHOWN_EVENTS = 20


class ConversationView(Conversation):
    """A conversation, with what its run under way waits for beside an event."""

    escalations: list[Escalation] = []
    """The open ones."""
    delayed_at: list[str] = []
    """The nodes at which it waits for a time."""


@click.group()
def conversation() -> None:
    """Look into the conversations of a flow."""


@conversation.command()
@flow_argument
@click.argument("key")
@click.option("--tenant", metavar="NAME", help="Whose key it is, if the flow has `input.tenant`.")
@json_option
@broker_options
def show(
    flow_file: Path, key: str, tenant: str | None, as_json: bool, bootstrap: str | None
) -> None:
    """Show KEY's state, queue, last runs and histories, and what it waits for."""
    flow = load_outline(flow_file)
    if not flow.key_source:
        raise AgentsStreamError(
            f"{flow_file} has no `conversation`, so its runs have no keys. "
            "Add one, or look at a run with `trace`."
        )
    if not (found := with_client(bootstrap, flow, lambda client: _read(client, key, tenant))):
        raise AgentsStreamError(
            f"'{flow.name}' has nothing under the key '{one_line(key)}'{_of(tenant)} on this "
            "broker. No worker has read an event with that key, or it has expired. Copy a "
            "`conversation_key` from the results."
        )
    if as_json:
        return say_json(found)
    for line in _lines(found):
        say(line)
    return None


async def _read(client: Client, key: str, tenant: str | None) -> ConversationView | None:
    if not (found := await client.conversation(key, tenant=tenant)):
        return None
    view = ConversationView(**vars(found))
    if run_id := _under_way(found):
        view.escalations = [e for e in await client.escalations() if e.root_run_id == run_id]
        if not (view.escalations or view.waiting_at):
            view.delayed_at = list(dict.fromkeys(_delays(await client.history(run_id))))
    return view


def _of(tenant: str | None) -> str:
    return f" of tenant '{one_line(tenant)}'" if tenant else ""


def _under_way(found: Conversation) -> str | None:
    return next((run.run_id for run in found.runs if run.status == "running"), None)


def _delays(history: RunHistory) -> Iterator[str]:
    for step in {(step.node, *step.place): step for step in history.steps}.values():
        if step.status == "waiting" and "timer" in (step.output or {}).get("waits_for", ()):
            yield step.node
        for child in step.children:
            yield from _delays(history.children[child["run_id"]])


def _lines(found: ConversationView) -> Iterator[str]:
    yield f"Conversation {one_line(found.key, 512)}{_of(found.tenant)}"
    waits = list(_waits(found))
    yield from waits or [_standing(found)]
    yield "\nState" + ": empty" * (not found.state)
    for name, value in found.state.items():
        yield f"  {one_line(name)}: {one_line(encode(value).decode(), 1000)}"
    yield f"\nQueue: {plural(found.queued, 'event') if found.queued else 'empty'}"
    for each in found.queue[:SHOWN_EVENTS]:
        what = f"a retry of {each.retry_of}" if each.retry_of else one_line(each.event, 160)
        yield f"  {each.id}  {each.at:%Y-%m-%d %H:%M:%S} UTC  {what}"
    if found.queued > SHOWN_EVENTS:
        yield f"  and {found.queued - SHOWN_EVENTS:,} more"
    yield "\nLast runs, oldest first" if found.runs else "\nNo run yet"
    for run in found.runs:
        status = "waiting" if waits and run.status == "running" else run.status
        event = "" if run.event_id is None else f"event {one_line(run.event_id)}"
        yield f"  {run.run_id}  {status:<9}  {event}".rstrip()
    for node, exchanges in found.history.items():
        yield f"\nHistory of '{node}'"
        for exchange in exchanges:
            yield f"  asked     {one_line(exchange.prompt, 400)}"
            yield f"  answered  {one_line(exchange.answer, 400)}"


def _waits(found: ConversationView) -> Iterator[str]:
    if found.waiting_at:
        yield f"Waits for an event at '{found.waiting_at}', {_until(found.due)}."
    for asked in found.escalations:
        yield f"Waits for a decision on '{asked.name}', {_until(asked.deadline)}."
        yield f"  {asked.id}  {one_line(asked.details.get('question', asked.details))}"
    for node in found.delayed_at:
        yield f"Waits for a time at '{node}'."


def _standing(found: Conversation) -> str:
    if _under_way(found):
        return "A run is under way."
    if found.due:
        return f"A burst is open {_until(found.due)}. Another event may extend it."
    if found.idle_since:
        return f"Idle since {found.idle_since:%Y-%m-%d %H:%M:%S} UTC."
    return "Its next run is about to start."


def _until(deadline: datetime | None) -> str:
    if not deadline:
        return "with no timeout"
    left = (deadline - datetime.now(UTC)).total_seconds()
    return (
        f"until {deadline:%Y-%m-%d %H:%M:%S} UTC "
        f"({f'{duration(left)} left' if left > 0 else 'overdue'})"
    )
