"""Runs a data set's cases side by side, and scores them."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from agents_stream.core.errors import FlowError, RunError, SetupError
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import Secrets, secrets
from agents_stream.core.wording import describe
from agents_stream.engine.records import Trace
from agents_stream.evaluation.cases import Case
from agents_stream.evaluation.dataset import DataSet, Prepared
from agents_stream.evaluation.evaluators.base import Evaluator, Evidence
from agents_stream.evaluation.evaluators.judges import Judge
from agents_stream.evaluation.expectations import tools_on, unmeetable, unplayable
from agents_stream.evaluation.history import (
    STOPPED,
    CaseDetails,
    CaseResult,
    Evaluation,
    Grade,
    Trial,
)
from agents_stream.evaluation.local_flow import LocalFlow, open_local_flow
from agents_stream.evaluation.local_run import LocalRun
from agents_stream.evaluation.outages import outage_in
from agents_stream.evaluation.outcome import RunOutcome
from agents_stream.evaluation.output_schemas import output_schemas
from agents_stream.evaluation.sequences import grade_events, grade_state
from agents_stream.evaluation.simulation import Simulator, write_input
from agents_stream.evaluation.snapshots import Snapshot, changes_between, snapshot_of
from agents_stream.evaluation.stored_cases import as_given, definition_of
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.runtime.concurrency import cancel_and_wait, checking
from agents_stream.steps.context import Usage
from agents_stream.steps.step import Step


async def evaluate(
    flow: Flow,
    data_set: DataSet,
    *,
    node: str | None = None,
    agents: Sequence[Flow] = (),
    real_tools: bool = False,
    parallel: int = 16,
    on_case: Callable[[CaseResult], None] = lambda _: None,
    on_outage: Callable[[str | None], None] = lambda _: None,
    stop: asyncio.Event | None = None,
    saved: Flow | None = None,
) -> Evaluation:
    """Without `real_tools`, a tool that is neither simulated nor idempotent is never run.

    `on_outage` is told again and again why calls are waiting, or None. Once `stop` is set, the
    unfinished cases are returned as `stopped`. If `flow` is an unsaved edit, give the `saved` one,
    which marks the evaluation as a trial.

    Raises FlowError, before any case runs, for an expectation that can never match.
    """
    started_at, node = datetime.now(UTC), node or data_set.settings.node
    snapshot = snapshot_of(flow, credentials := Secrets())
    async with open_local_flow(flow, node, agents, set(_models(data_set))) as local:
        data_set = data_set.aimed_at(outputs := output_schemas(flow, node))
        needs = {each.needs for case in data_set.cases for each, _ in case.evaluators.values()}
        tools = await tools_on(local) if any(need.startswith("tool_") for need in needs) else None
        if problems := unplayable(data_set, flow, node) + unmeetable(data_set, outputs, tools):
            raise FlowError(problems)
        run = _Run(local, data_set, real_tools, credentials)
        # With more, a case's latency would be mostly its wait for a turn.
        slowest = [
            m.settings.concurrency for e in local.engines.values() for m in e.models.values()
        ]
        turns = asyncio.Semaphore(min([parallel, *slowest]))

        async def one(prepared: Prepared) -> None:
            async with turns:
                on_case(await run.case(prepared))

        work = _run_until(stop or asyncio.Event(), map(one, data_set.cases))
        await checking(local.watching_models(work), lambda: on_outage(_current_outage(local)))
    records = list(map(run.record_of, data_set.cases))
    return Evaluation(
        id=uuid.uuid4().hex[:8],
        flow=flow.name,
        flow_version=flow.version,
        node=node,
        data_set=str(data_set.path),
        data_set_path=str(data_set.path.resolve()),
        started_at=started_at,
        usage=run.usage,
        overhead=run.overhead,
        cost=run.cost,
        labelled=_labelled(flow),
        cases=[result for result, _ in records],
        details=[details for _, details in records],
        snapshot=snapshot,
        trial=_trial(saved, snapshot) if saved and saved.version != flow.version else None,
    )


async def _run_until(stop: asyncio.Event, works: Iterable[Coroutine[None, None, None]]) -> None:
    tasks = list(map(asyncio.create_task, works))
    ends: list[asyncio.Future[Json]] = [asyncio.gather(*tasks), asyncio.create_task(stop.wait())]
    try:
        for ended in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0]:
            ended.result()
    finally:
        await cancel_and_wait([*tasks, *ends])


def _current_outage(local: LocalFlow) -> str | None:
    for engine in local.engines.values():
        endpoints = (each for node in engine.executors.values() for each in node.endpoints)
        for outage in (*(m.outage for m in engine.models.values()), *(e.outage for e in endpoints)):
            if outage:
                return outage.reason
    return None


def _trial(saved: Flow, tried: Snapshot) -> Trial:
    changes = changes_between(snapshot_of(saved, Secrets()).flow, tried.flow)
    return Trial(saved_version=saved.version, changes=list(changes))


class _Run:
    def __init__(
        self, local: LocalFlow, data_set: DataSet, real_tools: bool, credentials: Secrets
    ) -> None:
        self.usage, self.overhead = Usage(), Usage()
        self.cost: float | None = 0
        self._local, self._settings, self._real_tools = local, data_set.settings, real_tools
        self._credentials = credentials
        self._finished: dict[str, tuple[CaseResult, CaseDetails]] = {}

    async def case(self, prepared: Prepared) -> CaseResult:
        side, traces = self._local.side_step(), list[Trace]()
        try:
            result = await self._score(prepared, side, traces)
        finally:
            self.overhead += side.usage
            self.usage += sum((trace.usage for trace in traces), Usage())
            self._add_cost(traces)
        self._finished[prepared.name] = self._record(prepared, result, traces)
        return self._finished[prepared.name][0]

    def record_of(self, prepared: Prepared) -> tuple[CaseResult, CaseDetails]:
        finished = self._finished.get(prepared.name)
        return finished or self._record(prepared, _unscored(prepared, STOPPED), [])

    def _record(
        self, prepared: Prepared, result: CaseResult, traces: list[Trace]
    ) -> tuple[CaseResult, CaseDetails]:
        given = as_given(prepared.case, self._settings)
        result.definition = definition_of(given, self._settings)
        if result.input is not None and given.pop("generate", None):
            given["input"] = result.input
        steps = [trace.model_dump(mode="json") for trace in traces]
        shown = self._credentials.hide_within([result.model_dump(), given, steps])
        fields, given, steps = secrets.hide_within(shown)
        return CaseResult(**fields), CaseDetails(given=given, traces=steps)

    async def _score(self, prepared: Prepared, side: Step, traces: list[Trace]) -> CaseResult:
        """The run adds to `traces` as it goes, so that a stopped one's tokens count too."""
        case, settings = prepared.case, self._settings
        result = _unscored(prepared, "not run")
        if case.generate:
            try:
                result.input = await write_input(
                    self._local, case.generate, prepared.number, settings.model, side
                )
            except (ValueError, RunError) as error:
                result.problem = f"No input was written: {error}"
                return result
        tools = settings.tools | case.tools
        decisions = settings.decisions | case.decisions
        simulator = Simulator(tools, decisions, side, real_tools=self._real_tools)

        def choose_decisions(index: int) -> None:
            own = case.events[index].decisions if case.events else None
            simulator.decisions = decisions if own is None else own

        scenario = case.scenario(self._local.flow, self._local.node, result.input)
        began = time.perf_counter()
        playing = LocalRun(self._local, scenario, simulator.watch, choose_decisions)
        playing.outcome.traces = traces
        run = await playing.run()
        result.seconds = round(time.perf_counter() - began, 4)
        result.status, result.output, result.cause = run.status, run.output, run.error
        result.events, result.state = run.events if case.events else [], run.state
        result.problem = simulator.problem or _refusal(case, run) or outage_in(traces)
        if result.run_error:
            return result
        told = {
            name: tool.instructions
            or tool.model_dump_json(include={"returns", "error"}, exclude_unset=True)
            for name, tool in tools.items()
        }
        told |= {"input": case.generate} if case.generate else {}
        evidence = Evidence(
            result.input,
            run.status,
            run.output,
            simulator.calls,
            list(_steps(run.traces, with_events=bool(case.events))),
            told,
            [each.model_dump() for each in result.events],
            run.state,
        )
        if case.status:
            result.grades["status"] = Grade(
                score=run.status == case.status, note=f"It ended as {run.status}."
            )
        for name, (evaluator, expected) in prepared.evaluators.items():
            result.grades[name] = await _grade(evaluator, expected, evidence, side)
        if case.expected_state:
            result.grades["state"] = grade_state(case.expected_state, run.state or {})
        if case.events:
            of_outputs = await _grade_outputs(prepared, run, evidence, side)
            if grade := grade_events(case.events, run.events, of_outputs):
                result.grades["events"] = grade
        return result

    def _add_cost(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            models = self._local.engines[trace.flow].flow.settings.models.values()
            priced = {model.model for model in models if model.price}
            asked = {span.attributes.get("gen_ai.response.model") for span in trace.spans}
            if self.cost is not None:
                self.cost = self.cost + trace.usage.cost if asked - {None} <= priced else None


def _unscored(prepared: Prepared, status: str) -> CaseResult:
    case = prepared.case
    return CaseResult(
        name=prepared.name,
        number=None if case.name else prepared.index + 1,
        input=case.shown_input,
        expected=case.expected,
        behaviour=case.behaviour,
        status=status,
    )


def _refusal(case: Case, run: RunOutcome) -> str | None:
    """Why `start` refused an event, unless the case expects an ending for that event."""
    for number, outcome in enumerate(run.events, 1):
        own = case.events[number - 1] if case.events else None
        is_foreseen = (own and (own.status or own.cause)) or (
            case.status and number == len(run.events)
        )
        if (error := outcome.error) and error.node == START and not is_foreseen:
            lacks_key = error.code == "no_conversation_key" and "$metadata.key" in error.message
            advice = " In a data set, give the case a `key`." * lacks_key
            return f"Event {number}: " * bool(own) + error.message + advice
    return None


async def _grade_outputs(
    prepared: Prepared, run: RunOutcome, evidence: Evidence, side: Step
) -> dict[int, list[Grade]]:
    """Grade the output of each event that expects one."""
    grades = {}
    for index, event in prepared.of_events.items():
        outcome = run.events[index]
        own = replace(
            evidence, input=evidence.input[index], status=outcome.status, output=outcome.output
        )
        grades[index] = [await _grade(*pair, own, side) for pair in event.evaluators.values()]
    return grades


async def _grade(evaluator: Evaluator, expected: Json, evidence: Evidence, side: Step) -> Grade:
    # Or a negated evaluator would reward a run that gave nothing.
    if evaluator.needs == "expected" and evidence.status != "succeeded":
        return Grade(score=0, note=f"The run ended as {evidence.status}, with no output.")
    try:
        score = await evaluator.evaluate(expected, evidence, side)
    except SetupError:
        raise
    except (Exception, SystemExit) as error:
        return Grade(score=None, note=getattr(error, "message", None) or describe(error))
    return Grade(score=score.value, note=score.justification)


def _steps(traces: Iterable[Trace], *, with_events: bool) -> Iterator[Json]:
    for trace in traces:
        if with_events and trace.node == START and not trace.parent:
            yield {"run_starts_with": trace.output}
        for span in trace.spans[1:]:
            known = span.attributes
            if "gen_ai.tool.name" in known:
                did = {"arguments": known.get("gen_ai.tool.call.arguments")}
                yield {
                    "tool": known["gen_ai.tool.name"],
                    **did,
                    "result": span.error or known.get("gen_ai.tool.call.result"),
                }
            elif "agents_stream.guardrail.action" in known:
                yield {span.name: known["agents_stream.guardrail.action"]}
        if trace.node != START and trace.status != "waiting":
            yield {
                "node": trace.node,
                "output": trace.error.message if trace.error else trace.output,
            }


def _models(data_set: DataSet) -> Iterator[str]:
    for prepared in data_set.cases:
        if prepared.case.generate:
            yield data_set.settings.model
        tools = (data_set.settings.tools | prepared.case.tools).values()
        yield from (tool.model for tool in tools if tool.instructions)
        for part in (prepared, *prepared.of_events.values()):
            yield from (e.model for e, _ in part.evaluators.values() if isinstance(e, Judge))


def _labelled(flow: Flow) -> list[str]:
    fields = [node.output_schema().get("properties", {}) for node in flow.nodes.values()]
    labelled = (
        k for each in fields for k, v in each.items() if "enum" in v or v.get("type") == "boolean"
    )
    return list(dict.fromkeys(labelled))
