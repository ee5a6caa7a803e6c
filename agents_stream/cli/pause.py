from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.control import place_of, signature_options, tell_workers
from agents_stream.cli.options import broker_options, flow_argument
from agents_stream.cli.terminal import tell
from agents_stream.flow.outline import load_outline


@click.command()
@flow_argument
@click.option("--node", metavar="ID", help="Pause only this node. `start` holds new events.")
@signature_options
@broker_options
def pause(flow_file: Path, node: str | None, bootstrap: str | None, **signed: str | None) -> None:
    """Let no model or tool call begin in FLOW until `resume`, even in a step under way.

    Events wait, and people's decisions are still taken in. It holds through restarts.
    """
    flow = load_outline(flow_file)
    applied = with_client(bootstrap, flow, lambda client: client.pause(node, **signed))
    what = place_of(flow.name, node)
    if not applied.control:
        return tell(f"{what} is paused already. `status` says by whom.")
    tell(f"{what} is paused. Calls that are under way finish.")
    return tell_workers(applied)
