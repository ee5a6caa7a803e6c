"""Runs a flow on the local runtime, at the pace of a test."""

import asyncio
import math
from collections import defaultdict
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import Self

from agents_stream.client.arguments import FlowSource, as_flow, as_flows, as_seconds
from agents_stream.client.client import Client, RunHandle
from agents_stream.client.conversations import Conversation
from agents_stream.core.clock import JumpingClock
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, encode
from agents_stream.core.wording import suggest
from agents_stream.engine.packing import load
from agents_stream.engine.records import Escalation, Result, Trace
from agents_stream.nodes.agent_state import Agents
from agents_stream.nodes.tool import ToolNode
from agents_stream.runtime.base import Outgoing, Runtime
from agents_stream.runtime.local.engines import open_local_engines
from agents_stream.runtime.local.runtime import LocalRuntime
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Receipt
from agents_stream.steps.step import Moment
from agents_stream.testing.model import ScriptedModel, ScriptedProvider
from agents_stream.testing.tools import StandIns, ToolCall, published_value


class FlowTester:
    """Runs a flow in a test, inside `async with`. Each call returns once the flow is at rest.

    `model` answers for all the flow's models; without it, the declared ones are called. `tools`
    has a result, a ToolError or a function for each tool, and a tool runs for real only if
    `real_tools` allows it. `agents` are the published agents that the flow calls, and
    `environment` gives `${VAR}` its values. A `seed` shuffles the order of parallel work.

    A gap in a script, or an exception in a stand-in, is raised in the test.
    """

    runtime: LocalRuntime

    def __init__(
        self,
        flow: FlowSource,
        *,
        model: ScriptedModel | None = None,
        tools: Mapping[str, Json] | None = None,
        real_tools: bool | Collection[str] = False,
        agents: Sequence[FlowSource] = (),
        environment: Mapping[str, str] | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(model, ScriptedModel | None):
            raise AssertionError("`model` must be a ScriptedModel. Write ScriptedModel(replies).")
        environment = environment and {name: str(value) for name, value in environment.items()}
        self.flow = as_flow(flow, environment)
        self.client: Client = _TestClient(self)
        """For code that takes a Client, and for the ledger, histories and retries."""
        self.results: list[Result] = []
        self.traces: list[Trace] = []
        """Of child runs too."""
        self.published: dict[str, list[Json]] = defaultdict(list)
        """By topic, the values that `publish` and connectors have written."""
        self._agents = as_flows(agents, environment)
        self._model = model
        self._provider = ScriptedProvider(model, self._note_mistake) if model else None
        self._stand_ins = StandIns(tools or {}, real_tools, self._note_mistake)
        self._seed = seed
        self._clock = JumpingClock()
        self._topics = Topics(self.flow.name)
        self._escalations: dict[str, Escalation] = {}
        self._ended: dict[str, Result] = {}
        self._taken_by: dict[str, str] = {}
        """The runs that merged and delivered events went to."""
        self._mistakes: list[Exception] = []
        self._raised: list[Exception] = []
        """Mistakes that were raised into the code under test, which may have caught them."""
        self._flows = {f.name: f for each in (self.flow, *self._agents) for f in each.family()}
        self._user_topics = {t for flow in self._flows.values() for t in flow.names_used("topic")}

    async def __aenter__(self) -> Self:
        self._check_script_names()
        await self.client.__aenter__()
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.client.__aexit__(*details)
        if self._raised and not details[0]:
            raise self._raised[0]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self._stand_ins.calls

    @property
    def escalations(self) -> list[Escalation]:
        """The open ones, oldest first."""
        return [each for each in self._escalations.values() if each.status == "open"]

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.time(), UTC)

    async def run(
        self, event: object, *, key: str | None = None, headers: Mapping[str, str] | None = None
    ) -> Result:
        """Run an event to its end. The clock jumps over delays, and escalations time out."""
        with self._called_by_test():
            return await self.client.run(event, key=key, headers=headers)

    async def start(
        self, event: object, *, key: str | None = None, headers: Mapping[str, str] | None = None
    ) -> RunHandle:
        """Run an event until it ends or waits. The handle's `result` goes on as `run` does."""
        with self._called_by_test():
            return await self.client.start(event, key=key, headers=headers)

    async def upstream(
        self,
        *values: object,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timestamps: Sequence[datetime] = (),
    ) -> None:
        """Write records to `input.topic`, and run until the flow is at rest. See `results`.

        Bytes are written as they are, None is a tombstone, and anything else becomes JSON. With
        `timestamps`, one for each, the records are a backlog.
        """
        if not (topic := self.flow.settings.input.topic):
            raise AssertionError("The flow has no `input.topic`. Use `start` or `run`.")
        if timestamps and len(timestamps) != len(values):
            raise AssertionError(f"{len(values)} records need as many `timestamps`.")
        named = [(name, text.encode()) for name, text in (headers or {}).items()]
        for value, moment in zip_longest(values, timestamps):
            raw = value if isinstance(value, bytes | None) else encode(value)
            record = Outgoing(topic, None if key is None else key.encode(), raw, named)
            self.runtime.append([record], moment.timestamp() if moment else None)
        with self._called_by_test():
            await self.settle()

    async def conversation(
        self, key: str | int, *, tenant: str | int | None = None
    ) -> Conversation:
        """Return a key's state, queue, recent runs and histories."""
        if not (found := await self.client.conversation(key, tenant=tenant)):
            raise AssertionError(f"Nothing is stored under the key {key!r}, or it has expired.")
        return found

    async def decide(
        self,
        escalation: Escalation | str,
        outcome: str,
        fields: Mapping[str, Json] | None = None,
        *,
        by: str | None = None,
        comment: str | None = None,
    ) -> None:
        """Answer an escalation, and run on until the flow waits again. Raises DecisionError."""
        with self._called_by_test():
            await self.client.decide(escalation, outcome, fields, by=by, comment=comment)

    async def advance(self, duration: str | float | timedelta) -> None:
        """Move the clock on by seconds or by a duration like `2d`, one deadline at a time."""
        if (seconds := as_seconds(duration) or 0) < 0:
            raise AssertionError(f"The clock can't go back: `advance` was given {seconds:g} s.")
        until = self._clock.time() + seconds
        with self._called_by_test():
            while (due := self.runtime.next_due) and due <= until:
                await self._jump_to(due)
        self._clock.jump_to(until)

    async def settle(self) -> None:
        """Handle all pending messages, without moving the clock."""
        await self.runtime.drain()
        if self._mistakes:
            first, self._mistakes = self._mistakes[0], []
            self._raised.append(first)
            raise first

    async def finish(self, run_id: str, seconds: float | None = None) -> Result:
        """Run and jump until the run ends. Raises AssertionError if it never can.

        The clock moves by `seconds` at most, and TimeoutError is raised if that is not enough.
        """
        until = self._clock.time() + (math.inf if seconds is None else seconds)
        while run_id not in self._ended:
            if self.runtime.pending:
                await self.settle()
            elif self.runtime.running:  # in another task of the test
                await self.runtime.changed()
            elif (due := self._next_deadline(run_id)) and due <= until:
                await self._jump_to(due)
            elif seconds is not None:
                self._clock.jump_to(until)
                raise TimeoutError
            else:
                raise AssertionError(self._why_endless(run_id))
        return self._ended[run_id]

    def _why_endless(self, run_id: str) -> str:
        header = self.runtime.conversation_of(self.flow.name, self._taken_by.get(run_id, run_id))
        current = (header and header.run_id) or run_id
        asked = [f"'{each.name}'" for each in self.escalations if each.root_run_id == current]
        who = "it waits" if current == run_id else f"run {current} of its conversation waits"
        if asked:
            why = f"{who} for a decision on {' and '.join(asked)}, with no timeout"
            return f"Run {run_id} can't end: {why}. Use `start`, and then `decide`."
        if header and header.wait:
            why = f"{who} for an event at '{header.wait.to.node}', with no timeout"
            return f"Run {run_id} can't end: {why}. Use `start`, and then send that event."
        return f"This tester has no run {run_id}."

    @contextmanager
    def _called_by_test(self) -> Iterator[None]:
        """A mistake that is raised straight into the test need not be raised again at the end."""
        try:
            yield
        except Exception as error:
            self._raised = [each for each in self._raised if each is not error]
            raise

    def _next_deadline(self, run_id: str) -> float | None:
        """The flow's next, if this run, its children or its conversation have a deadline at all."""
        header = self.runtime.conversation_of(self.flow.name, self._taken_by.get(run_id, run_id))
        if header and header.due:
            return self.runtime.next_due
        family = {(header and header.run_id) or run_id}
        waits = [wait for _, wait in self.runtime.waits()]
        while children := {h.run_id for h in waits if (h.within or "")[:32] in family} - family:
            family |= children
        has_deadline = any(header.due for header in waits if header.run_id in family)
        return self.runtime.next_due if has_deadline else None

    async def _jump_to(self, due: float) -> None:
        self._clock.jump_to(due)
        self.runtime.fire_due_timers()
        await self.settle()

    @asynccontextmanager
    async def _open_runtime(self) -> AsyncIterator[Runtime]:
        async with open_local_engines(
            self.flow, self._agents, provider=self._provider, adapt=self._stand_ins.offline
        ) as engines:
            await self._stand_ins.check_names(engines)
            runtime = self.runtime = _SettlingRuntime(
                engines, self._clock, watcher=self._watch, on_commit=self._note, seed=self._seed
            )
            runtime.settle = self.settle
            yield runtime

    async def _watch(self, moment: Moment) -> None:
        if moment.stage != "before" or not (step := moment.step):
            return
        if moment.kind == "model" and self._provider:
            settings = self._flows[step.flow].settings
            self._provider.node.set(settings.name if settings.agent else step.node)
            agent = step.resources[Agents].get(step.node)
            turns = agent.history.turns(step) if agent and agent.history else ()
            self._provider.history_turns.set(len(turns))
        elif moment.kind == "tool":
            is_node = isinstance(self._flows[step.flow].nodes.get(step.node), ToolNode)
            await self._stand_ins.answer(moment, is_node)

    def _note(self, writes: Writes) -> None:
        self.traces += writes.traces
        for topic, _, value, *_ in writes.records:
            if topic == self._topics.results:
                self.results.append(result := load(value or b"", Result))
                awaited = [result.run_id, *(receipt.id for receipt in result.receipts)]
                self._ended |= dict.fromkeys(awaited, result)
            elif topic == self._topics.receipts:
                receipt = load(value or b"", Receipt)
                self._taken_by[receipt.id] = receipt.run_id
            elif topic == self._topics.escalations:
                escalation = load(value or b"", Escalation)
                self._escalations[escalation.id] = escalation
            elif topic in self._user_topics:
                self.published[topic].append(published_value(value or b""))

    def _note_mistake(self, error: Exception) -> RunError:
        """Keep the test's own error for `settle`, since `on_error` or `retry` could hide it."""
        self._mistakes.append(error)
        return RunError("test_error", str(error))

    def _check_script_names(self) -> None:
        known = [
            flow.settings.name if flow.settings.agent else node
            for flow in self._flows.values()
            for node in flow.nodes
            if flow.names_used("model", node)
        ]
        for name in self._model.scripts if self._model else ():
            if name and name not in known:
                raise AssertionError(
                    f"There is a script for '{name}', but no such node calls a model. "
                    f"{suggest(name, known)}"
                )


class _SettlingRuntime(LocalRuntime):
    """Handles what is published before it returns."""

    settle: Callable[[], Awaitable[None]]

    async def publish(self, records: Sequence[Outgoing]) -> None:
        await super().publish(records)
        await self.settle()


class _TestClient(Client):
    """Waiting for a result moves the tester's clock."""

    def __init__(self, tester: FlowTester) -> None:
        super().__init__(tester.flow)
        self._tester = tester
        self._connect = tester._open_runtime

    async def _await_result(
        self, run_id: str, arrival: asyncio.Future[Result | None], seconds: float | None
    ) -> Result:
        return await self._tester.finish(run_id, seconds)
