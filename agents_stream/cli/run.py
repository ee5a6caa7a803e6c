import asyncio
import time
from contextlib import closing
from pathlib import Path

import click

from agents_stream.batch.runner import BatchRunner, Standing
from agents_stream.batch.spool import Spool
from agents_stream.batch.writer import check_output, check_room, write_results
from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import on_cluster
from agents_stream.cli.options import broker_options, flow_argument, input_options
from agents_stream.cli.progress import progress_bar
from agents_stream.cli.terminal import duration, memory_summary, one_line, tell
from agents_stream.core.component import parse_duration
from agents_stream.core.wording import plural
from agents_stream.files.entries import ReadOptions
from agents_stream.files.reader import open_input
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.operations.feed import Feed, Inlet
from agents_stream.runtime.worker import serve

SHOWN_FAILURES = 10
GRACE_SECONDS = 5


@click.command()
@flow_argument
@input_options
@click.option(
    "--output",
    type=click.Path(path_type=Path, allow_dash=True),
    help="A .csv, .tsv, .xlsx, .parquet, .json or .jsonl file. By default, JSON Lines on stdout.",
)
@click.option("--restart", is_flag=True, help="Run every row again, though a batch is unfinished.")
@click.option(
    "--wait",
    type=parse_duration,
    default="1m",
    show_default=True,
    metavar="DURATION",
    help="Sit out delays and timeouts that end within this.",
)
@broker_options
def run(
    flow_file: Path,
    input_file: Path,
    output: Path | None,
    restart: bool,
    wait: float,
    bootstrap: str | None,
    **reading: str | None,
) -> int:
    """Start workers, send a file through FLOW, and write the results in input order.

    If it is interrupted, repeat the command: no finished row is run again.
    """
    began = time.monotonic()
    flow = load_and_warn(flow_file)
    output = None if str(output) == "-" else output
    check_output(output, input_file)
    with open_input(input_file, flow.expected_row, ReadOptions(**reading)) as file:
        digest, spool = file.digest(), Spool(file.rows())

    async def work(cluster: Cluster) -> None:
        async with (
            serve(cluster, flow, upstream=False, grace=GRACE_SECONDS) as worker,
            Feed(cluster, flow.name, await Inlet.open(cluster, flow.name), digest) as feed,
        ):
            await feed.begin(file.name, restart=restart)
            if feed.resumed:
                tell(
                    f"Resuming {file.name}: {plural(feed.progress.rows_sent, 'row')} already sent."
                )
            try:
                await _show_progress(
                    BatchRunner(flow, worker, feed, spool, wait), flow.name, spool.total
                )
            except asyncio.CancelledError:
                tell(f"Stopping at {spool.finished:,} of {spool.total:,}. Repeat this to resume.")
                raise
            await asyncio.to_thread(
                write_results, spool, output, for_excel=file.encoding != "utf-8"
            )
            if spool.finished == spool.total:
                await feed.finish()

    with closing(spool):
        check_room(output, spool.total)
        if spool.total:
            on_cluster(bootstrap, work)
        else:
            write_results(spool, output)
        _summarize(spool, flow_file, time.monotonic() - began)
    return 3 if spool.finished < spool.total else 1 if spool.outcomes["failed"] else 0


async def _show_progress(runner: BatchRunner, name: str, total: int) -> None:
    with progress_bar(name, total) as (bar, task):

        def show(now: Standing) -> None:
            note = "paused" if now.paused else f"{now.waiting:,} waiting" if now.waiting else ""
            bar.update(task, completed=now.finished, description=note)

        await runner.run(show)


def _summarize(spool: Spool, flow_file: Path, seconds: float) -> None:
    outcomes, usage, waiting = spool.outcomes, spool.usage, spool.total - spool.finished
    for result in spool.failures(SHOWN_FAILURES):
        assert result.error and result.origin.row
        row, error = result.origin.row, result.error
        where = f"Row {row.number} (line {row.line}) failed at '{error.node}'"
        tell(f"{where}: {one_line(error.message, 500)}", "red")
    counts = [f"{outcomes[status]:,} {status}" for status in ("succeeded", "blocked", "failed")]
    counts += [f"{waiting:,} waiting"] * bool(waiting)
    tell(f"{plural(spool.total, 'row')} in {duration(seconds)}: {', '.join(counts)}.")
    tell(
        f"{plural(usage.model_calls, 'model call')}, {usage.input_tokens:,} input tokens, "
        f"{usage.output_tokens:,} output tokens."
    )
    if usage.memory_answers:
        tell(memory_summary(usage.memory_answers, usage.audits, usage.audits_agreed))
    if outcomes["failed"]:
        tell(f"See all failures with: agents-stream dead list {flow_file}")
    if waiting:
        tell(f"See what waits for a person with: agents-stream review list {flow_file}")
        tell("Repeat this command later to finish the batch.")
