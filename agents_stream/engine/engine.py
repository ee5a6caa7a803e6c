"""The engine: takes a message for a node, picks the flow's version for it, and returns effects.

It reads no topic and writes none. A runtime delivers the messages, and commits the effects.
"""

from collections.abc import AsyncIterator, Collection, Hashable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from agents_stream.core.errors import RunError
from agents_stream.core.http import Http
from agents_stream.core.resources import Resources
from agents_stream.engine.conversations.owner import ConversationOwner
from agents_stream.engine.executor import NodeExecutor
from agents_stream.engine.input import Event
from agents_stream.engine.messages import (
    Candidate,
    ChildStart,
    Effects,
    NodeMessage,
    RetryRequest,
    Send,
)
from agents_stream.engine.packing import load
from agents_stream.engine.routing import Router
from agents_stream.engine.start import SEEN, Mark, RunStarter
from agents_stream.engine.wait_state import AT_ONCE, PARKED, WAIT, Parked, State, WaitHeader, key_of
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.grounding.index.location import model_name
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.models.chat import Provider
from agents_stream.models.model import Model
from agents_stream.models.pool import Models
from agents_stream.nodes.agent_history import Unmasking
from agents_stream.nodes.agent_memory import Memories
from agents_stream.nodes.agent_state import Agents
from agents_stream.serdes.settings import InputRegistry
from agents_stream.steps.context import Origin, RunContext
from agents_stream.steps.step import Driver
from agents_stream.tools.agent import PublishedAgents
from agents_stream.tools.connections.pool import Connections
from agents_stream.tools.endpoint import Endpoints
from agents_stream.tools.flow import Callee, ChildFlows
from agents_stream.tools.server import Servers


@dataclass(frozen=True)
class SharedServices:
    """What all the flows of one process call. An outage that one flow meets pauses the others."""

    agents: PublishedAgents = field(default_factory=PublishedAgents)
    servers: Servers = field(default_factory=Servers)
    models: dict[Hashable, Model] = field(default_factory=dict)
    provider: Provider | None = None
    """Answers for every model, in place of the providers that the flows declare."""


class FlowVersion:
    """One version of a flow, with its nodes open."""

    def __init__(self, flow: Flow, resources: Resources, lookahead: Lookahead) -> None:
        self.flow = flow
        self.resources = resources
        self.router = Router(flow)
        self.starter = RunStarter(flow, self.router, resources, lookahead)
        self.executors: dict[str, NodeExecutor] = {}
        """By node, for the nodes that were opened."""

    def executor(self, node: str) -> NodeExecutor:
        """For a node that this version lacks, returns one that fails the runs which reach it."""
        if node in self.flow.nodes:
            return self.executors[node]
        return NodeExecutor(self.flow, node, None, self.router, self.resources)

    def raise_if_misconfigured(self) -> None:
        for model in self.resources[Models].values():
            model.raise_if_misconfigured()
        for executor in self.executors.values():
            for endpoint in executor.endpoints:
                endpoint.raise_if_misconfigured()


@asynccontextmanager
async def open_version(
    flow: Flow,
    services: SharedServices,
    nodes: Collection[str] | None = None,
    more_models: Collection[str] = (),
) -> AsyncIterator[FlowVersion]:
    """Open the named nodes, by default all, and the models that they use. Raises SetupError."""
    served = [name for name in flow.nodes if nodes is None or name in nodes]
    async with Resources(flow.path.parent.resolve()) as resources:
        http = resources.add(Http())
        resources.push_async_callback(http.aclose)
        resources.add(flow.settings.files)
        resources.add(InputRegistry(flow.settings.input.schema_registry))
        resources.add(Memories())
        resources.add(Agents())
        resources.add(Unmasking(any(node.restores_placeholders() for node in flow.nodes.values())))
        resources.add(services.servers)
        resources.add(Endpoints())
        resources.add(services.agents)
        resources.add(ChildFlows({path: callee_of(child) for path, child in flow.children.items()}))
        resources.add(Connections(flow.settings.connections, resources))
        used = [model for name in served for model in flow.names_used("model", name)]
        declared = flow.settings.models
        stand_ins = dict.fromkeys(declared, services.provider) if services.provider else None
        models = await Models.open(
            declared, [*used, *more_models], http, resources.folder, services.models, stand_ins
        )
        resources.push_async_callback(resources.add(models).aclose)
        at_start = flow.nodes if nodes is None or START in nodes else ()
        version = FlowVersion(flow, resources, await _lookahead(flow, at_start, resources))
        for name in served:
            logic = await flow.nodes[name].open(name, resources)
            called = [models[model] for model in flow.names_used("model", name)]
            embedders = map(model_name, flow.names_used("index", name))
            called += [models[each] for each in embedders if each in models]
            ahead = await _lookahead(flow, flow.graph.after[name], resources)
            version.executors[name] = NodeExecutor(
                flow, name, logic, version.router, resources, called, ahead
            )
        yield version


def callee_of(flow: Flow) -> Callee:
    """What a flow that calls this one needs to know of it."""
    return Callee(flow.name, flow.settings.description, flow.input_shape.schema)


async def _lookahead(flow: Flow, nodes: Collection[str], resources: Resources) -> Lookahead:
    """Open the guardrails of these nodes, and of the loops and flows that they run."""
    names = [*nodes, *(inner for name in nodes for inner in flow.graph.within(name))]
    called = [flow.children[path] for name in names for path in flow.names_used("flow", name)]
    ahead = flow.guardrails(names)
    ahead += [each for child in called for f in child.family() for each in f.guardrails(f.nodes)]
    return await Lookahead.open(ahead if flow.settings.traces.content != "full" else (), resources)


class Engine:
    """Runs one flow, in one version or several.

    A new run gets the current version. It keeps that version for as long as the engine has it
    loaded, and otherwise goes on under the current one.
    """

    def __init__(self, current: FlowVersion) -> None:
        self.versions: dict[str, FlowVersion] = {}
        self.add_version(current)

    def add_version(self, version: FlowVersion) -> None:
        """Give all new runs to this version of the same flow."""
        self.current = self.versions[version.flow.version] = version
        self.conversations = ConversationOwner(
            version.flow, version.starter, lambda name: self.versions.get(name, version).flow
        )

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
        """The node's executor in each version that has the node."""
        return [each.executors[node] for each in self.versions.values() if node in each.executors]

    def raise_if_misconfigured(self) -> None:
        """Raise SetupError if a model or a tool is paused by a wrong key, URL or name."""
        for version in self.versions.values():
            version.raise_if_misconfigured()

    async def on_event(
        self, run_id: str, origin: Origin, event: Event, *, awaited: bool = False
    ) -> Effects:
        return await self.current.starter.on_event(run_id, origin, event, awaited=awaited)

    async def on_candidate(self, candidate: Candidate, state: State) -> Effects:
        context = candidate.context
        version = self.version_of(context)
        if not version.flow.key_source:
            return version.starter.on_candidate(candidate, state)
        # The flow has been given a conversation since, whose owner now drops duplicates.
        event = Event(candidate.event, upstream=context.upstream or {})
        return await self.on_event(context.run_id, context.origin, event, awaited=candidate.awaited)

    async def on_child(self, start: ChildStart) -> Effects:
        return await self.current.starter.on_child(start)

    async def on_retry(
        self, request: RetryRequest, original: Event | Send | None, state: State
    ) -> Effects:
        return await self.current.starter.on_retry(request, original, state)

    def on_unreadable(self, node: str, run_id: str, error: RunError) -> Effects:
        """Give a record that is no message a failed run of its own."""
        starter = self.current.starter
        return starter.reject(starter.new_context(run_id, Origin()), error, node)

    async def on_message(
        self, node: str, message: NodeMessage, state: State, driver: Driver
    ) -> Effects:
        """Run a step of a node, or answer one of its waits."""
        if isinstance(message, RunContext):
            version = self.version_of(message)
        else:
            version = self._version_waiting(message.to.run_id, message.to.wait_id, state)
        return await version.executor(node).handle(message, state, driver)

    def fail(self, node: str, context: RunContext, error: RunError) -> Effects:
        """Fail a run at a node, without running the node."""
        return self.version_of(context).executor(node).fail(context, error)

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
        return AT_ONCE if is_ours and not self.executors_of(node) else header.due

    def on_due(self, node: str, key: str, state: State, now: float) -> Effects:
        """Time out a wait's late slots, or forget an event ID."""
        if not key.startswith(WAIT):
            return Effects(state={key: None})
        header = state.get(key, WaitHeader)
        assert header
        version = self._version_waiting(header.run_id, header.wait_id, state)
        return version.executor(node).on_due(header, now, state)

    def inbox_of(self, node: str, key: str, state: State, now: float) -> str | None:
        """If an escalation is what has fallen due, the flow whose `decisions` could answer it."""
        header = state.get(key, WaitHeader) if key.startswith(WAIT) else None
        if header is None or not self.executors_of(node):
            return None
        asked = [slot.deadline for slot in header.open.values() if slot.waits_for == "question"]
        if not any(deadline and deadline <= now for deadline in asked):
            return None
        parked = state.get(key_of(PARKED, header.run_id, header.wait_id), Parked)
        assert parked
        return parked.context.parent.root_flow if parked.context.parent else self.flow.name

    def version_of(self, context: RunContext) -> FlowVersion:
        return self.versions.get(context.flow_version, self.current)

    def _version_waiting(self, run_id: str, wait_id: str, state: State) -> FlowVersion:
        if len(self.versions) == 1:  # spares parsing the parked run
            return self.current
        parked = state.get(key_of(PARKED, run_id, wait_id), Parked)
        return self.version_of(parked.context) if parked else self.current


@asynccontextmanager
async def open_engines(
    flows: Sequence[Flow], services: SharedServices, nodes: Collection[str] | None = None
) -> AsyncIterator[list[Engine]]:
    """Open an engine for each flow, for the named nodes or for all. Raises SetupError."""
    async with AsyncExitStack() as stack:
        opening = (open_version(flow, services, nodes) for flow in flows)
        yield [Engine(await stack.enter_async_context(each)) for each in opening]
