"""A write to stdout that fails ends a command with a status of its own, and no traceback."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import COMMAND

FLOW = "nodes: {a: {type: script, code: return 1}}"


def ending(shell, *arguments, stdout=None, redirect=""):
    done = subprocess.run(
        ["sh", "-c", f'exec "$@" {redirect}', "sh", *COMMAND, *map(str, arguments)],
        env=shell.environment,
        cwd=shell.folder,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )
    return done.returncode, done.stderr


# Where there is no such device, a descriptor that is open for reading fails too.
FULL = "> /dev/full" if Path("/dev/full").exists() else "1< /dev/null"


@pytest.mark.parametrize("redirect", [FULL, ">&-"])
@pytest.mark.parametrize("arguments", [["--help"], ["check", "flow.yaml"]])
def test_a_command_that_cannot_write_to_stdout_says_why(offline, flow_file, arguments, redirect):
    flow_file(FLOW)
    status, said = ending(offline, *arguments, redirect=redirect)
    assert (status, said.count("\n")) == (2, 1) and said.startswith("Error: Can't write to stdout")


def test_the_status_tells_when_stderr_fails_too(offline):
    assert ending(offline, "--version", redirect=f"{FULL} 2>&1") == (2, "")


def test_text_that_the_locale_lacks_is_escaped(offline, flow_file):
    said = offline("check", flow_file(FLOW, "流.yaml").name, PYTHONIOENCODING="latin-1").stdout
    assert said.startswith("\\u6d41.yaml is valid")


def test_commands_on_kafka_and_a_reader_that_has_left(cli, flow_file, write):
    flow, rows = flow_file(FLOW), write("rows.jsonl", [{}])
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert ending(cli, "run", flow, "--input", rows, stdout=pipe)[0] == 141
        assert ending(cli, "status", flow, "--json", stdout=pipe) == (141, "")
    status, said = ending(cli, "status", flow, redirect=FULL)
    assert (status, said.count("\n")) == (2, 1) and said.startswith("Error: Can't write to stdout")
