"""The `check` command, which validates a flow file."""

from pathlib import Path

import click
from click.core import ParameterSource

from agents_stream.cli.options import broker_options, flow_argument
from agents_stream.cli.terminal import say, tell
from agents_stream.core.errors import BrokerError, Problem, SetupError
from agents_stream.core.wording import plural
from agents_stream.flow.flow import Flow
from agents_stream.flow.loader import load_flow
from agents_stream.flow.setup_check import all_warnings


@click.command()
@flow_argument
@click.option("--live", is_flag=True, help="Also test the broker, topics, models and open runs.")
@broker_options
def check(flow_file: Path, live: bool, bootstrap: str | None) -> int:
    """Find every problem in FLOW, with its line and its fix.

    With --bootstrap, it also warns of the open runs that FLOW would fail.
    """
    warnings = all_warnings(flow := load_flow(flow_file))
    source = click.get_current_context().get_parameter_source("bootstrap")
    if bootstrap and source is ParameterSource.COMMANDLINE and not live:
        warnings += _warnings_of_open_runs(flow, bootstrap)
    for warning in warnings:
        tell(str(warning), "yellow")
    verdict = f"{flow_file} is valid: {plural(len(flow.nodes), 'node')}, version {flow.version}."
    say(verdict + f" See the {plural(len(warnings), 'warning')} above." * bool(warnings))
    return _check_live(flow, bootstrap) if live else 0


def load_and_warn(flow_file: Path) -> Flow:
    """Loads a flow and prints its warnings to stderr. Raises FlowError."""
    flow = load_flow(flow_file)
    for warning in flow.warnings:
        tell(str(warning), "yellow")
    return flow


def _warnings_of_open_runs(flow: Flow, bootstrap: str) -> list[Problem]:
    from agents_stream.cli import logs
    from agents_stream.cli.common import on_cluster
    from agents_stream.runtime.kafka.cluster import Cluster
    from agents_stream.runtime.kafka.stranding import OpenRuns, pinned_versions

    logs.configure(verbose=click.get_current_context().meta["verbose"])

    async def work(cluster: Cluster) -> list[Problem]:
        pinned, found = await pinned_versions(cluster, flow.name), []
        for member in flow.family():
            found += (await OpenRuns.read(cluster, member.name, pinned)).warnings(member)
        return found

    try:
        return on_cluster(bootstrap, work)
    except (BrokerError, SetupError) as error:
        return [flow.warning_at((), f"open runs were not checked. {error}")]


def _check_live(flow: Flow, bootstrap: str | None) -> int:
    from agents_stream.cli import logs
    from agents_stream.cli.common import on_cluster
    from agents_stream.runtime.kafka.cluster import Cluster
    from agents_stream.runtime.kafka.live_check import check_live

    logs.configure(verbose=click.get_current_context().meta["verbose"])

    async def work(cluster: Cluster) -> int:
        status = 0
        async for finding in check_live(cluster, flow):
            color = {"ok": None, "note": "yellow", "error": "red"}[finding.level]
            say(f"{finding.level}: {finding.message}", color)
            status = 2 if finding.level == "error" else status
        return status

    return on_cluster(bootstrap, work)
