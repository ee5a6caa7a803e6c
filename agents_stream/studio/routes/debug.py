"""The routes that open and drive debug sessions."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends

from agents_stream.core.data import Data
from agents_stream.core.errors import ToolError
from agents_stream.core.jsonio import Json
from agents_stream.evaluation import History
from agents_stream.evaluation.breakpoints import Breakpoint
from agents_stream.evaluation.debugger import Executed
from agents_stream.evaluation.recording import Recording
from agents_stream.evaluation.stored_cases import stored_case
from agents_stream.studio.bodies import Body
from agents_stream.studio.debugging import DebugSession, DebugStart, DebugState
from agents_stream.studio.hidden_values import restore, restore_fields
from agents_stream.studio.routes.common import TheStudio, ValidFlow

router = APIRouter(prefix="/debug-sessions", tags=["Debug"])


async def _session(session_id: str, studio: TheStudio) -> DebugSession:
    return studio.sessions.find(session_id)


Session = Annotated[DebugSession, Depends(_session)]


class Breakpoints(Body):
    breakpoints: list[str]


class Inspection(Body):
    expression: str
    """JavaScript over `$vars` and `$args`."""


class Inspected(Data):
    value: Json


class Assignment(Body):
    path: str
    """Such as `$args.amount` or `$vars.start.output.text`."""
    value: Json


class ToolAnswer(Body):
    result: Json = None
    error: str | None = None
    """If set, the tool call fails with this message."""


class Choice(Body):
    outcome: str
    fields: dict[str, Json] = {}


@router.post("", status_code=201)
async def open_debug_session(start: DebugStart, studio: TheStudio, flow: ValidFlow) -> DebugState:
    """Prepare a run in the studio's process. Its tools run for real, except in a replay."""
    recording = case = None
    if start.evaluation is not None and start.case is not None:
        history = History(studio.name)
        found = await asyncio.to_thread(stored_case, history, start.evaluation, start.case)
        start.node, case = found.node, found.case
    if start.from_run:
        recording = Recording(await studio.history(start.from_run))
    session = DebugSession(start, recording, case)
    await studio.sessions.open(session, flow, studio.workspace.agents)
    return session.state


@router.post("/breakpoints")
async def check_breakpoints(
    given: Breakpoints, studio: TheStudio, flow: ValidFlow
) -> dict[str, list[str]]:
    """Refuse a breakpoint that names nothing in the flow, and list the names of each kind."""
    names = await studio.sessions.names(flow, studio.workspace.agents)
    for each in given.breakpoints:
        Breakpoint.parse(each, names["node"], names)
    return names


@router.get("/{session_id}")
async def read_debug_session(session: Session) -> DebugState:
    """Return the session's current state."""
    return session.state


@router.delete("/{session_id}", status_code=204)
async def close_debug_session(session_id: str, studio: TheStudio) -> None:
    """Abandon the run, and close the session."""
    await studio.sessions.close(session_id)


@router.post("/{session_id}/step")
async def step(session: Session) -> DebugState:
    """Run to the next node, model call, tool call or guardrail, and respond once it is reached."""
    await session.go(stepping=True)
    return session.state


@router.post("/{session_id}/continue")
async def resume(session: Session) -> DebugState:
    """Run to the next breakpoint or escalation, or to the end."""
    await session.go(stepping=False)
    return session.state


@router.put("/{session_id}/breakpoints")
async def set_breakpoints(given: Breakpoints, session: Session) -> DebugState:
    """Replace all of the session's breakpoints."""
    session.break_at(given.breakpoints)
    return session.state


@router.post("/{session_id}/inspect")
async def inspect(given: Inspection, session: Session) -> Inspected:
    """Evaluate an expression where the run is stopped."""
    return Inspected(value=await session.debugger.inspect(given.expression))


@router.post("/{session_id}/console")
async def execute(given: Inspection, session: Session) -> Executed:
    """Evaluate an expression or, for `PATH = EXPRESSION`, change a value."""
    return await session.debugger.execute(given.expression)


@router.post("/{session_id}/edit")
async def edit(given: Assignment, session: Session) -> DebugState:
    """Change a value where the run is stopped."""
    session.debugger.edit(given.path, given.value)
    return session.state


@router.post("/{session_id}/result")
async def answer_tool(given: ToolAnswer, session: Session) -> DebugState:
    """Supply the result of the tool call that the run is stopped before. The tool is not called."""
    shown = (stop.answer or {}).get("result") if (stop := session.state.stop) else None
    result = ToolError(given.error) if given.error else restore(given.result, [shown], "the result")
    session.debugger.supply(result)
    return session.state


@router.post("/{session_id}/decision")
async def answer_escalation(given: Choice, session: Session) -> DebugState:
    """Decide the escalation that the run is stopped for."""
    if (stop := session.state.stop) and stop.escalation:
        proposed = (stop.answer or {}).get("fields", {})
        given.fields = restore_fields(given.fields, stop.escalation, proposed)
    session.debugger.decide(given.outcome, given.fields)
    return session.state
