"""The `versions` command."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.comparisons import say_change, say_summary
from agents_stream.cli.deploy import describe_live
from agents_stream.cli.options import (
    broker_options,
    explained,
    flow_argument,
    json_option,
    parse_moment,
)
from agents_stream.cli.terminal import duration, percent, say, say_json, say_table, tell
from agents_stream.core.wording import plural
from agents_stream.flow.outline import load_outline
from agents_stream.rollouts.sides import Measure
from agents_stream.rollouts.status import RolloutStatus
from agents_stream.rollouts.tables import SHOWN_SIDES, Unit, compare_sides
from agents_stream.runtime.deployments import KEY_VARIABLE

SHOWN = 10

_WRITERS: dict[Unit, Callable[[float], str]] = {
    "share": percent,
    "seconds": duration,
    "tokens": "{:,.0f}".format,
    "cost": "{:.3g}".format,
}


@click.command()
@flow_argument
@click.option(
    "--since",
    type=explained(parse_moment),
    metavar="WHEN",
    help="Compare the runs since a time, or of a duration such as 2h. By default, since the last "
    "canary or deploy began.",
)
@json_option
@broker_options
def versions(flow_file: Path, since: datetime | None, as_json: bool, bootstrap: str | None) -> None:
    """Show FLOW's deployed versions, and compare their runs. The file only names the flow."""
    flow = load_outline(flow_file)
    status = with_client(bootstrap, flow, lambda client: client.rollouts.versions(since=since))
    if not status.is_verified:
        tell(f"{KEY_VARIABLE} is not set, so signatures were not checked.", "yellow")
    if as_json:
        return say_json(status)
    _say_versions(status)
    _say_sides(status)
    _say_shadow(status)
    say("\nLatest changes:")
    for each in status.history[-SHOWN:]:
        of = f" at {percent(each.canary.share)}" if each.action == "canary" and each.canary else ""
        why = f": {each.reason}" if each.reason else ""
        say(f"  {_time(each.at)}  {each.action} {each.version}{of}, by {each.by}{why}")
    return None


def _say_versions(status: RolloutStatus) -> None:
    for line in describe_live(status.history[-1]):
        say(line)
    shown = [
        each
        for index, each in enumerate(status.versions)
        if index < SHOWN or each.open_runs or each.loaded_by
    ]
    rows = [
        (
            e.version,
            e.role,
            _time(e.deployed_at) if e.deployed_at else "-",
            e.open_runs,
            e.loaded_by,
        )
        for e in shown
    ]
    say()
    say_table([("version", "role", "deployed", "open runs", "workers with it loaded"), *rows])
    if not status.workers:
        say("No worker is running. Start `worker --follow`.", "yellow")
    for worker in status.workers:
        named = f"Worker {worker.worker} on {worker.host}"
        for version, problem in worker.problems.items():
            say(f"{named} has trouble with {version}: {problem}", "red")
        if worker.serving != status.history[-1].serving:
            say(f"{named} gives new runs to {' and '.join(worker.serving) or 'no version'}.", "red")
    for reason, count in status.refused.items():
        say(f"The deploy log has {plural(count, 'refused record')}: {reason}.", "yellow")


def _say_sides(status: RolloutStatus) -> None:
    if not (sides := status.sides[:SHOWN_SIDES]):
        return say(f"\nNo run has begun since {_time(status.since)}.")
    say(f"\nRuns that began since {_time(status.since)}, with 95% intervals:")
    table: list[list[str]] = [
        ["", *(side.version for side in sides), ""],
        ["runs", *(f"{side.runs:,}" for side in sides), ""],
        ["finished", *(f"{side.finished:,}" for side in sides), ""],
    ]
    for row in compare_sides(sides):
        cells = [_cell(each, _WRITERS[row.unit]) for each in row.measures]
        table.append([row.name, *cells, "differs" * row.differs])
    return say_table(table)


def _say_shadow(status: RolloutStatus) -> None:
    if shadow := status.history[-1].shadow:
        say(f"\nThe shadow, since {_time(shadow.since)}:")
        changed = [each for each in status.shadowed if each.verdict == "changed"]
        for each in changed[:SHOWN]:
            say_change(each)
        if len(changed) > SHOWN:
            say(f"--json has the other {plural(len(changed) - SHOWN, 'changed run')}.")
        say_summary(status.shadowed)
        spent = sum(each.new.usage.cost for each in status.shadowed)
        if len(status.shadowed) >= shadow.max_runs or spent >= (shadow.budget or spent + 1):
            say("It has spent its budget, and has stopped.")


def _cell(measure: Measure | None, written: Callable[[float], str]) -> str:
    if measure is None:
        return "-"
    low, high = ("?" if end is None else written(end) for end in (measure.low, measure.high))
    return f"{written(measure.value)} ({low} to {high})"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
