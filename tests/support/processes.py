"""Runs the command as a user does, in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.kafka import eventually

COMMAND = (sys.executable, "-m", "agents_stream")


class Process:
    def __init__(self, command, environment, folder, log, forks=None):
        self.log, words, options = log, list(map(str, command)), {"env": environment, "cwd": folder}
        with log.open("wb") as file:
            if forks:
                streams = os.open(os.devnull, os.O_RDONLY), *map(os.dup, [file.fileno()] * 2)
                self.popen = forks.start(words[len(COMMAND) :], *streams, **options)
            else:
                self.popen = subprocess.Popen(words, stdout=file, stderr=file, **options)

    @property
    def output(self):
        return self.log.read_text()

    @property
    def running(self):
        return self.popen.poll() is None

    def events(self, name):
        lines = [json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line.get("event") == name]

    def get(self, path):
        """The status and body of /metrics or /healthz."""
        (started,) = eventually(
            lambda: (
                self.events("worker starting")
                or self.events("worker started")
                or self.events("monitor started")
            ),
            60,
            lambda: self.output,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(started["metrics"].replace("/metrics", path), timeout=10)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def metric(self, name):
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def health(self):
        return json.loads(self.get("/healthz")[1])["status"]

    def ready(self):
        def is_ready():
            assert self.running, self.output
            return self.health() != "starting"

        eventually(is_ready, 90, lambda: self.output)
        return self

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)


class Shell:
    """With `forks`, a ForkServer, commands start sooner than a user's do."""

    def __init__(self, folder: Path, forks=None, **variables):
        self.folder, self.forks = folder, forks
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("AGENTS_STREAM_", "LLM_"))
        }
        self.environment = inherited | variables
        self.processes = []

    def __call__(self, *arguments, expect=0, stdin=None, command=COMMAND, **variables):
        words, environment = list(map(str, arguments)), self.environment | variables
        options = {"env": environment, "cwd": self.folder, "input": stdin or "", "timeout": 240}
        if forks := self._forks_for(command, environment):
            done = forks.run(words, **options)
        else:
            done = subprocess.run([*command, *words], capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == expect, done.stdout[-2000:] + done.stderr
        return done

    def json(self, *arguments, **options):
        return [json.loads(line) for line in self(*arguments, **options).stdout.splitlines()]

    def status(self, flow):
        (ledger,) = self.json("status", flow, "--json")
        return ledger

    def start(self, *arguments, command=COMMAND, **variables):
        log = self.folder / f"process-{len(self.processes)}.log"
        forks = self._forks_for(command, environment := self.environment | variables)
        process = Process([*command, *arguments], environment, self.folder, log, forks)
        self.processes.append(process)
        return process

    def _forks_for(self, command, environment):
        suits = command is COMMAND and self.forks and self.forks.suits(environment, self.folder)
        return self.forks if suits else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.running:
                process.kill()
