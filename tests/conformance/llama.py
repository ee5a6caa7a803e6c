"""Runs llama.cpp's server on loopback with a small model, and fetches both if need be.

`python -m tests.conformance.llama [OPTION ...]` runs it by hand, with more of its own options.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from huggingface_hub import snapshot_download
from platformdirs import user_cache_path

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONTEXT = 1024
WITH_TOOLS = ("--chat-template-file", str(Path(__file__).with_name("tools.jinja")))

_PREFIX = Path(__file__).parents[2] / ".venv" / "llama"
_SECONDS_TO_LOAD = 120


class Unavailable(Exception):
    """The server can't be installed or started."""


def program():
    """`llama-server` from PATH, or else from conda-forge."""
    if found := shutil.which("llama-server"):
        return found
    installed = _PREFIX / "bin" / "llama-server"
    if not installed.exists():
        if not shutil.which("micromamba"):
            raise Unavailable(
                "Neither llama-server nor micromamba is on PATH. Install one of them, or name "
                "another server with CONFORMANCE_MODEL and CONFORMANCE_BASE_URL."
            )
        install = ["micromamba", "create", "-y", "-p", _PREFIX, "-c", "conda-forge", "llama.cpp"]
        done = subprocess.run(install, capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"micromamba could not install llama.cpp:\n{done.stderr}")
    return installed


def weights():
    """The model as GGUF, converted on first use."""
    cache = user_cache_path("agents-stream", ensure_exists=True)
    file = cache / f"{MODEL.partition('/')[2]}-Q8_0.gguf"
    if not file.exists():
        from tests.conformance.convert import FILES, convert

        source = Path(snapshot_download(MODEL, allow_patterns=FILES))
        with TemporaryDirectory(dir=cache) as scratch:
            convert(source, unfinished := Path(scratch, file.name))
            unfinished.replace(file)
    return file


def command(*options):
    # Several threads spin against each other on a busy machine.
    threads = os.environ.get("LLAMA_ARG_THREADS", "1")
    return [
        *(program(), "--model", weights(), "--host", "127.0.0.1", "--jinja"),
        *("--ctx-size", str(CONTEXT), "--parallel", "1", "--threads", threads, *options),
    ]


@contextmanager
def llama_server(log, *options):
    """Yields a flow's settings for the model, once it has loaded."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = command("--port", str(port), *options)
    with (
        log.open("w") as output,
        subprocess.Popen(arguments, stdout=output, stderr=output) as server,
    ):
        try:
            _wait_until_loaded(server, url, log)
            yield {"provider": "openai", "model": MODEL, "base_url": f"{url}/v1"}
        finally:
            server.kill()


def _wait_until_loaded(server, url, log):
    deadline = time.monotonic() + _SECONDS_TO_LOAD
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/health", trust_env=False).is_success:
                return
        time.sleep(0.1)
    raise Unavailable(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")


if __name__ == "__main__":
    try:
        arguments = command(*WITH_TOOLS, *sys.argv[1:])
    except Unavailable as error:
        sys.exit(str(error))
    os.execv(arguments[0], arguments)
