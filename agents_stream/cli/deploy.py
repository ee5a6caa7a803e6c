"""The `deploy` command, and how the commands that change a deployment report it."""

from pathlib import Path

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import with_client
from agents_stream.cli.options import (
    Command,
    broker_options,
    duration_option,
    explained,
    flow_argument,
    json_option,
    parse_amount,
)
from agents_stream.cli.terminal import money, percent, say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.client.rollouts import MOST_RUNS, SHADOW_RUNS, WORKERS_SECONDS
from agents_stream.core.component import parse_share
from agents_stream.core.errors import FlowError
from agents_stream.core.wording import plural
from agents_stream.flow.outline import Outline
from agents_stream.rollouts.deployer import Change
from agents_stream.runtime.deployments import Deployment, RollbackRule


def change_options(command: Command) -> Command:
    timeout = duration_option(
        "--timeout",
        f"{WORKERS_SECONDS // 60}m",
        "How long running workers get to load it, and to confirm.",
    )
    return timeout(json_option(broker_options(command)))


@click.command()
@flow_argument
@click.option(
    "--share",
    type=explained(parse_share),
    metavar="N%",
    help="Give it only this share, as a canary.",
)
@click.option(
    "--max-failures",
    type=explained(parse_share),
    metavar="N%",
    help="Roll the canary back if more of its runs fail.",
)
@click.option(
    "--max-cost",
    type=explained(parse_amount),
    metavar="AMOUNT",
    help="Roll the canary back if its runs cost more on average.",
)
@click.option(
    "--min-runs",
    type=click.IntRange(1),
    metavar="N",
    help="Apply those limits once this many have finished; by default 20.",
)
@click.option(
    "--shadow", is_flag=True, help="Only run it on copies of live events, with no effects."
)
@click.option(
    "--max-runs",
    type=click.IntRange(1, MOST_RUNS),
    metavar="N",
    help=f"Stop the shadow after this many runs; by default {SHADOW_RUNS:,}.",
)
@click.option(
    "--budget",
    type=explained(parse_amount),
    metavar="AMOUNT",
    help="Stop the shadow once it has cost this much.",
)
@change_options
def deploy(
    flow_file: Path,
    share: float | None,
    max_failures: float | None,
    max_cost: float | None,
    min_runs: int | None,
    shadow: bool,
    max_runs: int | None,
    budget: float | None,
    timeout: float,
    as_json: bool,
    bootstrap: str | None,
) -> None:
    """Store FLOW's version in Kafka, and give it all new runs. Open runs keep their versions.

    It is signed with AGENTS_STREAM_DEPLOY_KEY, and served by `worker --follow`.
    """
    has_limit = max_failures is not None or max_cost is not None
    for is_wrong, rule in (
        (shadow and share is not None, "Give either --share or --shadow."),
        (share == 0, "--share must be above 0%. `rollback` ends a canary."),
        (has_limit and share is None, "--max-failures and --max-cost go with --share."),
        (min_runs and not has_limit, "--min-runs goes with --max-failures or --max-cost."),
        ((max_runs or budget) and not shadow, "--max-runs and --budget go with --shadow."),
    ):
        if is_wrong:
            raise click.UsageError(rule)
    try:
        flow = load_and_warn(flow_file)
    except FlowError as error:
        if "is not set" in str(error):
            tell("A credential can have any value here, and no fallback: workers use their own.")
        raise

    async def work(client: Client) -> Change:
        rollouts = client.rollouts
        if shadow:
            runs = max_runs or SHADOW_RUNS
            return await rollouts.shadow(flow, max_runs=runs, budget=budget, timeout=timeout)
        if share is None:
            return await rollouts.deploy(flow, timeout=timeout)
        return await rollouts.canary(
            flow,
            share=share,
            max_failures=max_failures,
            max_cost=max_cost,
            min_runs=min_runs or RollbackRule().min_runs,
            timeout=timeout,
        )

    report(with_client(bootstrap, Outline.of(flow), work), as_json=as_json)


def report(change: Change, *, as_json: bool) -> None:
    for note in change.notes:
        tell(note, "yellow")
    if as_json:
        return say_json(change)
    deployment = change.deployment
    done = {"rollback": "Rolled back", "retire": "Retired"}.get(deployment.action, "Deployed")
    say(f"{done} version {deployment.version} of '{deployment.flow}'.")
    for line in describe_live(deployment):
        say(line)
    if change.variables:
        say(f"It stores the values of {', '.join(change.variables)}.")
    if change.credentials:
        say(f"Workers fill in {', '.join(change.credentials)}.")
    if change.workers:
        return say(f"Confirmed by {plural(change.workers, 'worker')}.")
    return tell(
        "No worker is running, so none has tried to load it. Start `worker --follow`.", "yellow"
    )


def describe_live(deployment: Deployment) -> list[str]:
    if canary := deployment.canary:
        lines = [
            f"{canary.version} takes {percent(canary.share)} of new runs, and "
            f"{deployment.current} the rest."
        ]
        lines += [_describe_rule(canary.rule)] if canary.rule else []
    else:
        lines = [f"{deployment.current} takes all new runs."]
    if shadow := deployment.shadow:
        cost = f", or until it has cost {money(shadow.budget)}" if shadow.budget else ""
        lines.append(f"{shadow.version} shadows up to {plural(shadow.max_runs, 'run')}{cost}.")
    return lines


def _describe_rule(rule: RollbackRule) -> str:
    limits = [] if rule.max_failures is None else [f"over {percent(rule.max_failures)} fail"]
    limits += [] if rule.max_cost is None else [f"they cost over {rule.max_cost:g} each"]
    after = plural(rule.min_runs, "finished run")
    return f"From {after} on, it is rolled back if {' or '.join(limits)}."
