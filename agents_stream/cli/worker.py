import asyncio
from contextlib import suppress
from pathlib import Path

import click
import structlog

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import on_cluster
from agents_stream.cli.options import broker_options, flow_argument, metrics_options
from agents_stream.core.component import parse_duration
from agents_stream.runtime.health import serve_health
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.worker import GRACE_SECONDS, check_nodes, serve

log = structlog.get_logger()


@click.command()
@flow_argument
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="ID",
    help="Serve only this node. Repeat it for more; `start` reads the input.",
)
@metrics_options
@click.option(
    "--grace",
    type=parse_duration,
    default=f"{GRACE_SECONDS:g}s",
    show_default=True,
    metavar="DURATION",
    help="How long running calls get to finish after SIGTERM.",
)
@broker_options
def worker(
    flow_file: Path,
    nodes: tuple[str, ...],
    metrics_port: int,
    metrics_host: str,
    grace: float,
    bootstrap: str | None,
) -> None:
    """Serve FLOW's nodes until SIGTERM or Ctrl-C. Start more workers to scale out."""
    flow = load_and_warn(flow_file)
    check_nodes(flow, nodes)

    async def work(cluster: Cluster) -> None:
        async with serve(cluster, flow, nodes or None, grace=grace) as running:
            with serve_health(running, metrics_host, metrics_port) as port:
                log.info(
                    "worker started",
                    flow=flow.name,
                    version=flow.version,
                    nodes=",".join(nodes) or "all",
                    metrics=f"http://{metrics_host}:{port}/metrics",
                )
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(running.failure)
                log.info("worker stopping", grace_seconds=grace)

    with suppress(click.Abort):
        on_cluster(bootstrap, work)
    log.info("worker stopped")
