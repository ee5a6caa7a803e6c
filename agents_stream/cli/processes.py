"""Keeps several copies of a worker running, one for each core."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from agents_stream.cli import logs
from agents_stream.cli.main import exit_with
from agents_stream.core.log import log

BAD_SETUP = 2
RESTART_SECONDS = 1


def supervise(serve: Callable[[int], None], count: int, *, verbose: bool) -> int:
    """Calls `serve(index)` in each of `count` processes, and returns the exit status.

    A process that crashes is replaced. One that exits with a setup error stops them all.
    """
    # Not a fork, which would copy threads' locks without the threads.
    context = multiprocessing.get_context("spawn")
    children: dict[int, BaseProcess] = {}
    stopping, status = False, 0

    def start(index: int) -> None:
        children[index] = context.Process(target=_serve, args=(serve, index, verbose))
        children[index].start()

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        for child in children.values():
            child.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    for index in range(count):
        start(index)
    while children:
        ended = wait([child.sentinel for child in children.values()])
        for index in [index for index, child in children.items() if child.sentinel in ended]:
            (child := children.pop(index)).join()
            if child.exitcode == BAD_SETUP and not stopping:
                status = BAD_SETUP
                stop()
            elif not stopping:
                log.warning("worker process ended; starting another", status=child.exitcode)
                time.sleep(RESTART_SECONDS)
            if not stopping:
                start(index)
    return status


def _serve(serve: Callable[[int], None], index: int, verbose: bool) -> None:
    os.setsid()  # or Ctrl-C would reach it twice, and a second signal means "stop at once"
    logs.configure(verbose=verbose, muted=[])
    threading.Thread(target=_end_with_parent, daemon=True).start()
    exit_with(lambda: serve(index))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
