"""Guards the code of node plugins, so that a fault in one fails only the run that met it."""

from collections.abc import Awaitable
from dataclasses import replace

from agents_stream.core.plugins import Plugin, as_json
from agents_stream.core.registry import PluginKind
from agents_stream.nodes.base import Logic, Node
from agents_stream.steps.outcomes import Blocked, Done, Failed, Outcome, Timer, Wait
from agents_stream.steps.step import Step


async def _guard(plugin: Plugin, node: Node, opening: Awaitable[Logic]) -> Logic:
    logic = await plugin.open(opening)
    # With no targets the run ends, which any node may choose.
    routes = {(), *(targets for _, targets in node.exits())}

    async def run(step: Step) -> Outcome:
        async with step.driver.crash_guard():
            with plugin.running():
                try:
                    outcome = await logic(step)
                finally:
                    # The step is stored however it ends, so this must never stay unstorable.
                    given, step.continuation = step.continuation, None
                    step.continuation = as_json(given)
                return _checked(outcome, routes)

    return run


def _checked(outcome: object, routes: set[tuple[str, ...]]) -> Outcome:
    """The outcome in a form that the engine can store and route. Raises TypeError or ValueError."""
    match outcome:
        case Done(output, None):
            return Done(as_json(output))
        case Done(output, targets) if tuple(targets or ()) in routes:
            return Done(as_json(output), tuple(targets or ()))
        case Done(_, targets):
            raise ValueError(f"it chose {targets!r}, which is not the value of a `Targets` key")
        case Wait(asks):
            if not (asks and all(isinstance(ask, Timer) for ask in asks.values())):
                raise TypeError("a plugin can wait only for one or more Timers")
            return Wait({str(slot): ask for slot, ask in asks.items()})
        case Blocked() | Failed():
            return replace(outcome, code=str(outcome.code), message=str(outcome.message))
    raise TypeError(f"it returned {type(outcome).__name__}, not Done, Wait, Blocked or Failed")


NODE_PLUGINS = PluginKind(
    "node",
    (Node,),
    _guard,
    hooks=("exits", "output_schema", "names_used"),
    fixed_keys=("next", "on_error", "retry", "timeout"),
)
