"""The `eval` command, which scores a flow on a data set."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import run_until_signal
from agents_stream.cli.options import (
    flow_argument,
    json_option,
    local_run_options,
    read_options,
    verbose_option,
)
from agents_stream.cli.progress import progress_bar
from agents_stream.cli.terminal import duration, one_line, say, say_json, say_table, tell
from agents_stream.core.errors import FileError
from agents_stream.core.wording import plural
from agents_stream.evaluation import Evaluation, History, evaluate, load_data_set
from agents_stream.evaluation.junit import junit_xml
from agents_stream.evaluation.listing import case_json
from agents_stream.evaluation.reruns import merged, unscored_cases
from agents_stream.evaluation.sequences import describe
from agents_stream.files.entries import ReadOptions

SHOWN_CASES = 10
_FILE = click.Path(path_type=Path)


@click.command()
@flow_argument
@click.option(
    "--set", "set_file", required=True, type=_FILE, help="YAML, or a format that `run` reads."
)
@read_options
@click.option(
    "--evaluators", "shared", type=_FILE, help="A YAML file of evaluators and simulations."
)
@local_run_options
@click.option("--min-score", type=click.FloatRange(0, 1), help="Exit with 1 below this mean score.")
@click.option("--junit", type=_FILE, help="Write JUnit XML. A case fails below --min-score, or 1.")
@click.option(
    "--rerun", metavar="ID", help="Run only that evaluation's unscored cases, and keep its others."
)
@click.option("--real-tools", is_flag=True, help="Also run tools that are not idempotent.")
@click.option(
    "--parallel", type=click.IntRange(1), default=16, show_default=True, help="Cases at once."
)
@json_option
@verbose_option
def eval(
    flow_file: Path,
    set_file: Path,
    shared: Path | None,
    node: str | None,
    agent_files: tuple[Path, ...],
    min_score: float | None,
    junit: Path | None,
    rerun: str | None,
    real_tools: bool,
    parallel: int,
    as_json: bool,
    **reading: str | None,
) -> int:
    """Score FLOW, or one of its nodes, on a data set, and store the evaluation.

    It exits with 1 if the score is too low, or if any case has an error. Ctrl-C stores the cases
    that have finished.
    """
    flow, agents = load_and_warn(flow_file), list(map(load_and_warn, agent_files))
    history, stop = History(flow.name), asyncio.Event()
    if earlier := history.find(rerun) if rerun else None:
        if node not in (None, earlier.node):
            raise click.UsageError("A rerun is of the same node as before. Leave out --node.")
        node = earlier.node
    data_set = load_data_set(set_file, flow, shared, node=node, options=ReadOptions(**reading))
    for note in data_set.source.notes:
        tell(note, "yellow")
    if earlier:
        data_set = unscored_cases(earlier, flow, data_set)
    with progress_bar(flow.name, len(data_set.cases)) as (bar, task):
        work = evaluate(
            flow,
            data_set,
            node=node,
            agents=agents,
            real_tools=real_tools,
            parallel=parallel,
            on_case=lambda _: bar.advance(task),
            stop=stop,
        )
        evaluation = run_until_signal(_stopping_at_cancel(work, stop))
    if evaluation.counts["stopped"] == len(evaluation.cases):
        raise click.Abort
    if earlier:
        evaluation = merged(earlier, evaluation, history)
    if as_json:
        say_json(evaluation.summary() | {"cases": list(map(case_json, evaluation.cases))})
    else:
        _report(evaluation)
    history.add(evaluation)
    if junit:
        try:
            junit.write_text(junit_xml(evaluation, 1 if min_score is None else min_score), "utf-8")
        except OSError as error:
            raise FileError(f"Can't write {junit}: {error.strerror}. Check --junit.") from None
    if not evaluation.is_complete:
        tell(
            f"{unscored_text(evaluation)}. Add `--rerun {evaluation.id}` to run only those.", "red"
        )
    elif not evaluation.passes(min_score or 0):
        tell(f"The score is below --min-score {min_score:g}.", "red")
    if stop.is_set():
        raise click.Abort
    return int(not evaluation.passes(min_score or 0))


async def _stopping_at_cancel(work: Awaitable[Evaluation], stop: asyncio.Event) -> Evaluation:
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        stop.set()
        return await task


def unscored_text(evaluation: Evaluation) -> str:
    counts, total = evaluation.counts, len(evaluation.cases)
    unscored = f"{total - counts['scored']:,} of {plural(total, 'case')}"
    stopped = f", {counts['stopped']:,} stopped" if counts["stopped"] else ""
    return f"No score for {unscored}: {counts['errors']:,} with errors{stopped}"


def score_text(score: float | None) -> str:
    """Among thousands of cases, one wrong answer must not be rounded to a full score."""
    return "-" if score is None else f"{0.999 if 0.999 < score < 1 else score:.3f}"


def _share_scored(scores: list[float | None]) -> str:
    scored = len(scores) - scores.count(None)
    return f"over {scored:,} of {plural(len(scores), 'case')}" * (None in scores)


def _report(evaluation: Evaluation) -> None:
    weakest = sorted(evaluation.cases, key=lambda case: (not case.errors, case.score or 0))
    imperfect = [case for case in weakest if case.errors or case.score not in (None, 1)]
    for case in imperfect[:SHOWN_CASES]:
        say(f"{one_line(case.name)}  {score_text(case.score)}  {one_line(case.input, 120)}")
        ending = case.cause.message if case.cause else case.output
        if case.has_run:
            say(
                f"  {case.status}: {one_line(ending)}"
                + f"; expected {one_line(case.expected)}" * (case.expected is not None)
            )
        if case.events:
            say(f"  each event: {'; '.join(map(describe, case.events))}")
        for name, grade in case.grades.items():
            if grade.note and grade.score is not None and grade.score < 1:
                say(f"  {name}: {one_line(grade.note, 400)}")
        for error in case.errors:
            say(f"  error: {one_line(error, 600)}", "red")
    for field in evaluation.labelled:
        if matrix := evaluation.confusion(field):
            labels = list(
                dict.fromkeys([*matrix, *(label for row in matrix.values() for label in row)])
            )
            say(f"\n{field}: expected down, actual across")
            say_table(
                [
                    ("", *labels),
                    *((want, *(row.get(got, 0) for got in labels)) for want, row in matrix.items()),
                ]
            )
    say()
    columns = [*evaluation.grades.items(), ("score", [case.score for case in evaluation.cases])]
    means = [*evaluation.scores.values(), evaluation.score]
    say_table(
        [
            (name, score_text(mean), _share_scored(scores))
            for (name, scores), mean in zip(columns, means, strict=True)
        ]
    )
    usage, errors = evaluation.usage, evaluation.counts["errors"]
    cost = "" if evaluation.cost is None else f", cost {evaluation.cost:.4g}"
    if more := evaluation.overhead.input_tokens + evaluation.overhead.output_tokens:
        cost += f", and {plural(more, 'token')} for judges and simulations"
    say(
        f"\n{plural(len(evaluation.cases), 'case')}, {errors:,} with errors; "
        f"{plural(usage.input_tokens + usage.output_tokens, 'token')}{cost}; "
        f"median {duration(evaluation.latency(0.5))}. Stored as {evaluation.id}."
    )
