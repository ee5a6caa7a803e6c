"""The `evals` commands, for stored evaluations and for adding runs to a data set."""

from pathlib import Path
from statistics import fmean
from textwrap import indent
from typing import get_args

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import with_client
from agents_stream.cli.eval import score_text, unscored_text
from agents_stream.cli.options import broker_options, flow_argument, json_option
from agents_stream.cli.terminal import duration, one_line, say, say_json, say_table, tell
from agents_stream.client.client import Client
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import plural
from agents_stream.evaluation import Comparison, Evaluation, History, compare
from agents_stream.evaluation.capture import case_of, node_of
from agents_stream.evaluation.case_files import add_cases
from agents_stream.evaluation.comparison import in_order
from agents_stream.evaluation.differences import differences
from agents_stream.evaluation.listing import FILTERS, Format, Show, export, stored_rows
from agents_stream.evaluation.recording import Recording
from agents_stream.flow.outline import Outline, load_outline
from agents_stream.runtime.kafka.worker.worker import check_nodes


@click.group()
def evals() -> None:
    """List, compare or export stored evaluations, or add production runs to a data set."""


@evals.command("list")
@flow_argument
@json_option
def list_stored(flow_file: Path, as_json: bool) -> None:
    """Show FLOW's evaluations, oldest first."""
    stored = History(load_outline(flow_file).name).all()
    if not stored:
        return tell("No evaluations yet.")
    if as_json:
        for each in stored:
            say_json(each.summary())
        return None
    rows = [
        (
            each.id,
            f"{each.started_at:%Y-%m-%d %H:%M}",
            each.flow_version + " (trial)" * bool(each.trial),
            each.node or "-",
            len(each.cases),
            *map(each.counts.get, ("errors", "stopped")),
            score_text(each.score),
            each.usage.input_tokens + each.usage.output_tokens,
            "-" if each.cost is None else f"{each.cost:.4g}",
            duration(each.latency(0.5)),
            Path(each.data_set).name,
        )
        for each in stored
    ]
    header = "id UTC version node cases errors stopped score tokens cost median set"
    return say_table([header.split(), *rows])


@evals.command("compare")
@flow_argument
@click.argument("ids", nargs=-1, metavar="[BEFORE AFTER]")
@json_option
def compare_two(flow_file: Path, ids: tuple[str, ...], as_json: bool) -> int:
    """Compare two evaluations, by default the last two.

    It exits with 1 for a regression, or if AFTER has cases with no score.
    """
    history = History(load_outline(flow_file).name)
    chosen = list(map(history.find, ids or [each["id"] for each in history.summaries()[-2:]]))
    if len(chosen) != 2:
        raise AgentsStreamError(
            "A comparison needs two evaluations. Name two IDs, or run `eval` again."
        )
    before, after = chosen if ids else in_order(*chosen)
    if in_order(before, after)[0] is after and before.id != after.id:
        tell(f"{before.id} is the newer one, so this is what going back would do.", "yellow")
    found = compare(before, after)
    if as_json:
        say_json(vars(found) | {"verdict": found.verdict, "before": before.id, "after": after.id})
    else:
        _say_differences(before, after)
        _say_comparison(before, after, found)
    return int(found.verdict == "regression" or not after.is_complete)


def _say_differences(before: Evaluation, after: Evaluation) -> None:
    marks = {"equal": "{}", "delete": "[-{}-]", "insert": "{{+{}+}}"}  # as `git diff --word-diff`
    for each in differences(before, after) or ():
        text = "".join(marks[kind].format(piece) for kind, piece in each.pieces)
        say(f"{'.'.join(each.path)}\n{indent(text.rstrip(), '  ')}\n")


def _say_comparison(before: Evaluation, after: Evaluation, found: Comparison) -> None:
    changed = [
        (one_line(name, 40), score_text(old), score_text(new))
        for name, (old, new) in found.scores.items()
        if old != new
    ]
    means = (score_text(fmean(side)) for side in zip(*found.scores.values(), strict=True))
    say_table([("case", before.id, after.id), *changed, ("score", *means)])
    low, high = found.interval
    say(
        f"\n{found.difference:+.3f} over {plural(len(found.scores), 'case')} "
        f"(95% interval {low:+.3f} to {high:+.3f}): {found.verdict}."
    )
    for each in (before, after):
        if not each.is_complete:
            say(f"{each.id}: {unscored_text(each)}. Those are left out.", "red")
    if found.edited:
        say(f"The data set has changed in {plural(found.edited, 'case')} of these.", "yellow")
    if _scope(before) != _scope(after):
        say(f"{before.id} is of {_scope(before)}, and {after.id} of {_scope(after)}.", "yellow")


def _scope(evaluation: Evaluation) -> str:
    return f"{Path(evaluation.data_set).name} on {evaluation.node or 'the whole flow'}"


@evals.command("export")
@flow_argument
@click.argument("evaluation_id", metavar="ID")
@click.option(
    "--format", "form", type=click.Choice(get_args(Format)), default="csv", show_default=True
)
@click.option("--show", type=click.Choice(list(FILTERS)), default="all", help="Only these cases.")
@click.option("--before", metavar="ID", help="Add the older one's answers, as in a comparison.")
def export_cases(
    flow_file: Path, evaluation_id: str, form: Format, show: Show, before: str | None
) -> None:
    """Print an evaluation's results, one row for each case."""
    rows = stored_rows(History(load_outline(flow_file).name), evaluation_id, before)
    click.echo(export([row.as_json() for row in filter(FILTERS[show], rows)], form), nl=False)


@evals.command()
@flow_argument
@click.option(
    "--set", "set_file", required=True, type=click.Path(path_type=Path), help="YAML or JSON Lines."
)
@click.option(
    "--run", "run_ids", multiple=True, metavar="RUN_ID", help="Add this run, expecting its output."
)
@click.option(
    "--corrections", is_flag=True, help="Add the runs that people corrected in decisions."
)
@click.option("--node", metavar="ID", help="The node to test. By default the set's, or the flow.")
@broker_options
def add(
    flow_file: Path,
    set_file: Path,
    run_ids: tuple[str, ...],
    corrections: bool,
    node: str | None,
    bootstrap: str | None,
) -> None:
    """Add recorded runs, or people's corrections, to a data set."""
    flow = load_and_warn(flow_file)
    node = node or node_of(set_file, flow)
    check_nodes(flow, [node] if node else [])
    if not (run_ids or corrections) or (corrections and not node):
        raise click.UsageError("Give --run, or --corrections with the --node that people correct.")

    async def work(client: Client) -> list[dict[str, Json]]:
        wanted: dict[str, Json] = dict.fromkeys(run_ids)
        for asked in await client.escalations(closed_too=True) if corrections else ():
            if asked.decision and asked.decision.fields:
                wanted[asked.root_run_id] = asked.decision.fields
        cases = []
        for run_id, correction in wanted.items():
            try:
                recording = Recording(await client.history(run_id))
                cases.append(case_of(run_id, recording, flow, node, correction))
            except AgentsStreamError as error:
                if run_id in run_ids:
                    raise AgentsStreamError(f"Run {run_id}: {error}") from None
                tell(f"Run {run_id} is left out: {error}", "yellow")
            else:
                if altered := recording.altered():
                    tell(f"Run {run_id}: masking has altered {', '.join(altered)}.", "yellow")
        return cases

    added = list(add_cases(set_file, with_client(bootstrap, Outline.of(flow), work), flow))
    tell(f"Added {plural(len(added), 'case')} to {set_file}.")
