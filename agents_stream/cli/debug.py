import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import run_until_signal
from agents_stream.cli.debug_console import Console, announce
from agents_stream.cli.options import broker_options, flow_argument, local_run_options, read_options
from agents_stream.cli.terminal import one_line, say_json, tell
from agents_stream.cli.trace import fetch_history
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.evaluation import Debugger, open_local_flow
from agents_stream.evaluation.local_run import RunOutcome
from agents_stream.evaluation.recording import Recording
from agents_stream.files.entries import ReadOptions
from agents_stream.files.reader import open_input
from agents_stream.flow.document import Document
from agents_stream.flow.flow import Flow

_FILE = click.Path(path_type=Path)


@click.command()
@flow_argument
@local_run_options
@click.option("--input", "input_file", type=_FILE, help="A file of events, as for `run`.")
@read_options
@click.option(
    "--row", type=click.IntRange(1), default=1, help="Which of them. By default the first."
)
@click.option("--vars", "vars_file", type=_FILE, help="JSON or YAML: upstream outputs by node.")
@click.option(
    "--from-run", metavar="RUN_ID", help="Replay this run with its recorded tool results."
)
@click.option(
    "--break", "breakpoints", multiple=True, metavar="WHERE", help="Such as after:tool:NAME."
)
@broker_options
def debug(
    flow_file: Path,
    node: str | None,
    agent_files: tuple[Path, ...],
    input_file: Path | None,
    row: int,
    vars_file: Path | None,
    from_run: str | None,
    breakpoints: tuple[str, ...],
    bootstrap: str | None,
    **reading: str | None,
) -> int:
    """Step through one run of FLOW, in this process. Type `help` at a stop.

    With no breakpoint it stops at once. Tools run for real, except in a replay.
    """
    flow, agents = load_and_warn(flow_file), list(map(load_and_warn, agent_files))
    event = _read_event(input_file, row, flow, ReadOptions(**reading)) if input_file else None
    upstream = _read_vars(vars_file) if vars_file else None
    recording = Recording(fetch_history(bootstrap, flow.name, from_run)) if from_run else None
    if recording and (altered := recording.altered()):
        tell(
            f"Masking or shortening has altered {', '.join(altered)}. The replay may differ.",
            "yellow",
        )

    async def work() -> RunOutcome:
        async with open_local_flow(flow, node, agents) as local:
            debugger = Debugger(local, event, upstream, recording, announce)
            for each in breakpoints:
                debugger.break_at(each)
            try:
                await Console(debugger).run()
            finally:
                await debugger.aclose()
            return debugger.outcome

    with redirect_stdout(sys.stderr):
        ended = run_until_signal(work())
    if ended.error:
        tell(
            f"{ended.status} at '{ended.error.node}': {one_line(ended.error.message, 2000)}", "red"
        )
    say_json(
        {"status": ended.status, "output": ended.output, "error": ended.error, "usage": ended.usage}
    )
    return {"failed": 1, "waiting": 3}.get(ended.status, 0)


def _read_event(path: Path, number: int, flow: Flow, options: ReadOptions) -> Json:
    with open_input(path, flow.expected_row, options) as file:
        row = next((row for row in file.rows() if row.number == number), None)
    for note in file.notes():
        tell(note, "yellow")
    if row is None or row.problem:
        raise FileError(
            row.problem.message if row and row.problem else f"{path} has no row {number}."
        )
    return decode(row.value)


def _read_vars(path: Path) -> dict[str, Json]:
    given = decode(encode(Document(path, None).root))
    if not isinstance(given, dict):
        raise FileError(
            f'{path} must hold outputs by node, as in {{"start": {{"output": {{…}}}}}}.'
        )
    return given
