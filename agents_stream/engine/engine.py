"""Opens what a flow's nodes need, and hands out a station for each."""

from collections.abc import AsyncIterator, Collection, Hashable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from agents_stream.core.http import Http
from agents_stream.core.resources import Resources
from agents_stream.engine.executor import NodeExecutor
from agents_stream.engine.routing import Router
from agents_stream.engine.start import RunStarter
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.grounding.index.location import model_name
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.models.model import Model
from agents_stream.models.pool import Models
from agents_stream.nodes.agent_memory import Memories
from agents_stream.nodes.agent_state import Agents
from agents_stream.tools.agent import PublishedAgents
from agents_stream.tools.connections.pool import Connections
from agents_stream.tools.endpoint import Endpoints
from agents_stream.tools.flow import Callee, ChildFlows
from agents_stream.tools.server import Servers

WAIT_AT_START_SECONDS = 30


@dataclass(frozen=True)
class SharedServices:
    """The models and tools' servers that a process calls. Its flows share their pauses."""

    servers: Servers = field(default_factory=Servers)
    models: dict[Hashable, Model] = field(default_factory=dict)


class Engine:
    def __init__(self, flow: Flow, resources: Resources, lookahead: Lookahead) -> None:
        self.flow = flow
        self.resources = resources
        self.router = Router(flow)
        self.starter = RunStarter(flow, self.router, resources, lookahead)
        self.executors: dict[str, NodeExecutor] = {}

    @property
    def models(self) -> Models:
        return self.resources[Models]

    def raise_if_misconfigured(self) -> None:
        """For commands with a person in front of them. Raises SetupError."""
        for model in self.models.values():
            model.raise_if_misconfigured()
        for executor in self.executors.values():
            for endpoint in executor.endpoints:
                endpoint.raise_if_misconfigured()

    def removed(self, node: str) -> NodeExecutor:
        return NodeExecutor(self.flow, node, None, self.router, self.resources)


@asynccontextmanager
async def open_engine(
    flow: Flow,
    nodes: Collection[str] | None = None,
    agents: PublishedAgents | None = None,
    more_models: Collection[str] = (),
    services: SharedServices | None = None,
) -> AsyncIterator[Engine]:
    """Ready the named nodes, by default all. Raises SetupError."""
    served = [name for name in flow.nodes if nodes is None or name in nodes]
    services = services or SharedServices()
    async with Resources(flow.path.parent.resolve()) as resources:
        http = resources.add(Http())
        resources.push_async_callback(http.aclose)
        resources.add(flow.settings.files)
        resources.add(Memories())
        resources.add(Agents())
        resources.add(services.servers)
        resources.add(Endpoints())
        resources.add(agents or PublishedAgents())
        resources.add(ChildFlows({path: callee_of(child) for path, child in flow.children.items()}))
        resources.add(Connections(flow.settings.connections, resources))
        used = [model for name in served for model in flow.names_used("model", name)]
        used += more_models
        declared = flow.settings.models
        opened = await Models.open(declared, used, http, resources.folder, services.models)
        resources.push_async_callback(resources.add(opened).aclose)
        at_start = flow.nodes if nodes is None or START in nodes else ()
        engine = Engine(flow, resources, await _lookahead(flow, at_start, resources))
        for name in served:
            logic = await flow.nodes[name].open(name, resources)
            models = [engine.models[model] for model in flow.names_used("model", name)]
            providers = map(model_name, flow.names_used("index", name))
            models += [engine.models[each] for each in providers if each in engine.models]
            ahead = await _lookahead(flow, flow.graph.after[name], resources)
            engine.executors[name] = NodeExecutor(
                flow, name, logic, engine.router, resources, models, ahead
            )
        yield engine


@asynccontextmanager
async def open_engines(
    flows: Iterable[Flow], nodes: Collection[str] | None, agents: PublishedAgents
) -> AsyncIterator[list[Engine]]:
    """One for each of the flows that a worker serves."""
    services = SharedServices(Servers(WAIT_AT_START_SECONDS))
    async with AsyncExitStack() as stack:
        opening = (open_engine(flow, nodes, agents, services=services) for flow in flows)
        yield [await stack.enter_async_context(each) for each in opening]


async def _lookahead(flow: Flow, nodes: Collection[str], resources: Resources) -> Lookahead:
    """For the guardrails of these nodes, and of the loops and flows that they run."""
    names = [*nodes, *(inner for name in nodes for inner in flow.graph.within(name))]
    called = [flow.children[path] for name in names for path in flow.names_used("flow", name)]
    ahead = flow.guardrails(names)
    ahead += [each for child in called for f in child.family() for each in f.guardrails(f.nodes)]
    return await Lookahead.open(ahead if flow.settings.traces.content != "full" else (), resources)


def callee_of(flow: Flow) -> Callee:
    return Callee(flow.name, flow.settings.description, flow.input_shape.schema)
