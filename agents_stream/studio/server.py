"""Serves the app on the command's own event loop, beside the services and the file watcher."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import quote

import uvicorn

from agents_stream.core.errors import SetupError
from agents_stream.studio.access import Access
from agents_stream.studio.app import create_app
from agents_stream.studio.studio import Studio

DEFAULT_PORT = 8420


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the command's


def listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return listen(host, 0)
        cause = str(error.strerror).partition(" (while")[0]
        raise SetupError(
            f"Can't listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None


def link_to(host: str, listener: socket.socket, token: str) -> str:
    """The token is in the fragment, which browsers send to no server and no proxy."""
    host = f"[{host}]" if ":" in host else host
    return f"http://{host}:{listener.getsockname()[1]}/#token={quote(token, safe='')}"


async def serve(
    studio: Studio, access: Access, listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    """Until it is cancelled."""
    config = uvicorn.Config(
        create_app(studio, access),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    async with studio.running():
        serving = asyncio.create_task(server.serve([listener]))
        on_ready()
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            await serving
