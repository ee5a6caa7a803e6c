"""Opens the engines that a flow needs when no other process serves what it calls."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from agents_stream.core.errors import SetupError
from agents_stream.engine.engine import Engine
from agents_stream.engine.version import SharedServices, callee_of, open_version
from agents_stream.flow.flow import Flow
from agents_stream.models.chat import Provider
from agents_stream.tools.agent import PublishedAgents


@asynccontextmanager
async def open_local_engines(
    flow: Flow,
    agents: Sequence[Flow] = (),
    *,
    nodes: Collection[str] | None = None,
    more_models: Collection[str] = (),
    provider: Provider | None = None,
    adapt: Callable[[Flow], Flow] = lambda flow: flow,
) -> AsyncIterator[list[Engine]]:
    """Open the flow, or some of its nodes, and all that those call. Raises SetupError.

    `agents` are the published agents that it calls. `provider` answers for every model, and
    `adapt` may change each flow before it is opened.
    """
    served = list(flow.nodes if nodes is None else nodes)
    called = [flow.children[path] for name in served for path in flow.names_used("flow", name)]
    others = {other.name: adapt(other) for each in (*called, *agents) for other in each.family()}
    main = adapt(flow)
    wanted = {agent for name in served for agent in main.names_used("agent", name)}
    wanted = wanted.union(*(other.names_used("agent") for other in others.values()))
    if missing := wanted - {each.settings.name for each in agents}:
        raise SetupError(
            f"The flow calls the published agent '{min(missing)}'. Name its file with --agent, "
            "or in Python under `agents`."
        )
    published = {(a.settings.name, a.settings.version or 1): callee_of(a) for a in agents}
    services = SharedServices(PublishedAgents(published), provider=provider)
    opening = {name: open_version(other, services) for name, other in others.items()}
    # A flow that calls itself needs all its nodes.
    opening[flow.name] = open_version(
        main, services, None if flow.name in others else nodes, more_models
    )
    async with AsyncExitStack() as stack:
        yield [Engine(await stack.enter_async_context(each)) for each in opening.values()]
