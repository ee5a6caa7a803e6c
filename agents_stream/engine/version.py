"""One version of a flow, with its models, tools and nodes open."""

import time
from collections.abc import AsyncIterator, Collection, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from agents_stream.core.http import Http
from agents_stream.core.resources import Resources
from agents_stream.engine.executor import NodeExecutor
from agents_stream.engine.routing import Router
from agents_stream.engine.start import RunStarter
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.flow.version import tool_definitions
from agents_stream.grounding.index.location import model_name
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.models.chat import Provider
from agents_stream.models.model import Model
from agents_stream.models.pool import Models
from agents_stream.models.quotas.quota import Quotas
from agents_stream.nodes.agent_history import Unmasking
from agents_stream.nodes.agent_memory import Memories
from agents_stream.nodes.agent_state import Agents
from agents_stream.serdes.settings import InputRegistry
from agents_stream.tools.agent import PublishedAgents
from agents_stream.tools.base import ActionNames
from agents_stream.tools.connections.pool import Connections
from agents_stream.tools.endpoint import Endpoints
from agents_stream.tools.flow import Callee, ChildFlows
from agents_stream.tools.server import Servers


@dataclass(frozen=True)
class SharedServices:
    """What all the flows of one process call. An outage that one flow meets pauses the others."""

    agents: PublishedAgents = field(default_factory=PublishedAgents)
    servers: Servers = field(default_factory=Servers)
    models: dict[Hashable, list[Model]] = field(default_factory=dict)
    """The open ones, by identity."""
    provider: Provider | None = None
    """Answers for every model, in place of the providers that the flows declare."""
    quotas: Quotas | None = None
    """Shares models' quotas with other processes."""


class FlowVersion:
    """One version of a flow, with its nodes open."""

    def __init__(self, flow: Flow, resources: Resources, lookahead: Lookahead) -> None:
        self.flow = flow
        self.resources = resources
        self.router = Router(flow)
        self.starter = RunStarter(flow, self.router, resources, lookahead)
        self.executors: dict[str, NodeExecutor] = {}
        """By node, for the nodes that were opened."""
        self._users = 0
        self._used_at = time.monotonic()

    def __enter__(self) -> "FlowVersion":
        """Count the version as in use for the length of the block."""
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        self._used_at = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return 0 if self._users else time.monotonic() - self._used_at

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
        resources.add(ActionNames())
        resources.add(Unmasking(any(node.restores_placeholders() for node in flow.nodes.values())))
        resources.add(services.servers)
        resources.add(Endpoints())
        resources.add(tool_definitions(flow))
        resources.add(services.agents)
        resources.add(ChildFlows({path: callee_of(child) for path, child in flow.children.items()}))
        resources.add(Connections(flow.settings.connections, resources))
        used = [model for name in served for model in flow.names_used("model", name)]
        declared = flow.settings.models
        stand_ins = dict.fromkeys(declared, services.provider) if services.provider else None
        used += more_models
        models = await Models.open(
            flow.name, declared, used, resources, services.models, stand_ins, services.quotas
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
    version = flow.version if flow.is_deployed else None
    return Callee(flow.name, flow.settings.description, flow.input_shape.schema, version)


async def _lookahead(flow: Flow, nodes: Collection[str], resources: Resources) -> Lookahead:
    """Open the guardrails of these nodes, and of the loops and flows that they run."""
    names = [*nodes, *(inner for name in nodes for inner in flow.graph.within(name))]
    called = [flow.children[path] for name in names for path in flow.names_used("flow", name)]
    ahead = flow.guardrails(names)
    ahead += [each for child in called for f in child.family() for each in f.guardrails(f.nodes)]
    return await Lookahead.open(ahead if flow.settings.traces.content != "full" else (), resources)
