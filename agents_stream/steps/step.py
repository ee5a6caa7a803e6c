"""A step, which is one node's work on one run, and the driver that a runtime gives it."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.tenants import unscoped
from agents_stream.expressions.expression import UPSTREAM
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.steps.context import NOTHING_SPENT, Exchange, RunContext, Visit
from agents_stream.steps.examples import Example
from agents_stream.steps.gate import current_gate
from agents_stream.steps.outcomes import Publication
from agents_stream.steps.spans import Spans

METADATA = ("run_id", "event_id", "flow", "flow_version", "node", "started_at")


@dataclass
class Moment:
    """A point just before or after a node or a call, where a debugger or a test can step in."""

    kind: Literal["node", "model", "tool", "guardrail", "escalation"]
    stage: Literal["before", "after"]
    name: str
    step: "Step | None"
    value: Json
    """What goes in or came out. A change takes effect, except in a model's request."""
    subject: Json = None
    """For a tool, its action; after a node, its outcome."""
    key: str = ""
    """For a tool, the call's idempotency key."""
    result: Json = UNDEFINED
    """If set before a tool, it stands in for the call. A ToolError makes the call fail."""


class Driver:
    """What a step may ask of the runtime. This base class does nothing, and saves nothing."""

    is_watching = False
    step: "Step | None" = None
    """The step while its node's logic runs."""

    @property
    def is_paused(self) -> bool:
        """Whether a pause or a debugger holds the step. Timeouts don't run meanwhile."""
        return current_gate.get().waiting > 0

    async def reach(self, moment: Moment) -> None:
        """Show a moment to the watcher. It is called only if `is_watching`."""

    async def save(self, context: RunContext, publications: Sequence[Publication]) -> None:
        """Commit the step's progress, so that after a crash it starts from this context."""

    def note_progress(self) -> None:
        """Report that a long step is still working, so that health checks don't call it stalled."""

    def crash_guard(self) -> AbstractAsyncContextManager[None]:
        """Wrap code that could kill the process, so that a crash can be traced to its record."""
        return nullcontext()


class Step:
    """One node's work on one run. A node's logic reads its input here, and notes its progress."""

    def __init__(
        self,
        flow: str,
        node: str,
        kind: str,
        context: RunContext,
        resources: Resources,
        driver: Driver,
    ) -> None:
        self.flow = flow
        self.node = node
        self.context = context
        self.resources = resources
        self.driver = driver
        self.visit = context.visit or Visit(node_type=kind)
        if self.visit.node_type != kind and not self.visit.has_progress:
            self.visit = self.visit.replace(node_type=kind)
        self.masks = dict(context.masks)
        self.matched = dict(context.matched)
        self.held = dict(self.visit.held)
        self.answers = None if self.visit.answers is None else dict(self.visit.answers)
        """After a wait, the answers by slot, or else None. Guardrails' answers go to `held`."""
        for slot in self.held.keys() & (self.answers or {}).keys():
            assert self.answers
            self.held[slot] = self.held[slot].replace(answer=self.answers.pop(slot))
        self.continuation: Json = self.visit.continuation
        """JSON that the node gets back after a wait, in a retry and, once saved, after a crash."""
        self.spans = Spans()
        self.usage = NOTHING_SPENT
        self.publications: list[Publication] = []
        self.learned: list[Example] = []
        """Examples for the node's memory. They count only if the step succeeds."""
        self.exchange: Exchange | None = None
        """For the node's history. It counts only if the step succeeds."""
        self.waits_out_outages = True
        """Whether it waits out a tool's outage. A node with `on_error` fails instead."""
        self.held_up = 0
        """Above 0 while a tool call queues or is repeated. The node's `timeout` doesn't run."""
        self._scope: dict[str, Json] | None = None

    @property
    def scope(self) -> dict[str, Json]:
        # Not a cached_property, which takes a lock on Python 3.11.
        self._scope = self._scope or scope_of(self.flow, self.node, self.context)
        return self._scope

    @property
    def so_far(self) -> RunContext:
        """The context with this step's usage and progress, for this node to go on from."""
        return self.context.replace(
            usage=self.context.usage + self.usage,
            masks=self.masks,
            matched=self.matched,
            visit=self.visit.replace(continuation=self.continuation, held=self.held, answers=None),
        )

    @property
    def finished(self) -> RunContext:
        """The context with this step's usage, for the next node."""
        usage = self.context.usage + self.usage
        return self.context.replace(usage=usage, masks=self.masks, matched=self.matched)

    async def save(self, continuation: Json) -> None:
        """Set the continuation, and return once it would survive a crash."""
        self.continuation = continuation
        publications, self.publications = self.publications, []
        await self.driver.save(self.so_far, publications)

    async def show(
        self, kind: Json, stage: Json, name: str, value: Json, subject: Json = None, key: str = ""
    ) -> Moment:
        """Offer a moment to the watcher, if there is one, and return it with any changes."""
        moment = Moment(kind, stage, name, self, value, subject, key)
        if self.driver.is_watching:
            await self.driver.reach(moment)
        return moment

    def key(self, *parts: Json) -> str:
        """Return an idempotency key, which is the same after a crash and in a retry of the run."""
        context = self.context
        return stable_id(context.key_seed or context.run_id, self.node, context.place, *parts)


def scope_of(flow: str, node: str, context: RunContext) -> dict[str, Json]:
    """Return the names that expressions see: `$vars`, `$metadata`, `$item`, `$conversation`."""
    started_at = iso_time(context.started_at)
    metadata = (context.run_id, context.event_id, flow, context.flow_version, node, started_at)
    scope: dict[str, Json] = {
        "$vars": context.vars,
        "$metadata": dict(zip(METADATA, metadata, strict=True)),
    }
    if tenant := context.origin.tenant:
        scope["$metadata"]["tenant"] = tenant
    for iteration in context.iterations if context.frames else ():
        scope |= {"$item": iteration.item, "$index": iteration.index}
    if context.upstream:
        scope[UPSTREAM] = context.upstream
    if snapshot := context.conversation:
        burst = {} if snapshot.events is None else {"events": snapshot.events}
        key = unscoped(tenant, snapshot.key)
        scope["$conversation"] = {"key": key, "state": snapshot.state, **burst}
    return scope


def iso_time(moment: datetime) -> str:
    """Write a time in UTC as JavaScript does."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
