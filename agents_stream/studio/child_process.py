"""The entry point of the studio's child processes: runs an `agents-stream` command.

The command stops when stdin closes. The studio holds the other end of that pipe, and the operating
system closes it however the studio dies.
"""

import os
import runpy
import signal
import threading
import time

STOP_SECONDS = 10


def _exit_when_closed(parent_pipe: int) -> None:
    """Wait for the pipe to close, send SIGTERM, and kill the process group if that is too slow."""
    os.read(parent_pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_exit_when_closed, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a tool that reads stdin must not wait on it
    runpy.run_module("agents_stream", run_name="__main__")
