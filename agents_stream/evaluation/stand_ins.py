"""What answers for tools and people while a recorded run or a case is debugged."""

from contextlib import suppress

from agents_stream.core.errors import RunError, ToolError
from agents_stream.engine import escalations
from agents_stream.engine.records import Decision
from agents_stream.evaluation.cases import Case
from agents_stream.evaluation.recording import Recording
from agents_stream.steps.context import Answer
from agents_stream.steps.step import Moment, Step

TIMED_OUT = Answer(status="timed_out")
"""As an escalation's result: nobody decides, and the clock jumps to its deadline."""


class StandIns:
    """Its methods set a moment's result, and return whether the run can go on with no stop.

    This base class leaves every tool to run, and every escalation to the user.
    """

    async def answer_tool(self, moment: Moment) -> bool:
        return True

    def answer_escalation(self, moment: Moment, event_index: int) -> bool:
        return False


class Replay(StandIns):
    """Answers as a recorded run was answered."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    async def answer_tool(self, moment: Moment) -> bool:
        if self._recording.answer(moment) or moment.subject.idempotent:
            return True
        moment.result = ToolError("The run has no such call, and a replay makes none.")
        return False

    def answer_escalation(self, moment: Moment, event_index: int) -> bool:
        recorded = self._recording.decision_on(moment.subject)
        return recorded is not None and _decide(moment, recorded.decision)


class CaseSimulation(StandIns):
    """Answers as an evaluation of the case does."""

    def __init__(self, case: Case, side: Step) -> None:
        self._case = case
        self._side = side

    async def answer_tool(self, moment: Moment) -> bool:
        problem = "It is not idempotent, and the case gives it no result."
        if simulated := self._case.tools.get(moment.name):
            try:
                moment.result = await simulated.answer(moment, self._side)
                return True
            except (ValueError, RunError) as error:
                problem = f"The case can't simulate it: {error}"
        elif moment.subject.idempotent or moment.subject.tool.only_publishes:
            return True
        moment.result = ToolError(problem)
        return False

    def answer_escalation(self, moment: Moment, event_index: int) -> bool:
        case = self._case
        own = case.events[event_index].decisions if case.events else None
        return _decide(moment, (case.decisions if own is None else own).get(moment.name))


def models_for(case: Case | None) -> set[str]:
    """The models that play the case's tools."""
    return {tool.model for tool in case.tools.values() if tool.instructions} if case else set()


def _decide(moment: Moment, decision: Decision | None) -> bool:
    """None is a timeout. Return False if the escalation, as it is now, can't end that way."""
    asked = moment.subject
    if decision:
        decision = decision.replace(decided_at=asked.opened_at)
        with suppress(ValueError):
            escalations.accept(asked, decision)
            moment.result = decision
    elif asked.deadline:
        moment.result = TIMED_OUT
    return isinstance(moment.result, Decision | Answer)
