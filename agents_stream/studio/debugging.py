"""Debuggers that stay open between requests."""

import asyncio
import uuid
from collections.abc import Sequence
from contextlib import aclosing
from typing import Literal, Self

from pydantic import model_validator

from agents_stream.core.data import Data
from agents_stream.core.errors import RunBlocked, ToolError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.engine.records import Decision, Escalation, Trace
from agents_stream.evaluation import Debugger, open_local_flow
from agents_stream.evaluation.breakpoints import names_in
from agents_stream.evaluation.cases import Case
from agents_stream.evaluation.recording import Recording
from agents_stream.evaluation.stand_ins import TIMED_OUT, models_for
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.flow.flow import Flow
from agents_stream.steps.context import Cause
from agents_stream.steps.spans import Span
from agents_stream.steps.step import Moment
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import Conflict, NotFound

MOST_SESSIONS = 8


class DebugStart(Body):
    event: Json = None
    events: list[dict[str, Json]] = []
    """In place of `event`: a sequence, each with `input` or `record`, and maybe `after`."""
    node: str | None = None
    """To run alone, in place of the whole flow."""
    vars: dict[str, Json] | None = None
    """For a node alone: upstream outputs by node. For any run: `$conversation`, `$metadata`."""
    from_run: str | None = None
    """A run to replay, with its recorded tool results."""
    evaluation: str | None = None
    """With `case`, in place of all the above: a stored evaluation."""
    case: str | None = None
    """The name of its case to run, with that case's node, input, variables and simulations."""
    breakpoints: list[str] = []
    """Each `[before:|after:]KIND[:NAME]`."""

    @model_validator(mode="after")
    def _case_stands_alone(self) -> Self:
        others = self.event is not None or self.events or self.node or self.vars or self.from_run
        if (self.evaluation is None) != (self.case is None) or (self.case is not None and others):
            raise ValueError("`evaluation` and `case` go together, and with only `breakpoints`")
        return self


class Stop(Data):
    """Just before or after a node, a model call, a tool call, a guardrail or an escalation."""

    kind: str
    stage: str
    name: str
    node: str
    value: Json
    """What goes in or came out. Expressions see it as `$args`."""
    vars: Json
    conversation: Json
    """`$conversation`, if the run is in one."""
    spans: list[Span]
    """Of the step under way."""
    escalation: Escalation | None
    answer: Json
    """What stands in for the call or the person: `{result}`, `{error}`, `{blocked}`, a decision or
    `{timed_out}`."""
    result_schema: Schema = {}
    """At a tool: what its result should fit, where that is known."""


class DebugState(Data):
    id: str
    node: str | None
    status: Literal["ready", "running", "stopped", "ended"]
    breakpoints: list[str]
    stop: Stop | None
    steps: list[Trace]
    ending: str | None
    """The run's status, once it has ended."""
    output: Json
    error: Cause | None
    altered: list[str]
    """In a replay: what masking or shortening has changed."""
    lacking: list[str]
    """In a replay: what the run depended on, and its trace doesn't hold."""


class DebugSession:
    debugger: Debugger

    def __init__(
        self, start: DebugStart, recording: Recording | None, case: Case | None = None
    ) -> None:
        self.id = uuid.uuid4().hex[:12]
        self.opened = asyncio.Event()
        self._start = start
        self._recording = recording
        self._case = case
        self._lacking: list[str] = []
        self._breakpoints: list[str] = []
        self._status: Literal["ready", "running", "stopped", "ended"] = "ready"

    async def hold(self, flow: Flow, agents: Sequence[Flow]) -> None:
        """Until cancelled. MCP sessions must be closed by the task that opened them."""
        start = self._start
        async with open_local_flow(flow, start.node, agents, models_for(self._case)) as local:
            self.debugger = Debugger(
                local,
                start.event,
                start.vars,
                self._recording,
                events=start.events,
                case=self._case,
            )
            self._lacking = self._recording.lacking(flow, start.node) if self._recording else []
            async with aclosing(self.debugger):
                self.break_at(start.breakpoints)
                self.opened.set()
                await asyncio.Future()

    def break_at(self, breakpoints: list[str]) -> None:
        """All of them, or with a bad one none."""
        earlier, self.debugger.breakpoints = self.debugger.breakpoints, []
        try:
            for each in breakpoints:
                self.debugger.break_at(each)
        except Exception:
            self.debugger.breakpoints = earlier
            raise
        self._breakpoints = breakpoints

    async def go(self, *, stepping: bool) -> None:
        if self._status == "running":
            raise Conflict("The run is under way. Wait for its next stop.")
        self._status = "running"
        try:
            await (self.debugger.step() if stepping else self.debugger.resume())
        except asyncio.CancelledError:
            # Closing the session cancels its run, and this request is still owed an answer.
            if (request := asyncio.current_task()) and request.cancelling():
                raise
        finally:
            self._status = "stopped" if self.debugger.moment else "ended"

    @property
    def state(self) -> DebugState:
        moment, outcome = self.debugger.moment, self.debugger.outcome
        return DebugState(
            id=self.id,
            node=self._start.node,
            status=self._status,
            breakpoints=self._breakpoints,
            stop=_stop_at(moment) if moment else None,
            steps=outcome.traces,
            ending=outcome.status if self._status == "ended" else None,
            output=outcome.output,
            error=outcome.error,
            altered=self._recording.altered() if self._recording else [],
            lacking=self._lacking,
        )


class DebugSessions:
    """A closed tab says nothing, so the oldest session makes room for a new one."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[DebugSession, asyncio.Task[None]]] = {}
        self._names: dict[str, dict[str, list[str]]] = {}

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return [task for _, task in self._open.values()]

    async def open(self, session: DebugSession, flow: Flow, agents: Sequence[Flow]) -> None:
        for oldest in list(self._open)[: 1 - MOST_SESSIONS]:
            await self.close(oldest)
        holding = asyncio.create_task(session.hold(flow, agents))
        opening = asyncio.create_task(session.opened.wait())
        await asyncio.wait([holding, opening], return_when=asyncio.FIRST_COMPLETED)
        opening.cancel()
        if holding.done():
            holding.result()
        self._open[session.id] = session, holding

    async def names(self, flow: Flow, agents: Sequence[Flow]) -> dict[str, list[str]]:
        """What breakpoints can name. Only an open flow knows its tools, so the last is kept."""
        if not (names := self._names.get(flow.version)):
            async with open_local_flow(flow, None, agents) as local:
                names = names_in(local)
            self._names = {flow.version: names}
        return names

    def find(self, session_id: str) -> DebugSession:
        if session_id not in self._open:
            raise NotFound("That debug session has been closed. Start another.")
        return self._open[session_id][0]

    async def close(self, session_id: str) -> None:
        if found := self._open.pop(session_id, None):
            found[1].cancel()
            await asyncio.gather(found[1], return_exceptions=True)


def _stop_at(moment: Moment) -> Stop:
    step = moment.step
    return Stop(
        kind=moment.kind,
        stage=moment.stage,
        name=moment.name,
        node=step.node if step else moment.subject.node,
        value=decode(encode(moment.value)),
        vars=step.context.vars if step else None,
        conversation=step.scope.get("$conversation") if step else None,
        spans=step.spans[1:] if step else [],
        escalation=moment.subject if moment.kind == "escalation" else None,
        answer=_answer_of(moment.result),
        result_schema=moment.subject.tool.output_schema() if moment.kind == "tool" else {},
    )


def _answer_of(result: Json) -> Json:
    if isinstance(result, ToolError | RunBlocked):
        return {"error" if isinstance(result, ToolError) else "blocked": result.message}
    if isinstance(result, Decision):
        return result.model_dump(include={"outcome", "fields"})
    if result is TIMED_OUT:
        return {"timed_out": True}
    return None if result is UNDEFINED else {"result": result}
