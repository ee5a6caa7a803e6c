"""The `studio` command, which serves the web studio and starts its workers and monitor."""

from contextlib import suppress
from pathlib import Path

import click

from agents_stream.cli.common import on_cluster
from agents_stream.cli.options import broker_options, flow_argument
from agents_stream.cli.terminal import say, tell
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.studio.access import LOOPBACK, Access
from agents_stream.studio.server import DEFAULT_PORT, link_to, listen, serve
from agents_stream.studio.services import Service
from agents_stream.studio.studio import Studio
from agents_stream.studio.workspace import Workspace


@click.command()
@flow_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"By default {DEFAULT_PORT}, or a free one if that is taken.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    envvar="AGENTS_STREAM_STUDIO_HOSTS",
    show_envvar=True,
    metavar="NAME",
    help="A name that browsers reach it by, beside localhost. Repeat it for more.",
)
@click.option(
    "--workers/--no-workers",
    default=None,
    help="Serve the flow's nodes too. By default, only on the embedded broker.",
)
@click.option("--no-monitor", is_flag=True, help="Don't start the monitor.")
@click.option(
    "--agent",
    "agent_files",
    multiple=True,
    type=click.Path(path_type=Path),
    help="The file of a published agent that the flow calls, to debug and evaluate it.",
)
@broker_options
def studio(
    flow_file: Path,
    port: int | None,
    host: str,
    hosts: tuple[str, ...],
    workers: bool | None,
    no_monitor: bool,
    agent_files: tuple[Path, ...],
    bootstrap: str | None,
) -> None:
    """Serve the web studio for FLOW until SIGTERM or Ctrl-C, and print its links.

    Its tokens are AGENTS_STREAM_STUDIO_TOKEN and AGENTS_STREAM_REVIEWER_TOKEN, or else random.
    """
    is_everywhere = host in ("0.0.0.0", "::")
    access = Access.from_environment(hosts if is_everywhere or host in LOOPBACK else [*hosts, host])
    workspace = Workspace(flow_file, agent_files)
    # Without --bootstrap the services join the embedded broker, so it stays up until they stop.
    target = [str(flow_file.absolute()), *(["--bootstrap", bootstrap] if bootstrap else [])]
    services = [] if no_monitor else [Service("monitor", ["monitor", *target], follows_edits=True)]
    if not bootstrap if workers is None else workers:
        worker = ["worker", *target, "--grace", "5s"]
        # On a shared cluster, following would take a part of the live runs.
        following = [] if bootstrap else [*worker, "--follow"]
        services.insert(0, Service("workers", [*worker, "--trial"], once_deployed=following))

    with listen(host, port) as listener, suppress(click.Abort):

        def announce() -> None:
            name = (hosts or ["127.0.0.1"])[0] if is_everywhere else host
            say(f"Studio:    {link_to(name, listener, access.tokens['owner'])}")
            say(f"Reviewers: {link_to(name, listener, access.tokens['reviewer'])}")
            if host not in LOOPBACK:
                tell("Tokens travel unencrypted. Put a proxy with TLS in front.", "yellow")

        async def work(cluster: Cluster) -> None:
            await serve(Studio(workspace, cluster, services), access, listener, announce)

        on_cluster(bootstrap, work)
