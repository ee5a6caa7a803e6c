import getpass
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import broker_options, flow_argument, json_option
from agents_stream.cli.terminal import duration, one_line, say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.client.review_input import RunInput
from agents_stream.core.errors import BrokerError, DecisionError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.wording import suggest
from agents_stream.engine.records import Escalation
from agents_stream.files.cells import parse_cell
from agents_stream.flow.outline import load_outline

_id_argument = click.argument("escalation_id", metavar="ID")


@click.group()
def review() -> None:
    """List escalations, or decide them. The start of an ID is enough, if it is unique."""


@review.command("list")
@flow_argument
@click.option("--assignee", help="Only those for this person or team.")
@click.option("--all", "closed_too", is_flag=True, help="Closed ones too.")
@json_option
@broker_options
def list_open(
    flow_file: Path, assignee: str | None, closed_too: bool, as_json: bool, bootstrap: str | None
) -> None:
    """Show the open escalations, the most urgent and the oldest first."""
    flow = load_outline(flow_file)
    found = with_client(bootstrap, flow, lambda client: client.escalations(closed_too=closed_too))
    found = [each for each in found if assignee in (None, each.assignee)]
    for escalation in found:
        if as_json:
            say_json(escalation)
        else:
            say(escalation.id)
            say(f"  {_standing(escalation)}")
            say(f"  {one_line(escalation.details.get('question', escalation.details))}")
    if not found:
        tell("No open escalations.")


@review.command()
@flow_argument
@_id_argument
@json_option
@broker_options
def show(flow_file: Path, escalation_id: str, as_json: bool, bootstrap: str | None) -> None:
    """Show one escalation, and how to answer it."""
    flow = load_outline(flow_file)

    async def work(client: Client) -> tuple[Escalation, RunInput | None]:
        found = await client.escalation(escalation_id, by_prefix=True)
        try:
            return found, None if as_json else await client.escalation_input(found)
        except BrokerError as error:  # a reviewer may have no right to read traces
            return found, RunInput(missing=str(error))

    found, run_input = with_client(bootstrap, flow, work)
    if not run_input:
        return say_json(found)
    say(f"{found.id}\n{_standing(found)}")
    say(f"Asked by '{found.name}' in run {found.root_run_id}. {found.description}".rstrip())
    shown = [*found.details.items(), ("the run's input", run_input.missing or run_input.event)]
    for name, value in shown:
        say(f"\n{name}:\n  " + as_text(value).replace("\n", "\n  "))
    if decision := found.decision:
        given = f" with {as_text(decision.fields)}" if decision.fields else ""
        who, when = decision.by or "Someone", f"{decision.decided_at:%Y-%m-%d %H:%M:%S} UTC"
        say(f"\n{who} chose '{decision.outcome}'{given} at {when}.")
    elif found.status == "open":
        say()
        for outcome, effect in found.outcomes.items():
            say(f"--outcome {outcome}" + ("  (ends the run)" if effect == "end" else ""))
        for name, schema in found.fields.items():
            say(f"--field {name}=…  {as_text(schema)}")
    return None


@review.command()
@flow_argument
@_id_argument
@click.option("--outcome", required=True, metavar="NAME", help="One of the escalation's outcomes.")
@click.option("--field", "fields", multiple=True, metavar="NAME=VALUE", help="Repeat it for more.")
@click.option("--by", help="Who decides. By default, your login name.")
@click.option("--comment", help="Kept with the decision, and shown to the agent.")
@broker_options
def decide(
    flow_file: Path,
    escalation_id: str,
    outcome: str,
    fields: tuple[str, ...],
    by: str | None,
    comment: str | None,
    bootstrap: str | None,
) -> None:
    """Answer an escalation. An invalid, late or repeated decision is refused."""
    flow = load_outline(flow_file)
    with suppress(KeyError, OSError):
        by = by or getpass.getuser()

    async def work(client: Client) -> bool:
        escalation = await client.escalation(escalation_id, by_prefix=True)
        values = dict(_read_field(given, escalation) for given in fields)
        return await client.decide(escalation, outcome, values, by=by, comment=comment)

    applied = with_client(bootstrap, flow, work)
    when = "now" if applied else "once workers serve `decisions` and the node that asked"
    tell(f"Decided: {outcome}. It takes effect {when}.")


def _read_field(given: str, escalation: Escalation) -> tuple[str, Json]:
    name, equals, text = given.partition("=")
    try:
        if not equals:
            raise ValueError("write it as NAME=VALUE")
        if name not in escalation.fields:
            raise ValueError(f"there is no such field. {suggest(name, escalation.fields)}")
        return name, parse_cell(text, escalation.fields[name], decimal=".")
    except ValueError as error:
        raise DecisionError(f"The decision was refused: --field {name}: {error}") from None


def _standing(escalation: Escalation) -> str:
    now = datetime.now(UTC)
    parts = [escalation.status.replace("_", " "), f"{escalation.priority} priority"]
    parts += [f"for {one_line(escalation.assignee)}"] * bool(escalation.assignee)
    parts += [f"tenant {one_line(escalation.tenant)}"] * bool(escalation.tenant)
    parts.append(f"asked {duration((now - escalation.opened_at).total_seconds())} ago")
    if escalation.deadline and escalation.status == "open":
        left = (escalation.deadline - now).total_seconds()
        parts.append(f"{duration(left)} left" if left > 0 else "overdue")
    if escalation.on_timeout and escalation.status in ("open", "timed_out"):
        parts.append(f"'{one_line(escalation.on_timeout)}' on timeout")
    return ", ".join(parts)
