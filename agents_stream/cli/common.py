"""What the commands share: the broker, the event loop and signals."""

import asyncio
import os
import resource
import signal
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import click
import uvloop

from agents_stream.client.client import Client
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.runtime.kafka.cluster import Cluster, is_client_error
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.embedded.shared import embedded_broker

Returned = TypeVar("Returned")


def on_cluster(bootstrap: str | None, work: Callable[[Cluster], Awaitable[Returned]]) -> Returned:
    """Run `work` on the named broker, or else on the embedded one. A signal cancels it."""
    _allow_many_connections()
    with ExitStack() as stack:
        if bootstrap:
            connection = Connection.to(bootstrap)
        else:
            connection = Connection(stack.enter_context(embedded_broker()))

        async def main() -> Returned:
            async with Cluster.open(connection) as cluster:
                return await work(cluster)

        return run_until_signal(main())


def with_client(
    bootstrap: str | None, flow: Flow | Outline, work: Callable[[Client], Awaitable[Returned]]
) -> Returned:
    """Run `work` with a client of the flow, as `on_cluster` does with the cluster."""

    async def main(cluster: Cluster) -> Returned:
        async with Client(flow, cluster) as client:
            return await work(client)

    return on_cluster(bootstrap, main)


def run_until_signal(main: Awaitable[Returned]) -> Returned:
    # Not `asyncio.run`, which would wait for ever on Kafka clients whose broker is down.
    loop = uvloop.new_event_loop()
    loop.set_exception_handler(_on_stray_error)
    task = asyncio.ensure_future(main, loop=loop)

    def interrupt() -> None:
        if task.cancelling():
            os._exit(130)  # as safe as any crash
        task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, interrupt)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        raise click.Abort from None
    finally:
        loop.set_exception_handler(lambda *_: None)
        for leftover in (leftovers := asyncio.all_tasks(loop)):
            leftover.cancel()
        if leftovers:
            loop.run_until_complete(asyncio.wait(leftovers, timeout=1))
        loop.close()


def _on_stray_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # A dropped producer fails the futures of all its sends, and only the first is looked at.
    if not is_client_error(context.get("exception")):
        loop.default_exception_handler(context)


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 65_536 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
