"""Starts commands by forking a process that has made the imports which nearly all of them need.

Those take most of a short command's CPU, and the tests run a great many commands. Each still has
its own process, folder, environment and pipes, and exits as Python does.
"""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

# Python and the C library read these as a process starts, so a fork can't change them.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_")
MAX_REQUEST_BYTES = 2**17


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

    def run(self, arguments, *, env, cwd, input, timeout):
        """As `subprocess.run` would run `python -m agents_stream`, with its output as text."""
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (os.pipe() for _ in "ioe")
        answers, theirs = socket.socketpair()
        request = {
            "arguments": arguments,
            "env": {k: str(v) for k, v in env.items()},
            "cwd": str(cwd),
        }
        given = [stdin, stdout, stderr, theirs.detach()]
        socket.send_fds(self._requests, [json.dumps(request).encode()], given)
        for each in given:
            os.close(each)
        answers.settimeout(timeout)
        with answers, answers.makefile() as lines, ThreadPoolExecutor() as threads:
            threads.submit(_write, to_stdin, input)
            outputs = threads.map(_read, (from_stdout, from_stderr))
            pid = int(lines.readline())
            try:
                status = int(lines.readline())
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                raise
            return subprocess.CompletedProcess(arguments, status, *outputs)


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
    while requests in select.select([requests, sys.stdin], [], [])[0]:
        request, (*pipes, answers), *_ = socket.recv_fds(requests, MAX_REQUEST_BYTES, 4)
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            requests.close()
            if (pid := os.fork()) == 0:
                os.close(answers)
                return json.loads(request), pipes
            os.write(answers, b"%d\n" % pid)
            os.write(answers, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
        for each in (*pipes, answers):
            os.close(each)
    sys.exit()


def _serve():
    importlib.import_module("agents_stream.cli.common")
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
