"""Runs events through a flow or a node, from breakpoint to breakpoint."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agents_stream.core.errors import AgentsStreamError, RunBlocked, RunError
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.source import Place
from agents_stream.engine import escalations
from agents_stream.engine.records import Decision
from agents_stream.evaluation.breakpoints import Breakpoint, names_in
from agents_stream.evaluation.cases import Case
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.evaluation.local_run import LocalRun
from agents_stream.evaluation.outcome import RunOutcome
from agents_stream.evaluation.recording import Recording
from agents_stream.evaluation.scenario import InputEvent, Scenario
from agents_stream.evaluation.stand_ins import CaseSimulation, Replay, StandIns
from agents_stream.expressions.expression import Expression
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.expressions.references import find_references
from agents_stream.steps.step import Moment

_OPERATOR = re.compile(r"\s*(\*\*|\?\?|\|\||&&|[-+*/%])?=(?![=>])")


@dataclass(frozen=True)
class Executed:
    """What a line of the console gave."""

    value: Json
    path: str | None = None
    """What it set to that value, if it was an assignment."""
    warning: str | None = None


class Debugger:
    """`step` and `resume` return the moment that it has stopped at, or None when the run has ended.

    A `recording` or a `case` gives the event, and answers for tools and people. It always stops for
    an escalation that has no such answer and, with either, before a tool that has none and is not
    idempotent. That tool then fails unless it is given a result.

    `events` are played in place of one `event`, and `on_event` gets each with its index. `upstream`
    has nodes' outputs, `$item`, `$conversation` and `$metadata`.
    """

    def __init__(
        self,
        stage: LocalFlow,  # named as in earlier releases
        event: Json = None,
        upstream: dict[str, Json] | None = None,
        recording: Recording | None = None,
        on_moment: Callable[[Moment], None] = lambda _: None,
        *,
        events: Sequence[InputEvent | dict[str, Json]] = (),
        on_event: Callable[[int, InputEvent], None] = lambda *_: None,
        case: Case | None = None,
    ) -> None:
        self.breakpoints: list[Breakpoint] = []
        self.moment: Moment | None = None
        self._local = stage
        self._stand_ins = StandIns()
        self._on_moment = on_moment
        if recording:
            self._stand_ins = Replay(recording)
            event = recording.event if event is None and not events else event
            before = stage.flow.graph.before(stage.node) if stage.node else ()
            recorded = {n: {"output": out} for n, out in recording.outputs.items() if n in before}
            keys = recording.keys(stage.flow, stage.node)
            upstream = recorded | keys | (upstream or {})
            upstream |= {name: _laid_over(known, upstream[name]) for name, known in keys.items()}
        if case:
            self._stand_ins = CaseSimulation(case, stage.side_step())
            scenario = case.scenario(stage.flow, stage.node, case.input)
        else:
            scenario = Scenario.of(stage.flow, stage.node, event, upstream, events)
        self._run = LocalRun(
            stage, scenario, self._watch, lambda index: on_event(index, scenario.events[index])
        )
        self._running: asyncio.Task[RunOutcome] | None = None
        self._stepping = False
        self._stopped, self._released, self._one_stop = (
            asyncio.Event(),
            asyncio.Event(),
            asyncio.Lock(),
        )

    @property
    def outcome(self) -> RunOutcome:
        """The last event's status, output and error. Its traces grow as the runs go."""
        return self._run.outcome

    @property
    def performance(self) -> RunOutcome:
        """The name of `outcome` in earlier releases."""
        return self.outcome

    def break_at(self, text: str) -> None:
        """Raises AgentsStreamError for a name that the flow doesn't have."""
        names = names_in(self._local)
        self.breakpoints.append(Breakpoint.parse(text, names["node"], names))

    async def step(self) -> Moment | None:
        """Go on to the next moment."""
        return await self._go(stepping=True)

    async def resume(self) -> Moment | None:
        """Go on to the next breakpoint."""
        return await self._go(stepping=False)

    async def inspect(self, source: str) -> Json:
        """Evaluate a JavaScript expression here, with the moment's value as `$args`."""
        value = await self._evaluate(source)
        return None if value is UNDEFINED else value

    async def execute(self, line: str) -> Executed:
        """Evaluate an expression or, for `PATH = EXPRESSION` and the like of `+=`, edit."""
        line = line.strip().removesuffix(";")
        path = next((each.text for each in find_references(line)), "")
        if path and line.startswith(path) and (sign := _OPERATOR.match(line, len(path))):
            source = line[sign.end() :].strip()
            if not source:
                raise AgentsStreamError(f"Give {path} a value, such as 20 or 'some text'.")
            value = await self._value_of(f"{path} {sign[1]} ({source})" if sign[1] else source)
            self.edit(path, value)
            return Executed(value, path)
        value, both = await self.inspect(line), "JSON.stringify([$vars, $args])"
        if await self._evaluate(f"{both} !== (({line}\n), {both})"):
            return Executed(value, warning="That changed only a copy. To edit, write PATH = VALUE.")
        return Executed(value)

    def edit(self, path: str, value: Json) -> None:
        """Set `$vars.…`, or `$args.…`, which is the moment's value."""
        moment, found = self._here(), find_references(path)
        if (
            not found
            or found[0].text != path
            or found[0].name not in ("$vars", "$args")
            or not moment.step
        ):
            raise AgentsStreamError(
                f"Can't set '{path}'. Write a path like $args.id or $vars.start.output.text."
            )
        name, keys = found[0].name, found[0].keys
        if name == "$args" and (moment.kind, moment.stage) == ("model", "before"):
            raise AgentsStreamError(
                "A request can't be edited. Set `$vars` before the node, or edit its reply."
            )
        if (
            name == "$args"
            and not keys
            and (moment.kind == "tool" or moment.stage + moment.kind == "afternode")
        ):
            moment.value = value
            return
        target: Json = moment.step.context.vars if name == "$vars" else moment.value
        try:
            for key in keys[:-1]:
                target = target.setdefault(key, {}) if type(target) is dict else target[key]
            target[keys[-1]] = value
        except (LookupError, TypeError):
            raise AgentsStreamError(
                f"'{path}' leads to no field of an object or item of a list."
            ) from None

    def supply(self, result: Json) -> None:
        """Give the tool call this result, and don't make it. A ToolError makes the call fail."""
        self._here("tool").result = result

    def decide(self, outcome: str, fields: dict[str, Json] | None = None) -> None:
        moment = self._here("escalation")
        try:
            decision = Decision(
                outcome=outcome, fields=fields or {}, decided_at=moment.subject.opened_at
            )
            escalations.accept(moment.subject, decision)
        except ValueError as error:
            raise AgentsStreamError(f"The decision was refused: {error}") from None
        moment.result = decision

    async def aclose(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.gather(self._running, return_exceptions=True)

    async def _go(self, *, stepping: bool) -> Moment | None:
        self._stepping, self.moment = stepping, None
        self._stopped.clear()
        self._released.set()
        if self._running is None:
            self._running = asyncio.create_task(self._run.run())
            self._running.add_done_callback(lambda _: self._stopped.set())
        if not self._running.done():
            await self._local.watching_models(self._stopped.wait())
        if self._running.done():
            self._running.result()
        return self.moment

    async def _watch(self, moment: Moment) -> None:
        must_stop = False
        if moment.kind == "escalation":
            must_stop = not self._stand_ins.answer_escalation(moment, len(self.outcome.events) - 1)
        elif (moment.kind, moment.stage) == ("tool", "before"):
            must_stop = not await self._stand_ins.answer_tool(moment)
        async with self._one_stop:  # parallel tool calls stop in turn
            self._on_moment(moment)
            if must_stop or self._stepping or any(each.is_at(moment) for each in self.breakpoints):
                self.moment, self._run.runtime.is_paused = moment, True
                self._released.clear()
                self._stopped.set()
                await self._released.wait()
                self._run.runtime.is_paused = False
        if isinstance(moment.result, RunBlocked):
            raise moment.result

    async def _evaluate(self, source: str) -> Json:
        moment = self._here()
        scope = moment.step.scope if moment.step else {"$vars": None}
        expression = Expression(source, Place())
        try:
            return await expression.evaluate(scope | {"$args": decode(encode(moment.value))})
        except RunError as error:
            raise AgentsStreamError(error.message.removeprefix(f"{expression} failed: ")) from None

    async def _value_of(self, source: str) -> Json:
        """Evaluate the right side of an assignment. What JSON would turn into null is refused."""
        try:
            value = await self._evaluate(source)
        except AgentsStreamError as error:
            if find_references(source) or re.search("['\"`]", source):
                raise
            raise AgentsStreamError(f"{error} If it is text, write {source!r}.") from None
        if value is UNDEFINED or (value is None and await self._evaluate(f"({source}\n) !== null")):
            raise AgentsStreamError(f"{source} is undefined or not a number, so nothing was set.")
        return value

    def _here(self, kind: str | None = None) -> Moment:
        if self.moment is None or (
            kind and (self.moment.kind, self.moment.stage) != (kind, "before")
        ):
            raise AgentsStreamError(f"That needs a stop{f' before the {kind}' if kind else ''}.")
        return self.moment


def _laid_over(known: Json, given: Json) -> Json:
    """Lay the given fields over the recorded ones, and likewise those of a `state` among them."""
    if not (isinstance(known, dict) and isinstance(given, dict)):
        return given
    both = known | given
    if isinstance(known.get("state"), dict) and isinstance(given.get("state"), dict):
        both["state"] = known["state"] | given["state"]
    return both
