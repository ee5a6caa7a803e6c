"""Opens a flow, or one of its nodes, for the debugger and the evaluator."""

from collections.abc import AsyncIterator, Awaitable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from agents_stream.core.errors import SetupError
from agents_stream.core.wording import suggest
from agents_stream.engine.engine import Engine
from agents_stream.flow.flow import Flow
from agents_stream.flow.settings import Traces
from agents_stream.runtime.concurrency import checking
from agents_stream.runtime.local.engines import open_local_engines
from agents_stream.steps.context import Origin
from agents_stream.steps.step import Driver, Step

Returned = TypeVar("Returned")


@dataclass(frozen=True)
class LocalFlow:
    """A flow whose models and tools are open in this process. Many runs may share it."""

    flow: Flow
    node: str | None
    """The node to run alone, or None for the whole flow."""
    engines: dict[str, Engine]
    """By name, for the flow and for those that it calls."""

    @property
    def engine(self) -> Engine:
        return self.engines[self.flow.name]

    def side_step(self) -> Step:
        """Return a step for model calls that are no part of a run: judges' and simulations'."""
        context = self.engine.current.starter.new_context("0" * 32, Origin())
        return Step(
            self.flow.name, "evaluation", "evaluation", context, self.engine.resources, Driver()
        )

    async def watching_models(self, work: Awaitable[Returned]) -> Returned:
        """Await the work, but raise SetupError if a misconfigured model or tool holds it up."""
        return await checking(work, *(e.raise_if_misconfigured for e in self.engines.values()))


@asynccontextmanager
async def open_local_flow(
    flow: Flow, node: str | None = None, agents: Sequence[Flow] = (), models: Collection[str] = ()
) -> AsyncIterator[LocalFlow]:
    """Raises SetupError.

    `agents` are the published agents that the flow calls, and `models` those that judges need.
    """
    if node is not None and node not in flow.nodes:
        raise SetupError(f"{flow.path} has no node '{node}'. {suggest(node, flow.nodes)}")
    for name in set(models) - flow.settings.models.keys():
        fix = suggest(name, flow.settings.models)
        raise SetupError(f"A judge or a simulation needs the model '{name}' in {flow.path}. {fix}")

    def adapt(each: Flow) -> Flow:
        # These traces stay with the person who gave the data, so they hide nothing.
        changes: dict[str, object] = {"traces": Traces(content="full")}
        if node and each.name == flow.name:
            changes["output"] = None  # it reads nodes that will not run
        return replace(each, settings=each.settings.model_copy(update=changes))

    nodes = [node, *flow.graph.within(node)] if node else None
    opening = open_local_engines(flow, agents, nodes=nodes, more_models=models, adapt=adapt)
    async with opening as engines:
        for engine in engines:
            engine.current.router.keeps_all = True
        yield LocalFlow(flow, node, {engine.flow.name: engine for engine in engines})
