"""The engine: takes a message for a node, picks the flow's version for it, and returns effects.

It reads no topic and writes none. A runtime delivers the messages, and commits the effects.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeGuard

from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.tenants import scoped
from agents_stream.engine.controls import Controls
from agents_stream.engine.conversations.owner import ConversationOwner
from agents_stream.engine.executor import NodeExecutor
from agents_stream.engine.identity import RunIdentity, identify
from agents_stream.engine.input import Event, select, with_tenant
from agents_stream.engine.messages import (
    Candidate,
    ChildStart,
    Effects,
    NodeMessage,
    Notice,
    Output,
    RetryRequest,
    Send,
)
from agents_stream.engine.packing import load
from agents_stream.engine.records import Escalation
from agents_stream.engine.start import SEEN, Mark, retry_id
from agents_stream.engine.version import FlowVersion, SharedServices, open_version
from agents_stream.engine.versions import Versions, VersionStore
from agents_stream.engine.wait_state import AT_ONCE, PARKED, WAIT, Parked, State, WaitHeader, key_of
from agents_stream.engine.waits import Waits
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.models.pool import Models
from agents_stream.steps.context import CANCELLED, Address, Origin, RunContext
from agents_stream.steps.step import Driver

# A long pause then rewrites each wait only this often.
LEAST_EXTENSION_SECONDS = 30


class Engine:
    """Runs one flow, in one version or several. `versions` says which a run gets."""

    def __init__(
        self,
        current: FlowVersion,
        store: VersionStore | None = None,
        controls: Controls | None = None,
    ) -> None:
        self.versions = Versions(current, store)
        self.controls = controls or Controls()
        self.conversations = ConversationOwner(self.versions, self.controls)

    @property
    def current(self) -> FlowVersion:
        return self.versions.current

    @property
    def flow(self) -> Flow:
        return self.current.flow

    @property
    def resources(self) -> Resources:
        return self.current.resources

    @property
    def models(self) -> Models:
        return self.current.resources[Models]

    @property
    def executors(self) -> Mapping[str, NodeExecutor]:
        return self.current.executors

    def executors_of(self, node: str) -> list[NodeExecutor]:
        """The node's executor in each loaded version that has the node."""
        loaded = self.versions.loaded.values()
        return [each.executors[node] for each in loaded if node in each.executors]

    def raise_if_misconfigured(self) -> None:
        """Raise SetupError if a model or a tool is paused by a wrong key, URL or name."""
        for version in self.versions.loaded.values():
            version.raise_if_misconfigured()

    async def on_event(
        self, run_id: str, origin: Origin, event: Event, *, awaited: bool = False
    ) -> Effects:
        # Before the version is chosen, so that what has waited out a pause gets the newest.
        if cancelled := await self._hold_or_cancel(run_id, origin, event):
            return cancelled
        if event.flow_version and not self.versions.takes_new_runs(event.flow_version):
            problem = f"Version {event.flow_version}, which the replay names, is no longer served."
            event = replace(event, problem=RunError("flow_changed", problem), flow_version=None)
        with await self._version_for(run_id, origin, event) as version:
            return await version.starter.on_event(run_id, origin, event, awaited=awaited)

    async def identify(
        self, run_id: str, origin: Origin, record: Event
    ) -> tuple[RunIdentity, Origin, Json] | None:
        flow = self.flow
        return await identify(
            flow.name, flow.settings.input, flow.key_source, run_id, origin, record
        )

    async def on_candidate(self, candidate: Candidate, state: State) -> Effects:
        context = candidate.context
        await self.versions.load(str(context.event_id), lambda: [context.flow_version])
        version = self.versions.for_queued(context.run_id, context, keeps=candidate.keeps_version)
        if not version.flow.key_source:
            return version.starter.on_candidate(candidate, state)
        # The flow has been given a conversation since, whose owner now drops duplicates.
        event = Event(
            candidate.event, upstream=context.upstream or {}, after_cancel=context.after_cancel
        )
        return await self.on_event(context.run_id, context.origin, event, awaited=candidate.awaited)

    async def on_child(self, start: ChildStart) -> Effects:
        await self.versions.load(start.run_id, lambda: [start.flow_version])
        with self.versions.of(start.flow_version, start.run_id) as version:
            return await version.starter.on_child(start)

    async def on_turn(self, context: RunContext, problem: RunError | None) -> Effects:
        """Go on with a run that has waited at `start` for its tenant's turn, or else fail it."""
        await self.versions.load(context.run_id, lambda: [context.flow_version])
        if cancel := self.controls.cancel_of(self.flow.name, context):
            problem = RunBlocked(CANCELLED, str(cancel))
        with self.versions.of(context.flow_version) as version:
            starter = version.starter
            return starter.halt(context, problem) if problem else await starter.on_turn(context)

    async def on_retry(
        self, request: RetryRequest, original: Event | Send | None, state: State, after_cancel: int
    ) -> Effects:
        run_id = retry_id(request.letter.run_id)
        await self.versions.load(run_id, lambda: [request.flow_version])
        with self.versions.of(request.flow_version, run_id) as version:
            return await version.starter.on_retry(request, original, state, after_cancel)

    def on_unreadable(self, node: str, run_id: str, error: RunError) -> Effects:
        """Give a record that is no message a failed run of its own."""
        starter = self.current.starter
        return starter.reject(starter.new_context(run_id, Origin()), error, node)

    async def load_for(self, message: NodeMessage, state: State) -> None:
        """Wait until the version of the message's run is loaded, if it is a deployed one."""
        if isinstance(message, RunContext):
            await self.versions.load(message.run_id, lambda: [message.flow_version])
        else:
            run_id, wait_id = message.to.run_id, message.to.wait_id
            await self.versions.load(run_id, lambda: [_waiting_version(run_id, wait_id, state)])

    async def on_message(
        self, node: str, message: NodeMessage, state: State, driver: Driver
    ) -> Effects:
        """Run a step of a node, or answer one of its waits."""
        if isinstance(message, RunContext):
            name, controls = self.flow.name, self.controls
            if message.parent and controls.follow_caller:
                await controls.follow_caller(name, message.parent.root_flow)
            with (
                self.versions.of(message.flow_version) as version,
                controls.step(name, node, message),
            ):
                return await version.executor(node).handle(message, state, driver)
        if len(self.versions.loaded) == 1:  # spares parsing the wait
            version = self.current
        else:
            version = self.versions.of(
                _waiting_version(message.to.run_id, message.to.wait_id, state)
            )
        with version:
            effects = await version.executor(node).handle(message, state, driver)
        has_notice = self.controls.has_cancels and any(map(_is_escalation, effects.outputs))
        if has_notice and self._is_forgotten(message.to, state):
            effects.outputs = [_erased(output) for output in effects.outputs]
        return effects

    def fail(self, node: str, context: RunContext, error: RunError) -> Effects:
        """Fail a run at a node, without running the node."""
        return self.versions.of(context.flow_version).executor(node).fail(context, error)

    def due_of(self, node: str, key: str, value: bytes) -> float | None:
        """When `on_due` must be called for this record of a node's state, if ever."""
        if key.startswith(SEEN):
            return load(value, Mark).due
        if key.startswith(PARKED) and self.controls.has_cancels:
            parked = load(value, Parked)
            is_cancelled = parked.asks and self.controls.cancel_of(self.flow.name, parked.context)
            return AT_ONCE if is_cancelled else None
        if not key.startswith(WAIT):
            return None
        header = load(value, WaitHeader)
        # A wait at a removed node fails at once. A merge has no open slots: its branches still
        # come, and it fails when they have.
        # A conversation's owner ends a `wait`, since an event may be on its way to it.
        is_ours = any(slot.waits_for != "event" for slot in header.open.values())
        return AT_ONCE if is_ours and self._is_removed(node, header) else header.due

    def on_due(self, node: str, key: str, state: State, now: float) -> Effects:
        """Time out a wait's late slots, cancel a wait, or forget an event ID."""
        if key.startswith(PARKED):
            return self._cancel_wait(node, key, state, now)
        if not key.startswith(WAIT):
            return Effects(state={key: None})
        header = state.get(key, WaitHeader)
        assert header
        if extended := self._extended(header, state, now):
            return Effects(state={key: extended})
        name = _waiting_version(header.run_id, header.wait_id, state)
        if self.versions.is_pinned(name):  # it may not be loaded, and a timeout needs none of it
            return Waits(self.flow, node, self.current.router).on_due(header, now, state)
        return self.versions.of(name).executor(node).on_due(header, now, state)

    def inbox_of(self, node: str, key: str, state: State, now: float) -> str | None:
        """If an escalation is what has fallen due, the flow whose `decisions` could answer it."""
        header = state.get(key, WaitHeader) if key.startswith(WAIT) else None
        if header is None or self._is_removed(node, header):
            return None
        asked = [slot.deadline for slot in header.open.values() if slot.waits_for == "question"]
        if not any(deadline and deadline <= now for deadline in asked):
            return None
        parked = state.get(key_of(PARKED, header.run_id, header.wait_id), Parked)
        assert parked
        return parked.context.parent.root_flow if parked.context.parent else self.flow.name

    async def _hold_or_cancel(self, run_id: str, origin: Origin, record: Event) -> Effects | None:
        """Wait while `start` is paused. Returns the run's end if its event is cancelled."""
        own = self.controls.flows[self.flow.name]
        if not (own.pause_of(START) or own.may_cancel(record.after_cancel, origin.batch_id)):
            return None
        if not (found := await self.identify(run_id, origin, record)):
            return None
        try:
            with self.controls.step(self.flow.name, START, found[0]) as gate:
                await gate.wait()
        except RunBlocked as cancel:
            starter = self.current.starter
            return starter.reject(starter.new_context(run_id, *found[1:]), cancel)
        return None

    def _cancel_wait(self, node: str, key: str, state: State, now: float) -> Effects:
        parked = state.get(key, Parked)
        header = state.get(WAIT + key.removeprefix(PARKED), WaitHeader)
        cancel = parked and self.controls.cancel_of(self.flow.name, parked.context)
        if not (parked and header and cancel):
            return Effects()
        return Waits(self.flow, node, self.current.router).cancel(header, parked, str(cancel), now)

    def _is_forgotten(self, to: Address, state: State) -> bool:
        parked = state.get(key_of(PARKED, to.run_id, to.wait_id), Parked)
        cancel = parked and self.controls.cancel_of(self.flow.name, parked.context)
        return bool(cancel and cancel.forgets)

    def _extended(self, header: WaitHeader, state: State, now: float) -> WaitHeader | None:
        """Return the wait with later deadlines, if pauses have held up a child run that is late."""
        late = {n: s for n, s in header.open.items() if s.flow and (s.deadline or now + 1) <= now}
        parked = state.get(key_of(PARKED, header.run_id, header.wait_id), Parked) if late else None
        if header.is_superseded or not parked:
            return None
        root = parked.context.parent.root_flow if parked.context.parent else self.flow.name
        changed, since = {}, header.opened_at.timestamp()
        for name, slot in late.items():
            flows = [self.controls.flows[each] for each in (root, slot.flow or root)]
            if (more := max(f.paused_seconds(since, now) for f in flows) - slot.extended) > 0:
                more = max(more, LEAST_EXTENSION_SECONDS)
                changed[name] = slot.replace(
                    deadline=(slot.deadline or now) + more, extended=slot.extended + more
                )
        return header.replace(open=header.open | changed) if changed else None

    def _is_removed(self, node: str, header: WaitHeader) -> bool:
        if self.executors_of(node):
            return False
        if self.versions.store and header.flow_version is None:
            return False  # from before the first deploy. Its answer will show whether it can go on
        return not self.versions.is_pinned(header.flow_version)

    async def _version_for(self, run_id: str, origin: Origin, record: Event) -> FlowVersion:
        """With a canary, a conversation's events go by its key, and others by their run ID."""
        name = run_id
        if self.versions.canary and (source := self.flow.key_source):
            with suppress(RunError):  # the version that gets the event reports that
                event = await select(self.flow.settings.input, record)
                if isinstance(event, dict):
                    key = await source.key_of(event, record.fields(self.flow.upstream_fields))
                    origin = await with_tenant(self.flow.settings.input, origin, event, record)
                    name = scoped(origin.tenant, key)
        return self.versions.of(record.flow_version, name)


def _is_escalation(output: Output) -> TypeGuard[Notice]:
    return isinstance(output, Notice) and isinstance(output.record, Escalation)


def _erased(output: Output) -> Output:
    return replace(output, erases=True) if _is_escalation(output) else output


def _waiting_version(run_id: str, wait_id: str, state: State) -> str | None:
    header = state.get(key_of(WAIT, run_id, wait_id), WaitHeader)
    if header is None or header.flow_version:
        return header.flow_version if header else None
    parked = state.get(key_of(PARKED, run_id, wait_id), Parked)
    return parked.context.flow_version if parked else None


@asynccontextmanager
async def open_engines(
    flows: Sequence[Flow],
    services: SharedServices,
    nodes: Collection[str] | None = None,
    controls: Controls | None = None,
) -> AsyncIterator[list[Engine]]:
    """Open an engine for each flow, for the named nodes or for all. Raises SetupError."""
    async with AsyncExitStack() as stack:
        opening = (open_version(flow, services, nodes) for flow in flows)
        yield [Engine(await stack.enter_async_context(each), None, controls) for each in opening]
