"""The `monitor` command, which keeps metrics, alerts and a run store from a flow's traces."""

from contextlib import suppress
from pathlib import Path

import click

from agents_stream.cli.common import on_cluster
from agents_stream.cli.options import broker_options, flow_argument, metrics_options
from agents_stream.core.log import log
from agents_stream.monitor.config import MonitorConfig, load_config
from agents_stream.monitor.metrics import MonitorMetrics, health_of
from agents_stream.monitor.service import Monitor
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.worker.health import serve_pages


@click.command()
@flow_argument
@click.option(
    "--rebuild", is_flag=True, help="Delete the store, and fill it again from the trace topic."
)
@metrics_options
@broker_options
def monitor(
    flow_file: Path, rebuild: bool, metrics_port: int, metrics_host: str, bootstrap: str | None
) -> None:
    """Keep metrics, alerts and a run store from FLOW's traces, until SIGTERM or Ctrl-C.

    It follows edits of FLOW, and needs none of its API keys.
    """
    first = load_config(flow_file)

    async def serve(cluster: Cluster, plan: MonitorConfig, *, rebuild: bool) -> MonitorConfig:
        async with Monitor.start(cluster, plan, rebuild=rebuild) as running:
            metrics = MonitorMetrics(running)
            with serve_pages(
                metrics, lambda: health_of(running), metrics_host, metrics_port
            ) as port:
                log.info(
                    "monitor started",
                    flow=plan.flow,
                    rules=len(plan.settings.alerts),
                    store=str(running.store.path),
                    metrics=f"http://{metrics_host}:{port}/metrics",
                )
                log.info("monitor starting afresh", reason=await running.run())
        return running.config

    async def work(cluster: Cluster) -> None:
        plan = await serve(cluster, first, rebuild=rebuild)
        while True:
            plan = await serve(cluster, plan, rebuild=False)

    with suppress(click.Abort):
        on_cluster(bootstrap, work)
    log.info("monitor stopped")
