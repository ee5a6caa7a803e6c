"""A flow made ready to run in this process, with no broker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from agents_stream.core.errors import SetupError
from agents_stream.core.wording import suggest
from agents_stream.engine.engine import Engine, SharedServices, callee_of, open_engine
from agents_stream.flow.flow import Flow
from agents_stream.flow.settings import Traces
from agents_stream.steps.context import Origin
from agents_stream.steps.step import Driver, Step
from agents_stream.tools.agent import PublishedAgents

Returned = TypeVar("Returned")


@dataclass(frozen=True)
class LocalFlow:
    flow: Flow
    node: str | None
    """The one to run alone, if not the whole flow."""
    engines: dict[str, Engine]

    @property
    def engine(self) -> Engine:
        return self.engines[self.flow.name]

    def side_step(self) -> Step:
        """For model calls that are no part of a run: judges' and simulations'."""
        context = self.engine.starter.new_context("0" * 32, Origin())
        return Step(
            self.flow.name, "evaluation", "evaluation", context, self.engine.resources, Driver()
        )

    async def watching_models(self, work: Awaitable[Returned]) -> Returned:
        """Raises SetupError in place of waiting for a model or a tool that is set up wrongly."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=0.2))[0]:
                for engine in self.engines.values():
                    engine.raise_if_misconfigured()
            return task.result()
        finally:
            task.cancel()


@asynccontextmanager
async def open_local_flow(
    flow: Flow, node: str | None = None, agents: Sequence[Flow] = (), models: Collection[str] = ()
) -> AsyncIterator[LocalFlow]:
    """`agents` are the files of the published agents that it calls. Raises SetupError."""
    if node is not None and node not in flow.nodes:
        raise SetupError(f"{flow.path} has no node '{node}'. {suggest(node, flow.nodes)}")
    for name in set(models) - flow.settings.models.keys():
        fix = suggest(name, flow.settings.models)
        raise SetupError(f"A judge or a simulation needs the model '{name}' in {flow.path}. {fix}")
    nodes = [node, *flow.graph.within(node)] if node else list(flow.nodes)
    called = [flow.children[path] for name in nodes for path in flow.names_used("flow", name)]
    others = {other.name: other for each in (*called, *agents) for other in each.family()}
    published = PublishedAgents(
        {(each.settings.name, each.settings.version or 1): callee_of(each) for each in agents}
    )
    wanted = {name for each in nodes for name in flow.names_used("agent", each)}
    for name in wanted.union(*(other.names_used("agent") for other in others.values())):
        if name not in {each.settings.name for each in agents}:
            raise SetupError(
                f"The flow calls the published agent '{name}'. Name its file with --agent."
            )
    async with AsyncExitStack() as stack:
        served = None if flow.name in others else nodes
        services = SharedServices()
        opening = {
            name: open_engine(_unmasked(other), None, published, services=services)
            for name, other in others.items()
        }
        opening[flow.name] = open_engine(
            _unmasked(flow, alone=node is not None), served, published, models, services
        )
        engines = {name: await stack.enter_async_context(each) for name, each in opening.items()}
        for engine in engines.values():
            engine.router.keeps_all = True
        yield LocalFlow(flow, node, engines)


def _unmasked(flow: Flow, *, alone: bool = False) -> Flow:
    """These traces stay with the person who gave the data."""
    changes: dict[str, object] = {"traces": Traces(content="full")}
    if alone:
        changes["output"] = None  # it reads nodes that will not run
    return replace(flow, settings=flow.settings.model_copy(update=changes))
