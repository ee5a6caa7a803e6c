"""The `retire` command."""

from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.deploy import change_options, report
from agents_stream.cli.options import flow_argument
from agents_stream.client.client import Client
from agents_stream.flow.outline import load_outline
from agents_stream.rollouts.deployer import Change


@click.command()
@flow_argument
@click.argument("version")
@change_options
def retire(
    flow_file: Path, version: str, timeout: float, as_json: bool, bootstrap: str | None
) -> None:
    """Move VERSION's open runs to FLOW's current version, when they can't end under their own.

    A run that the current version can't go on with fails as `flow_changed`.
    """

    async def work(client: Client) -> Change:
        return await client.rollouts.retire(version, timeout=timeout)

    report(with_client(bootstrap, load_outline(flow_file), work), as_json=as_json)
