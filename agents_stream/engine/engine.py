"""The engine: takes a message for a node, picks the flow's version for it, and returns effects.

It reads no topic and writes none. A runtime delivers the messages, and commits the effects.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from agents_stream.core.errors import RunError
from agents_stream.core.resources import Resources
from agents_stream.engine.conversations.owner import ConversationOwner
from agents_stream.engine.executor import NodeExecutor
from agents_stream.engine.input import Event, select
from agents_stream.engine.messages import (
    Candidate,
    ChildStart,
    Effects,
    NodeMessage,
    RetryRequest,
    Send,
)
from agents_stream.engine.packing import load
from agents_stream.engine.start import SEEN, Mark, retry_id
from agents_stream.engine.version import FlowVersion, SharedServices, open_version
from agents_stream.engine.versions import Versions, VersionStore
from agents_stream.engine.wait_state import AT_ONCE, PARKED, WAIT, Parked, State, WaitHeader, key_of
from agents_stream.engine.waits import Waits
from agents_stream.flow.flow import Flow
from agents_stream.models.pool import Models
from agents_stream.steps.context import Origin, RunContext
from agents_stream.steps.step import Driver


class Engine:
    """Runs one flow, in one version or several. `versions` says which a run gets."""

    def __init__(self, current: FlowVersion, store: VersionStore | None = None) -> None:
        self.versions = Versions(current, store)
        self.conversations = ConversationOwner(self.versions)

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
        if event.flow_version and not self.versions.takes_new_runs(event.flow_version):
            problem = f"Version {event.flow_version}, which the replay names, is no longer served."
            event = replace(event, problem=RunError("flow_changed", problem), flow_version=None)
        with await self._version_for(run_id, event) as version:
            return await version.starter.on_event(run_id, origin, event, awaited=awaited)

    async def on_candidate(self, candidate: Candidate, state: State) -> Effects:
        context = candidate.context
        await self.versions.load(str(context.event_id), lambda: [context.flow_version])
        version = self.versions.for_queued(context.run_id, context, keeps=candidate.keeps_version)
        if not version.flow.key_source:
            return version.starter.on_candidate(candidate, state)
        # The flow has been given a conversation since, whose owner now drops duplicates.
        event = Event(candidate.event, upstream=context.upstream or {})
        return await self.on_event(context.run_id, context.origin, event, awaited=candidate.awaited)

    async def on_child(self, start: ChildStart) -> Effects:
        await self.versions.load(start.run_id, lambda: [start.flow_version])
        with self.versions.of(start.flow_version, start.run_id) as version:
            return await version.starter.on_child(start)

    async def on_retry(
        self, request: RetryRequest, original: Event | Send | None, state: State
    ) -> Effects:
        run_id = retry_id(request.letter.run_id)
        await self.versions.load(run_id, lambda: [request.flow_version])
        with self.versions.of(request.flow_version, run_id) as version:
            return await version.starter.on_retry(request, original, state)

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
            version = self.versions.of(message.flow_version)
        elif len(self.versions.loaded) == 1:  # spares parsing the wait
            version = self.current
        else:
            version = self.versions.of(
                _waiting_version(message.to.run_id, message.to.wait_id, state)
            )
        with version:
            return await version.executor(node).handle(message, state, driver)

    def fail(self, node: str, context: RunContext, error: RunError) -> Effects:
        """Fail a run at a node, without running the node."""
        return self.versions.of(context.flow_version).executor(node).fail(context, error)

    def due_of(self, node: str, key: str, value: bytes) -> float | None:
        """When `on_due` must be called for this record of a node's state, if ever."""
        if key.startswith(SEEN):
            return load(value, Mark).due
        if not key.startswith(WAIT):
            return None
        header = load(value, WaitHeader)
        # A wait at a removed node fails at once. A merge has no open slots: its branches still
        # come, and it fails when they have.
        # A conversation's owner ends a `wait`, since an event may be on its way to it.
        is_ours = any(slot.waits_for != "event" for slot in header.open.values())
        return AT_ONCE if is_ours and self._is_removed(node, header) else header.due

    def on_due(self, node: str, key: str, state: State, now: float) -> Effects:
        """Time out a wait's late slots, or forget an event ID."""
        if not key.startswith(WAIT):
            return Effects(state={key: None})
        header = state.get(key, WaitHeader)
        assert header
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

    def _is_removed(self, node: str, header: WaitHeader) -> bool:
        if self.executors_of(node):
            return False
        if self.versions.store and header.flow_version is None:
            return False  # from before the first deploy. Its answer will show whether it can go on
        return not self.versions.is_pinned(header.flow_version)

    async def _version_for(self, run_id: str, record: Event) -> FlowVersion:
        """With a canary, a conversation's events go by its key, and others by their run ID."""
        name = run_id
        if self.versions.canary and (source := self.flow.key_source):
            with suppress(RunError):  # the version that gets the event reports that
                event = await select(self.flow.settings.input, record)
                if isinstance(event, dict):
                    name = await source.key_of(event, record.fields(self.flow.upstream_fields))
        return self.versions.of(record.flow_version, name)


def _waiting_version(run_id: str, wait_id: str, state: State) -> str | None:
    header = state.get(key_of(WAIT, run_id, wait_id), WaitHeader)
    if header is None or header.flow_version:
        return header.flow_version if header else None
    parked = state.get(key_of(PARKED, run_id, wait_id), Parked)
    return parked.context.flow_version if parked else None


@asynccontextmanager
async def open_engines(
    flows: Sequence[Flow], services: SharedServices, nodes: Collection[str] | None = None
) -> AsyncIterator[list[Engine]]:
    """Open an engine for each flow, for the named nodes or for all. Raises SetupError."""
    async with AsyncExitStack() as stack:
        opening = (open_version(flow, services, nodes) for flow in flows)
        yield [Engine(await stack.enter_async_context(each)) for each in opening]
