"""The `publish` command, which registers a standalone agent."""

from pathlib import Path

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import on_cluster
from agents_stream.cli.options import broker_options
from agents_stream.cli.terminal import tell
from agents_stream.runtime.kafka import registry


@click.command()
@click.argument("agent_file", metavar="FILE", type=click.Path(path_type=Path))
@broker_options
def publish(agent_file: Path, bootstrap: str | None) -> None:
    """Register a standalone agent's name and schemas, so that any flow can call it."""
    flow = load_and_warn(agent_file)
    card = registry.card_of(flow)
    on_cluster(bootstrap, lambda cluster: registry.publish(cluster, flow))
    tell(f"Published version {card.version} of '{card.name}'.")
    tell(f"Serve it with: agents-stream worker {agent_file}")
