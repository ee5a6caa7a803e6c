"""The `check` command, which validates a flow file."""

from pathlib import Path

import click

from agents_stream.cli.options import broker_options, flow_argument
from agents_stream.cli.terminal import say, tell
from agents_stream.core.wording import plural
from agents_stream.flow.flow import Flow
from agents_stream.flow.loader import load_flow


@click.command()
@flow_argument
@click.option("--live", is_flag=True, help="Also test the broker, topics, models and open runs.")
@broker_options
def check(flow_file: Path, live: bool, bootstrap: str | None) -> int:
    """Find every problem in FLOW, with its line and its fix."""
    flow = load_and_warn(flow_file)
    say(f"{flow_file} is valid: {plural(len(flow.nodes), 'node')}, version {flow.version}.")
    return _check_live(flow, bootstrap) if live else 0


def load_and_warn(flow_file: Path) -> Flow:
    """Loads a flow and prints its warnings to stderr. Raises FlowError."""
    flow = load_flow(flow_file)
    for warning in flow.warnings:
        tell(str(warning), "yellow")
    return flow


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
