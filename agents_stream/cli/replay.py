"""The `replay` command."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import on_cluster
from agents_stream.cli.comparisons import say_change, say_summary
from agents_stream.cli.options import (
    broker_options,
    duration_option,
    explained,
    flow_argument,
    json_option,
    parse_amount,
    parse_moment,
)
from agents_stream.cli.progress import progress_bar
from agents_stream.cli.terminal import say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.client.rollouts import MOST_RUNS, SHADOW_RUNS
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.wording import plural
from agents_stream.evaluation.capture import add_changed_runs, check_data_set
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.flow.prices import check_prices
from agents_stream.rollouts.differences import RunComparison
from agents_stream.rollouts.replay import RealReplay, Replay
from agents_stream.runtime.concurrency import cancel_and_wait, checking
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.worker.worker import Role, serve


@click.command()
@flow_argument
@click.option(
    "--since",
    type=explained(parse_moment),
    required=True,
    metavar="WHEN",
    help="Runs that began since a time, or within a duration such as 2h.",
)
@click.option("--until", type=explained(parse_moment), metavar="WHEN", help="And before this.")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice(["succeeded", "blocked", "failed"], case_sensitive=False),
    help="Only runs that ended so. Repeat it for more.",
)
@click.option(
    "--limit",
    type=click.IntRange(1, MOST_RUNS),
    metavar="N",
    help=f"Only the newest N. By default {MOST_RUNS:,}, or {SHADOW_RUNS:,} with --shadow.",
)
@click.option("--shadow", is_flag=True, help="Run them in this process, with no effects.")
@click.option("--compare", is_flag=True, help="List the runs whose answer changes.")
@click.option(
    "--budget",
    type=explained(parse_amount),
    metavar="AMOUNT",
    help="With --shadow, stop at this cost.",
)
@click.option(
    "--add-to",
    type=click.Path(path_type=Path),
    metavar="SET",
    help="Add the changed runs to this data set, which is YAML or JSON Lines.",
)
@click.option(
    "--expect",
    type=click.Choice(["old", "new"]),
    help="Which answer those cases expect; by default the old.",
)
@click.option("--yes", is_flag=True, help="Start real runs without asking.")
@duration_option("--wait", "1m", "Stop waiting for real runs once none has ended for this long.")
@json_option
@broker_options
def replay(flow_file: Path, bootstrap: str | None, **options: Any) -> int:
    """Run past events under FLOW. Without --shadow it asks, and then starts real runs."""
    job = _Job(load_and_warn(flow_file), **options)
    job.check()
    found, unfinished = on_cluster(bootstrap, job.run)
    if not job.as_json and found:
        job.summarize(found)
    has_failed = not job.shadow and any(each.new.status == "failed" for each in found)
    return 3 if unfinished else int(has_failed)


@dataclass
class _Job:
    flow: Flow
    since: datetime
    until: datetime | None
    statuses: tuple[str, ...]
    limit: int | None
    shadow: bool
    compare: bool
    budget: float | None
    add_to: Path | None
    expect: str | None
    yes: bool
    wait: float
    as_json: bool

    def check(self) -> None:
        if self.budget and not self.shadow:
            raise click.UsageError("--budget goes with --shadow. Use --limit for real runs.")
        if self.expect and not self.add_to:
            raise click.UsageError("--expect goes with --add-to.")
        if self.budget:
            check_prices(self.flow)
        if self.add_to:
            check_data_set(self.add_to, self.flow)

    async def run(self, cluster: Cluster) -> tuple[list[RunComparison], int]:
        """Returns the comparisons, and how many real runs have yet to end."""
        async with Client(Outline.of(self.flow), cluster) as client:
            limit = self.limit or (SHADOW_RUNS if self.shadow else MOST_RUNS)
            past = await client.rollouts.replay(
                self.flow, since=self.since, until=self.until, statuses=self.statuses, limit=limit
            )
            _describe(past)
            real = await self._confirm(past) if past.runs and not self.shadow else None
            total = len(real.originals) if real else len(past.runs)
            if not total:
                return [], 0
            running = self._run_really(cluster, client, real) if real else past.shadow(self.budget)
            found = []
            async with aclosing(running):
                with progress_bar(self.flow.name, total) as (bar, task):
                    async for each in running:
                        found.append(each)
                        bar.advance(task)
            order = {run.result.run_id: index for index, run in enumerate(past.runs)}
            found.sort(key=lambda each: order[each.run_id])
            self._list(found)
            if rest := total - len(found):
                why = "have yet to end, and go on" if real else "were not run: the budget is spent"
                tell(f"{rest:,} of {plural(total, 'run')} {why}.", "yellow")
            if self.add_to:
                await self._add(client, found, self.add_to)
            return found, rest if real else 0

    def summarize(self, found: list[RunComparison]) -> None:
        if self.compare:
            return say_summary(found)
        endings = Counter(each.new.status for each in found)
        counts = ", ".join(f"{count:,} {status}" for status, count in endings.most_common())
        return say(f"{plural(len(found), 'run')}: {counts}. --compare lists what has changed.")

    async def _confirm(self, past: Replay) -> RealReplay:
        real = await past.prepare()
        for why, count in real.left_out.items():
            tell(f"Left out: {plural(count, 'run')} that {why}.", "yellow")
        if real.originals and not self.yes:
            question = (
                "Tools will be called again, with new idempotency keys, people will be asked "
                f"again, and results will be published. Start {plural(len(real.originals), 'run')} "
                f"under version {self.flow.version}?"
            )
            with suppress(click.Abort):  # nobody is there to answer
                if await asyncio.to_thread(click.confirm, question, err=True):
                    return real
            raise AgentsStreamError("Nothing was started. Add --shadow to only compare, or --yes.")
        return real

    async def _run_really(
        self, cluster: Cluster, client: Client, real: RealReplay
    ) -> AsyncGenerator[RunComparison, None]:
        async with AsyncExitStack() as stack:
            worker = None
            if not real.is_deployed:  # as `run` does
                serving = serve(cluster, self.flow, upstream=False, grace=5, role=Role.TRIAL)
                worker = await stack.enter_async_context(serving)
            handles = await client.rollouts.start(real)
            tell(f"Started {plural(len(handles), 'run')}. Results name originals in `replay_of`.")
            ends = [asyncio.create_task(handle.result()) for handle in handles]
            stack.push_async_callback(cancel_and_wait, ends)
            with suppress(TimeoutError):
                for end in asyncio.as_completed(ends):
                    async with asyncio.timeout(self.wait):
                        result = await (checking(end, worker.raise_if_failed) if worker else end)
                    yield real.compare(result)

    def _list(self, found: list[RunComparison]) -> None:
        for each in found:
            if self.as_json:
                say_json(each)
            elif self.compare and each.verdict == "changed":
                say_change(each)

    async def _add(self, client: Client, found: list[RunComparison], data_set: Path) -> None:
        changed = [each for each in found if each.verdict == "changed"]
        expect_new = self.expect == "new"
        added, notes = await add_changed_runs(client, self.flow, changed, data_set, new=expect_new)
        for note in notes:
            tell(note, "yellow")
        tell(f"Added {plural(added, 'case')} to {data_set}.")


def _describe(past: Replay) -> None:
    found, have = len(past.runs) + past.expired, "has" if past.expired == 1 else "have"
    tell(
        f"Found {plural(found, 'finished run')} since {past.since:%Y-%m-%d %H:%M:%S %Z}. "
        f"{plural(past.expired, 'event')} of those {have} expired.",
        "yellow" if past.expired else None,
    )
    if past.beyond_limit:
        tell(f"--limit leaves out {plural(past.beyond_limit, 'older run')}.", "yellow")
    if past.cut_at:
        tell(
            f"Results from before {past.cut_at:%Y-%m-%d %H:%M:%S} UTC may have expired too. Their "
            "runs can be neither counted nor replayed.",
            "yellow",
        )
