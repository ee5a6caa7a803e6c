import asyncio
import time
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from pathlib import Path

import click

from agents_stream.batch.runner import BatchRunner, Limits
from agents_stream.batch.spool import Spool
from agents_stream.batch.writer import check_output, check_room, write_results
from agents_stream.cli.batch_progress import run_with_progress
from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import on_cluster
from agents_stream.cli.estimate import show_estimate, try_sample
from agents_stream.cli.options import (
    broker_options,
    duration_option,
    flow_argument,
    input_options,
)
from agents_stream.cli.terminal import duration, memory_summary, money, one_line, tell
from agents_stream.core.wording import plural
from agents_stream.engine.controls import Cancel
from agents_stream.files.entries import ReadOptions
from agents_stream.files.reader import open_input
from agents_stream.flow.flow import Flow
from agents_stream.flow.prices import check_prices
from agents_stream.runtime.events import EventEncoder
from agents_stream.runtime.kafka.batch_producer import BatchProducer
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.deploy_log import followers, read_deploy_log
from agents_stream.runtime.kafka.runtime import KafkaRuntime
from agents_stream.runtime.kafka.worker.worker import Role, Worker, serve

SHOWN_FAILURES = 10
GRACE_SECONDS = 5
# A smaller batch is over before anyone could cancel it by its ID.
NAMED_FROM_ROWS = 100


@click.command()
@flow_argument
@input_options
@click.option(
    "--output",
    type=click.Path(path_type=Path, allow_dash=True),
    help="A .csv, .tsv, .xlsx, .parquet, .json or .jsonl file. By default, JSON Lines on stdout.",
)
@click.option("--restart", is_flag=True, help="Run every row again, though a batch is unfinished.")
@duration_option("--wait", "1m", "Sit out delays and timeouts that end within this.")
@click.option(
    "--budget",
    type=click.FloatRange(0, min_open=True),
    metavar="AMOUNT",
    help="Start no more rows once the batch has cost this much, by the models' `price`.",
)
@click.option(
    "--estimate", is_flag=True, help="Run only a sample, and predict what the rest takes."
)
@click.option(
    "--sample", type=click.IntRange(1, 10_000), help="Rows for --estimate; by default 100."
)
@click.option("--json", "as_json", is_flag=True, help="Print the estimate as JSON.")
@broker_options
def run(
    flow_file: Path,
    input_file: Path,
    output: Path | None,
    restart: bool,
    wait: float,
    budget: float | None,
    estimate: bool,
    sample: int | None,
    as_json: bool,
    bootstrap: str | None,
    **reading: str | None,
) -> int:
    """Start workers, send a file through FLOW, and write the results in input order.

    If it is interrupted, repeat the command: no finished row is run again.
    """
    began = time.monotonic()
    if (sample or as_json) and not estimate:
        raise click.UsageError("--sample and --json go with --estimate.")
    flow = load_and_warn(flow_file)
    if budget:
        check_prices(flow)
    output = None if str(output) == "-" else output
    check_output(output, input_file)
    with open_input(input_file, flow.expected_row, ReadOptions(**reading)) as file:
        digest, spool = file.digest(), Spool(file.all_rows())
    for note in file.notes():
        tell(note, "yellow")

    async def work(cluster: Cluster) -> tuple[int, Cancel | None]:
        async with (
            await _own_worker(cluster, flow) as worker,
            BatchProducer(
                cluster, flow, await EventEncoder.open(KafkaRuntime(cluster), flow.name), digest
            ) as feed,
        ):
            await feed.begin(file.name, restart=restart)
            runner = BatchRunner(flow, worker, feed, spool, Limits(wait, budget))
            if spool.total >= NAMED_FROM_ROWS:
                tell(f"Batch {feed.progress.batch}.")
            if feed.resumed:
                tell(f"Resuming {file.name}: {plural(runner.started, 'row')} already sent.")
            if estimate:
                show_estimate(await try_sample(runner, sample), as_json=as_json)
                return runner.started, runner.cancel
            await run_with_progress(runner)
            await asyncio.to_thread(
                write_results, spool, output, for_excel=file.encoding != "utf-8"
            )
            if spool.finished == spool.total or runner.cancel:
                await feed.finish()
            return runner.started, runner.cancel

    with closing(spool):
        check_room(output, spool.total)
        started, cancel = on_cluster(bootstrap, work) if spool.total else (0, None)
        _report_failures(spool)
        if estimate:
            return 1 if spool.outcomes["failed"] else 0
        if not spool.total:
            write_results(spool, output)
        _summarize(spool, started, time.monotonic() - began)
        if cancel:
            tell(f"{cancel} Repeating this command starts a new batch, with every row.", "yellow")
            return 1
        _advise(spool, started, flow)
    return 3 if spool.finished < spool.total else 1 if spool.outcomes["failed"] else 0


async def _own_worker(cluster: Cluster, flow: Flow) -> AbstractAsyncContextManager[Worker | None]:
    """A deployed flow's rows are left to its workers."""
    if not (head := (await read_deploy_log(cluster, flow.name)).head):
        return serve(cluster, flow, upstream=False, grace=GRACE_SECONDS, role=Role.TRIAL)
    is_other = head.serving != [flow.version]
    other = f" This file is version {flow.version}." if is_other else ""
    under = " or ".join(head.serving)
    tell(
        f"'{flow.name}' is deployed, so its workers run the rows, under {under}.{other}",
        "yellow" if is_other else None,
    )
    if not await followers(cluster, flow.name):
        tell("None is running, so the rows will wait. Start `worker --follow`.", "yellow")
    return nullcontext()


def _report_failures(spool: Spool) -> None:
    for result in spool.failures(SHOWN_FAILURES):
        assert result.error and result.origin.row
        row, error = result.origin.row, result.error
        where = f"Row {row.number} (line {row.line}) failed at '{error.node}'"
        tell(f"{where}: {one_line(error.message, 500)}", "red")


def _summarize(spool: Spool, started: int, seconds: float) -> None:
    usage = spool.usage
    counts = [f"{spool.outcomes[end]:,} {end}" for end in ("succeeded", "blocked", "failed")]
    unfinished = {"waiting": started - spool.finished, "not started": spool.total - started}
    counts += [f"{count:,} {state}" for state, count in unfinished.items() if count]
    tell(f"{plural(spool.total, 'row')} in {duration(seconds)}: {', '.join(counts)}.")
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    cost = f", costing {money(usage.cost)}" if usage.cost else ""
    tell(
        f"{plural(usage.model_calls, 'model call')}, {usage.input_tokens:,} input tokens{cached}, "
        f"{usage.output_tokens:,} output tokens{cost}."
    )
    if usage.memory_answers:
        tell(memory_summary(usage.memory_answers, usage.audits, usage.audits_agreed))
    if usage.memory_settled:
        tell(f"Memory settled {plural(usage.memory_settled, 'answer')} for a writer to finish.")


def _advise(spool: Spool, started: int, flow: Flow) -> None:
    if others := spool.finished - spool.versions[flow.version]:
        tell(f"{plural(others, 'row')} began under another version of the flow.", "yellow")
    if mixed := spool.continued_elsewhere:
        tell(
            f"{plural(mixed, 'row')} changed version midway, so steps ran under different files. "
            "Run the batch again for one version's results.",
            "yellow",
        )
    if spool.outcomes["failed"]:
        tell(f"See all failures with: agents-stream dead list {flow.path}")
    if started > spool.finished:
        if any(each.may_escalate for each in flow.family()):
            tell(f"See what waits for a person with: agents-stream review list {flow.path}")
        tell("Repeat this command later to finish the batch.")
    if started < spool.total:
        tell("The budget is used up. To go on, repeat this with a higher --budget, or with none.")
