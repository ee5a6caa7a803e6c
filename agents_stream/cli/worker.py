"""The `worker` command, which serves a flow's nodes in one process or several."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import on_cluster
from agents_stream.cli.options import (
    broker_options,
    duration_option,
    flow_argument,
    metrics_options,
)
from agents_stream.cli.processes import supervise
from agents_stream.core.log import log
from agents_stream.flow.flow import Flow
from agents_stream.flow.loader import load_flow
from agents_stream.flow.outline import Outline, load_outline
from agents_stream.runtime.deployments import deploy_keys
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from agents_stream.runtime.kafka.worker.health import serve_health
from agents_stream.runtime.kafka.worker.worker import GRACE_SECONDS, Role, Worker, check_nodes


@click.command()
@flow_argument
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="ID",
    help="Serve only this node. Repeat it for more; `start` reads the input.",
)
@click.option(
    "--follow",
    is_flag=True,
    help="Serve the deployed versions. FLOW then gives only the flow's name and its folder.",
)
@metrics_options
@duration_option(
    "--grace", f"{GRACE_SECONDS:g}s", "How long running calls get to finish after SIGTERM."
)
@click.option(
    "--processes",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Use N cores. Each process has the models' limits to itself, and the next metrics port.",
)
@click.option("--trial", is_flag=True, hidden=True, help="Stop if workers serve another version.")
@click.option(
    "--met-workers", is_flag=True, hidden=True, help="With --trial, count stopped workers too."
)
@broker_options
def worker(processes: int, **options: Any) -> int:
    """Serve FLOW's nodes until SIGTERM or Ctrl-C. Start more workers to scale out."""
    job = _Job(**options)
    if job.follow:
        deploy_keys()  # before a broker is started for nothing
        flow: Flow | Outline = load_outline(job.flow_file)
    else:
        check_nodes(flow := load_and_warn(job.flow_file), job.nodes)
    if processes == 1:
        job.serve(flow)
        return 0
    if isinstance(flow, Flow) and processes > flow.settings.partitions:
        log.warning("more processes than `partitions`, so some may stay idle", processes=processes)
    with nullcontext(job.bootstrap) if job.bootstrap else embedded_broker() as bootstrap:
        verbose = click.get_current_context().meta["verbose"]
        return supervise(replace(job, bootstrap=bootstrap).serve_as, processes, verbose=verbose)


@dataclass(frozen=True)
class _Job:
    """A worker's options, which can be pickled and sent to each of its processes."""

    flow_file: Path
    nodes: tuple[str, ...]
    follow: bool
    metrics_port: int
    metrics_host: str
    grace: float
    trial: bool
    met_workers: bool
    bootstrap: str | None

    def serve_as(self, index: int) -> None:
        port = self.metrics_port and self.metrics_port + index
        load = load_outline if self.follow else load_flow
        replace(self, metrics_port=port).serve(load(self.flow_file))

    def serve(self, flow: Flow | Outline) -> None:
        async def work(cluster: Cluster) -> None:
            running = Worker(cluster, self.grace)
            # The health server starts first, so that it answers while models and memory load.
            with serve_health(running, self.metrics_host, self.metrics_port) as port:
                metrics = f"http://{self.metrics_host}:{port}/metrics"
                log.info("worker starting", metrics=metrics)
                async with self._serving(running, flow):
                    log.info(
                        "worker started",
                        flow=flow.name,
                        version=flow.version if isinstance(flow, Flow) else "as deployed",
                        nodes=",".join(self.nodes) or "all",
                        metrics=metrics,
                    )
                    with suppress(asyncio.CancelledError):
                        await asyncio.shield(running.failure)
                    log.info("worker stopping", grace_seconds=self.grace)

        with suppress(click.Abort):
            on_cluster(self.bootstrap, work)
        log.info("worker stopped")

    def _serving(
        self, running: Worker, flow: Flow | Outline
    ) -> AbstractAsyncContextManager[object]:
        if isinstance(flow, Outline):
            from agents_stream.rollouts.follower import Follower

            return Follower(running, flow.name, self.flow_file.parent, self.nodes or None).serving()
        as_trial = Role.TRIAL if self.bootstrap or self.met_workers else Role.LOCAL_TRIAL
        return running.serving(
            flow, self.nodes or None, role=as_trial if self.trial else Role.WORKER
        )
