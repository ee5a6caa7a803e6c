"""The `evals` commands, for stored evaluations and for adding runs to a data set."""

from pathlib import Path

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import with_client
from agents_stream.cli.eval import score_text
from agents_stream.cli.options import broker_options, flow_argument, json_option
from agents_stream.cli.terminal import duration, one_line, say, say_json, say_table, tell
from agents_stream.client.client import Client
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import plural
from agents_stream.evaluation import History, compare
from agents_stream.evaluation.capture import case_of, node_of
from agents_stream.evaluation.case_files import add_cases
from agents_stream.evaluation.recording import Recording
from agents_stream.flow.outline import Outline, load_outline
from agents_stream.runtime.kafka.worker.worker import check_nodes


@click.group()
def evals() -> None:
    """List or compare stored evaluations, or add production runs to a data set."""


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
            each.flow_version,
            each.node or "-",
            len(each.cases),
            score_text(each.score),
            each.usage.input_tokens + each.usage.output_tokens,
            "-" if each.cost is None else f"{each.cost:.4g}",
            duration(each.latency(0.5)),
        )
        for each in stored
    ]
    return say_table(
        [("id", "UTC", "version", "node", "cases", "score", "tokens", "cost", "median"), *rows]
    )


@evals.command("compare")
@flow_argument
@click.argument("ids", nargs=-1, metavar="[BEFORE AFTER]")
@json_option
def compare_two(flow_file: Path, ids: tuple[str, ...], as_json: bool) -> int:
    """Compare two evaluations, by default the last two. A regression exits with 1."""
    history = History(load_outline(flow_file).name)
    chosen = list(map(history.find, ids)) if ids else history.all()[-2:]
    if len(chosen) != 2:
        raise AgentsStreamError(
            "A comparison needs two evaluations. Name two IDs, or run `eval` again."
        )
    found = compare(*chosen)
    if as_json:
        say_json(vars(found) | {"verdict": found.verdict})
    else:
        changed = [
            (one_line(name, 40), score_text(old), score_text(new))
            for name, (old, new) in found.scores.items()
            if old != new
        ]
        say_table(
            [
                ("case", *(each.id for each in chosen)),
                *changed,
                ("score", *(score_text(each.score) for each in chosen)),
            ]
        )
        low, high = found.interval
        say(
            f"\n{found.difference:+.3f} over {plural(len(found.scores), 'case')} "
            f"(95% interval {low:+.3f} to {high:+.3f}): {found.verdict}."
        )
    return int(found.verdict == "regression")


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
