"""Serves the app with uvicorn on the command's event loop, beside the studio's other tasks."""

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
        yield  # the command handles signals, so uvicorn must not


def listen(host: str, port: int | None) -> socket.socket:
    """Open the listening socket. With no `port`, use the default, or a free one if it is taken."""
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
    """Return the studio's URL. The token is in the fragment, which browsers never send."""
    host = f"[{host}]" if ":" in host else host
    return f"http://{host}:{listener.getsockname()[1]}/#token={quote(token, safe='')}"


async def serve(
    studio: Studio, access: Access, listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    """Run the studio and its HTTP server until this task is cancelled."""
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
