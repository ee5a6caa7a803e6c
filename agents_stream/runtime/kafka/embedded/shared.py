"""Shares the embedded broker between commands. The first starts it, and the last stops it."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from agents_stream.core.errors import SetupError
from agents_stream.core.log import log
from agents_stream.runtime.kafka.embedded import supervisor
from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.java import KAFKA_VERSION, find_java, kafka_jars
from agents_stream.runtime.kafka.embedded.server import (
    FORMAT_1_KAFKA,
    HOST,
    START_SECONDS,
    answers,
    free_port,
    kafka_version_for,
)


@contextmanager
def embedded_broker(home: Home | None = None, port: int | None = None) -> Iterator[str]:
    """Start or join the embedded broker for the block, and yield its address. Raises SetupError."""
    home = home or Home()
    try:
        home.folder.mkdir(parents=True, exist_ok=True)
        (home.folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise SetupError(
            f"The embedded Kafka can't keep its data in {home.folder}: {error.strerror}. "
            "Set AGENTS_STREAM_HOME to a folder that you can write to."
        ) from None
    membership = ExitStack()
    try:
        with home.control.held():
            membership.enter_context(home.users.held(shared=True))
            if not home.supervisor.is_held():
                _start(home, port)
            elif port not in (None, home.port):
                raise SetupError(
                    f"The embedded Kafka of {home.folder} already runs on port {home.port}. Leave "
                    "out --port, or stop the commands that use it."
                )
        _wait_out_restart(home)
        if kafka_version_for(home.kafka) == FORMAT_1_KAFKA:
            log.warning(
                f"this home stays on Kafka {FORMAT_1_KAFKA}, which can leave a transaction hanging",
                fix=f"`agents-stream repair` ends one. To move to Kafka {KAFKA_VERSION}, delete "
                f"{home.kafka} once you need none of its runs, results and learnt examples.",
            )
        yield f"{HOST}:{home.port}"
    finally:
        with home.control.held():
            membership.close()
            if not home.users.is_held() and home.supervisor.is_held():
                with suppress(ProcessLookupError):
                    os.kill(int(home.pid_file.read_text()), signal.SIGTERM)
                with home.supervisor.held():
                    pass  # returns once the supervisor, and so the JVM, has gone


def _wait_out_restart(home: Home) -> None:
    """Wait for Kafka to answer: restarting a dead JVM takes longer than a client would wait."""
    deadline = time.monotonic() + START_SECONDS
    while home.supervisor.is_held() and time.monotonic() < deadline and not answers(home.port):
        time.sleep(0.2)


def _start(home: Home, port: int | None) -> None:
    if port and free_port(port) != port:
        raise SetupError(f"Port {port} is in use. Choose another with --port.")
    find_java()
    kafka_jars(kafka_version_for(home.kafka))
    log.info("starting the embedded Kafka", folder=str(home.folder))
    arguments = [str(home.folder), str(port or free_port(home.port))]
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", supervisor.__name__, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,  # Ctrl-C is for the command, which still has work to commit
    )
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdout
    with process.stdout:
        if (said := process.stdout.readline().strip()) != supervisor.READY:
            raise SetupError(f"{said} {process.stdout.read()}".strip() or "Kafka did not start.")
