"""Starts commands by forking a process that has made the imports which nearly all of them need.

Those take most of a short command's CPU, and the tests run a great many commands. Each still has
its own process, folder, environment and pipes, and exits as Python does.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import wait

# Python and the C library read these as a process starts, so a fork can't change them.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_")
MAX_REQUEST_BYTES = 2**17
NUMBER = struct.Struct("i")


class ForkServer:
    def __enter__(self):
        self._fixed = _read_at_start(os.environ)
        self._requests, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,  # so that Python buffers it as a command's
            )
        return self

    def __exit__(self, *_):
        self._requests.close()
        self._server.communicate()

    def suits(self, environment, folder):
        has_own_copy = (folder / "agents_stream").exists()
        return _read_at_start(environment) == self._fixed and not has_own_copy

    def start(self, arguments, stdin, stdout, stderr, *, env, cwd):
        """As `Popen` would start `python -m agents_stream`. It closes the three descriptors."""
        answers, theirs = socket.socketpair()
        variables = {name: str(value) for name, value in env.items()}
        request = {"arguments": arguments, "env": variables, "cwd": str(cwd)}
        given = [stdin, stdout, stderr, theirs.detach()]
        socket.send_fds(self._requests, [json.dumps(request).encode()], given)
        for each in given:
            os.close(each)
        return Forked(answers)

    def run(self, arguments, *, input, timeout, **options):
        """As `subprocess.run` would, with the output as text."""
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (os.pipe() for _ in "ioe")
        process = self.start(arguments, stdin, stdout, stderr, **options)
        with ThreadPoolExecutor() as threads:
            threads.submit(_write, to_stdin, input)
            outputs = threads.map(_read, (from_stdout, from_stderr))
            try:
                return subprocess.CompletedProcess(arguments, process.wait(timeout), *outputs)
            finally:
                process.send_signal(signal.SIGKILL)


class Forked:
    """The part of `Popen` that the tests use. Its parent sends its ID, and later its status."""

    def __init__(self, answers):
        self._answers, self._lock, self.returncode = answers, threading.Lock(), None
        self.pid = self._next_number()

    def poll(self):
        with self._lock:
            if self.returncode is None and wait([self._answers], 0):
                self.returncode = self._next_number()
                self._answers.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll() is None and not wait([self._answers], timeout):
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _next_number(self):
        return NUMBER.unpack(self._answers.recv(NUMBER.size, socket.MSG_WAITALL))[0]


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}


def _read(pipe):
    with os.fdopen(pipe) as file:
        return file.read()


def _write(pipe, text):
    with os.fdopen(pipe, "w") as file:
        file.write(text)


def _next_command(requests):
    """Returns only in a command's own process. The server ends when its stdin closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while requests in wait([requests, sys.stdin]):
        request, (*pipes, answers), *_ = socket.recv_fds(requests, MAX_REQUEST_BYTES, 4)
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            requests.close()
            if (pid := os.fork()) == 0:
                os.close(answers)
                return json.loads(request), pipes
            for pipe in pipes:
                os.close(pipe)
            os.write(answers, NUMBER.pack(pid))
            os.write(answers, NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            os._exit(0)
        for each in (*pipes, answers):
            os.close(each)
    sys.exit()


def _serve():
    for command in ("run", "worker"):
        importlib.import_module(f"agents_stream.cli.{command}")
    gc.freeze()
    request, pipes = _next_command(socket.socket(fileno=int(sys.argv[1])))
    for number, pipe in enumerate(pipes):
        os.dup2(pipe, number)
        os.close(pipe)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path.insert(0, request["cwd"])  # as -m does
    sys.argv[1:] = request["arguments"]
    runpy.run_module("agents_stream", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _serve()
