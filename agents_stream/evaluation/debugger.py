"""Runs events through a flow or a node, from breakpoint to breakpoint."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from agents_stream.core.errors import AgentsStreamError, RunError, ToolError
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.source import Place
from agents_stream.core.wording import suggest
from agents_stream.engine import escalations
from agents_stream.engine.records import Decision
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.evaluation.local_run import LocalRun
from agents_stream.evaluation.outcome import RunOutcome
from agents_stream.evaluation.recording import Recording
from agents_stream.evaluation.scenario import InputEvent, Scenario
from agents_stream.expressions.expression import Expression
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.expressions.references import find_references
from agents_stream.steps.step import Moment

KINDS = ("node", "model", "tool", "guardrail")


@dataclass(frozen=True)
class Breakpoint:
    stage: str
    kind: str
    name: str | None

    @classmethod
    def parse(cls, text: str, nodes: Iterable[str]) -> Self:
        """Parse `[before:|after:]KIND[:NAME]`. A node's name is short for `node:NAME`."""
        parts, nodes = text.split(":"), list(nodes)
        stage = parts.pop(0) if parts[0] in ("before", "after") and parts[1:] else "before"
        kind, name = parts[0], ":".join(parts[1:]) or None
        if kind not in KINDS and name is None:
            kind, name = "node", kind
        if kind not in KINDS or (kind == "node" and name and name not in nodes):
            fix = suggest(name or "" if kind == "node" else kind, [*KINDS, *nodes])
            raise AgentsStreamError(f"'{text}' is no breakpoint, such as after:tool:NAME. {fix}")
        return cls(stage, kind, name)

    def is_at(self, moment: Moment) -> bool:
        named = self.name in (None, moment.name)
        return named and (self.stage, self.kind) == (moment.stage, moment.kind)


class Debugger:
    """`step` and `resume` return the moment that it has stopped at, or None when the run has ended.

    It always stops for an escalation and, in a replay, before a tool that is neither recorded
    nor idempotent. That tool then fails unless it is given a result.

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
    ) -> None:
        self.breakpoints: list[Breakpoint] = []
        self.moment: Moment | None = None
        self._local = stage
        self._recording = recording
        self._on_moment = on_moment
        if recording:
            event = recording.event if event is None and not events else event
            before = stage.flow.graph.before(stage.node) if stage.node else ()
            recorded = {n: {"output": out} for n, out in recording.outputs.items() if n in before}
            keys = recording.keys(stage.flow, stage.node)
            upstream = recorded | keys | (upstream or {})
            for name, known in keys.items():
                if isinstance(upstream[name], dict):
                    upstream[name] = known | upstream[name]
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
        nodes = [name for engine in self._local.engines.values() for name in engine.flow.nodes]
        self.breakpoints.append(Breakpoint.parse(text, nodes))

    async def step(self) -> Moment | None:
        """Go on to the next moment."""
        return await self._go(stepping=True)

    async def resume(self) -> Moment | None:
        """Go on to the next breakpoint."""
        return await self._go(stepping=False)

    async def inspect(self, source: str) -> Json:
        """Evaluate a JavaScript expression here, with the moment's value as `$args`."""
        moment = self._here()
        scope = (moment.step.scope if moment.step else {}) | {"$args": decode(encode(moment.value))}
        try:
            value = await Expression(source, Place()).evaluate(scope)
        except RunError as error:
            raise AgentsStreamError(error.message) from None
        return None if value is UNDEFINED else value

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
        must_stop = moment.kind == "escalation"
        if self._recording and (moment.kind, moment.stage) == ("tool", "before"):
            must_stop = not (self._recording.answer(moment) or moment.subject.idempotent)
            if must_stop:
                moment.result = ToolError("The run has no such call, and a replay makes none.")
        async with self._one_stop:  # parallel tool calls stop in turn
            self._on_moment(moment)
            if must_stop or self._stepping or any(each.is_at(moment) for each in self.breakpoints):
                self.moment, self._run.runtime.is_paused = moment, True
                self._released.clear()
                self._stopped.set()
                await self._released.wait()
                self._run.runtime.is_paused = False

    def _here(self, kind: str | None = None) -> Moment:
        if self.moment is None or (
            kind and (self.moment.kind, self.moment.stage) != (kind, "before")
        ):
            raise AgentsStreamError(f"That needs a stop{f' before the {kind}' if kind else ''}.")
        return self.moment
