"""The `rollback` command."""

from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.deploy import change_options, report
from agents_stream.cli.options import flow_argument
from agents_stream.flow.outline import load_outline


@click.command()
@flow_argument
@change_options
def rollback(flow_file: Path, timeout: float, as_json: bool, bootstrap: str | None) -> None:
    """End FLOW's canary and shadow, or else return to the version before.

    The file only names the flow. Open runs keep their versions.
    """
    flow = load_outline(flow_file)
    change = with_client(bootstrap, flow, lambda client: client.rollouts.rollback(timeout=timeout))
    report(change, as_json=as_json)
