"""Opens what a flow's nodes need, and hands out a station for each."""

from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from agents_stream.core.http import Http
from agents_stream.core.resources import Resources
from agents_stream.flow.entrance import Entrance
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.flow.routing import Router
from agents_stream.flow.station import Station
from agents_stream.grounding.index.location import model_name
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.models.pool import Models
from agents_stream.nodes.agent_memory import Memories
from agents_stream.tools.agent import PublishedAgents
from agents_stream.tools.connections.pool import Connections
from agents_stream.tools.flow import Callee, ChildFlows


class Engine:
    def __init__(self, flow: Flow, resources: Resources, lookahead: Lookahead) -> None:
        self.flow = flow
        self.resources = resources
        self.router = Router(flow)
        self.entrance = Entrance(flow, self.router, resources, lookahead)
        self.stations: dict[str, Station] = {}

    @property
    def models(self) -> Models:
        return self.resources[Models]

    def removed(self, node: str) -> Station:
        return Station(self.flow, node, None, self.router, self.resources)


@asynccontextmanager
async def open_engine(
    flow: Flow,
    nodes: Collection[str] | None = None,
    agents: PublishedAgents | None = None,
    more_models: Collection[str] = (),
) -> AsyncIterator[Engine]:
    """Ready the named nodes, by default all. Raises SetupError."""
    served = [name for name in flow.nodes if nodes is None or name in nodes]
    async with Resources(flow.path.parent.resolve()) as resources:
        http = resources.add(Http())
        resources.push_async_callback(http.aclose)
        resources.add(flow.settings.files)
        resources.add(Memories())
        resources.add(agents or PublishedAgents())
        resources.add(ChildFlows({path: callee_of(child) for path, child in flow.children.items()}))
        resources.add(Connections(flow.settings.connections, resources))
        used = [model for name in served for model in flow.names_used("model", name)]
        used += more_models
        resources.add(await Models.open(flow.settings.models, used, http, resources.folder))
        at_start = flow.nodes if nodes is None or START in nodes else ()
        engine = Engine(flow, resources, await _lookahead(flow, at_start, resources))
        for name in served:
            logic = await flow.nodes[name].open(name, resources)
            models = [engine.models[model] for model in flow.names_used("model", name)]
            providers = map(model_name, flow.names_used("index", name))
            models += [engine.models[each] for each in providers if each in engine.models]
            ahead = await _lookahead(flow, flow.graph.after[name], resources)
            engine.stations[name] = Station(
                flow, name, logic, engine.router, resources, models, ahead
            )
        yield engine


@asynccontextmanager
async def open_engines(
    flows: Iterable[Flow], nodes: Collection[str] | None, agents: PublishedAgents
) -> AsyncIterator[list[Engine]]:
    """One for each of the flows that a worker serves."""
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(open_engine(f, nodes, agents)) for f in flows]


async def _lookahead(flow: Flow, nodes: Collection[str], resources: Resources) -> Lookahead:
    """For the guardrails of these nodes, and of the loops and flows that they run."""
    names = [*nodes, *(inner for name in nodes for inner in flow.graph.within(name))]
    called = [flow.children[path] for name in names for path in flow.names_used("flow", name)]
    ahead = flow.guardrails(names)
    ahead += [each for child in called for f in child.family() for each in f.guardrails(f.nodes)]
    return await Lookahead.open(ahead if flow.settings.traces.content != "full" else (), resources)


def callee_of(flow: Flow) -> Callee:
    return Callee(flow.name, flow.settings.description, flow.input_shape.schema)
