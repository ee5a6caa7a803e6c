import json
import sys

import psutil
import pytest

from tests.support.kafka import eventually


@pytest.fixture
def robot(bench, write):
    def robot(code, more=""):
        write("robot.py", code)
        command = json.dumps([sys.executable, "robot.py", "{{ $vars.start.output.text ?? '' }}"])
        return bench(f"nodes: {{a: {{type: process, command: {command}, {more}}}}}")

    return robot


async def test_json_in_and_out_with_no_shell_and_a_clean_environment(robot, monkeypatch):
    monkeypatch.setenv("WORKER_ONLY", "1")
    flow = await robot(
        "import json, os, sys\nprint(json.dumps([sys.argv[1:], json.load(sys.stdin), dict(os.environ)]))",
        "args: {n: 1}, env: {MODE: test}",
    )
    text = "a b; touch x $(id) '\"\n*"
    arguments, given, environment = (await flow.run({"text": text})).output
    assert (arguments, given) == ([text], {"n": 1})
    assert environment.keys() == {"PATH", "LANG", "MODE", "IDEMPOTENCY_KEY"}


async def test_a_failure_gives_the_status_and_stderr(robot):
    error = (await (await robot("import sys; sys.exit('no licence')")).run()).error
    assert "status 1: no licence" in error.message


async def test_endless_output_is_cut_off(robot):
    flow = await robot("while True: print('x' * 1000)", "max_output_bytes: 10000")
    assert "max_output_bytes" in (await flow.run()).error.message


async def test_the_whole_tree_dies_on_a_timeout(robot, tmp_path):
    flow = await robot(
        """
        import pathlib, subprocess, time
        children = [subprocess.Popen(["sleep", "60"], start_new_session=own) for own in (False, True)]
        pathlib.Path("pids").write_text(" ".join(str(child.pid) for child in children))
        time.sleep(60)
        """,
        "timeout: 2s",
    )
    assert "`timeout` of 2 s" in (await flow.run()).error.message

    def is_gone(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())), 5)


async def test_a_missing_program_is_named(bench):
    flow = await bench("nodes: {a: {type: process, command: [no-such-robot]}}")
    assert "'no-such-robot' can't be started" in (await flow.run()).error.message


async def test_a_script_can_open_its_streams_by_name(bench):
    script = "cat /dev/stdin > /dev/stderr; exit 3"
    node = f'{{type: process, command: [sh, -c, "{script}"], args: {{n: 1}}}}'
    result = await (await bench(f"nodes: {{robot: {node}}}")).run()
    assert result.error.message.endswith('status 3: {"n":1}')
