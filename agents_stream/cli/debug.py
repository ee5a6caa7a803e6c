import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import run_until_signal
from agents_stream.cli.debug_console import Console, announce, announce_event
from agents_stream.cli.options import broker_options, flow_argument, local_run_options, read_options
from agents_stream.cli.terminal import one_line, say_json, tell
from agents_stream.cli.trace import fetch_history
from agents_stream.core.errors import FileError, FlowError, Problem
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.evaluation import Debugger, History, open_local_flow
from agents_stream.evaluation.case_files import Source
from agents_stream.evaluation.cases import CaseEvent
from agents_stream.evaluation.outcome import UNFINISHED, RunOutcome
from agents_stream.evaluation.recording import Recording
from agents_stream.evaluation.scenario import InputEvent
from agents_stream.evaluation.stand_ins import models_for
from agents_stream.evaluation.stored_cases import stored_case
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
@click.option(
    "--events", "events_file", type=_FILE, help="JSON or YAML: a list, as a case's `events`."
)
@click.option("--key", help="The Kafka record's key, for events that have none.")
@click.option(
    "--vars", "vars_file", type=_FILE, help="JSON or YAML: outputs by node, and `$conversation`."
)
@click.option(
    "--from-run", metavar="RUN_ID", help="Replay this run with its recorded tool results."
)
@click.option(
    "--case",
    "stored",
    nargs=2,
    metavar="EVALUATION NAME",
    help="Run this case of a stored evaluation, with its simulations.",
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
    events_file: Path | None,
    key: str | None,
    vars_file: Path | None,
    from_run: str | None,
    stored: tuple[str, str] | None,
    breakpoints: tuple[str, ...],
    bootstrap: str | None,
    **reading: str | None,
) -> int:
    """Step through one run of FLOW, or several events, in this process. Type `help` at a stop.

    With no breakpoint it stops at once. Tools run for real, except in a replay or a case.
    """
    if events_file and input_file:
        raise click.UsageError("Give either --input or --events.")
    if stored and (input_file or events_file or vars_file or key or from_run or node):
        raise click.UsageError("--case brings its own node, input and variables. Leave those out.")
    flow, agents = load_and_warn(flow_file), list(map(load_and_warn, agent_files))
    case = None
    if stored:
        found = stored_case(History(flow.name), *stored)
        node, case = found.node, found.case
        if not found.is_whole:
            tell("An earlier release stored it, with no variables or simulations.", "yellow")
        if found.trial:
            tell("The evaluation tried unsaved changes. This runs the flow's file.", "yellow")
    event = _read_event(input_file, row, flow, ReadOptions(**reading)) if input_file else None
    events = _read_events(events_file) if events_file else []
    upstream = _read_vars(vars_file) if vars_file else {}
    if key is not None and isinstance(metadata := upstream.setdefault("$metadata", {}), dict):
        metadata["key"] = key
    recording = Recording(fetch_history(bootstrap, flow.name, from_run)) if from_run else None
    if recording and (altered := recording.altered()):
        tell(
            f"Masking or shortening has altered {', '.join(altered)}. The replay may differ.",
            "yellow",
        )
    if recording and recording.run_id != from_run:
        tell(f"That event started no run. This replays run {recording.run_id}, which took it.")
    if recording and (lacking := recording.lacking(flow, node)):
        tell(
            f"The trace doesn't give the replay {', '.join(lacking)}. It differs from the run "
            "unless --vars or --events supplies that.",
            "yellow",
        )

    async def work() -> RunOutcome:
        async with open_local_flow(flow, node, agents, models_for(case)) as local:
            on_event = announce_event if events else lambda *_: None
            debugger = Debugger(
                local,
                event,
                upstream,
                recording,
                announce,
                events=events,
                on_event=on_event,
                case=case,
            )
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
    said = {name: getattr(ended, name) for name in ("status", "output", "error", "usage")}
    said |= {"events": ended.events} if events else {}
    say_json(said if ended.state is None else said | {"state": ended.state})
    statuses = {each.status for each in ended.events}
    return 1 if "failed" in statuses else 3 if statuses & {*UNFINISHED} else 0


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


def _read_events(path: Path) -> list[InputEvent]:
    """A case's events may be pasted as they are. What they expect and decide is not used."""
    document = Document(path, None)
    problems: list[Problem] = [document.problem(*error) for error in document.errors]
    if not (isinstance(document.root, list) and document.root):
        raise FileError(f"{path} must hold a list of events, as in [{{input: {{text: Hi}}}}].")
    source = Source(path, {}, document)
    events = [
        source.validate(CaseEvent, given, ("events", index), problems)
        for index, given in enumerate(document.root)
    ]
    if problems:
        raise FlowError(sorted(set(problems)))
    return [event for event in events if event]


def _read_vars(path: Path) -> dict[str, Json]:
    given = decode(encode(Document(path, None).root))
    if not isinstance(given, dict):
        raise FileError(
            f'{path} must hold outputs by node, as in {{"start": {{"output": {{…}}}}}}.'
        )
    return given
