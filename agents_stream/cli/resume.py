from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.control import place_of, signature_options, tell_workers
from agents_stream.cli.options import broker_options, flow_argument
from agents_stream.cli.terminal import tell
from agents_stream.flow.outline import load_outline


@click.command()
@flow_argument
@click.option("--node", metavar="ID", help="End only this node's pause.")
@signature_options
@broker_options
def resume(flow_file: Path, node: str | None, bootstrap: str | None, **signed: str | None) -> None:
    """End FLOW's pause, and those of its nodes. Held steps go on from where they were."""
    flow = load_outline(flow_file)
    applied = with_client(bootstrap, flow, lambda client: client.resume(node, **signed))
    what = place_of(flow.name, node)
    if not applied.control:
        return tell(f"{what} has not been paused, so nothing was changed.")
    tell(f"{what} is resumed.")
    return tell_workers(applied)
