"""The `merge` node."""

from agents_stream.nodes.base import PlainNode
from agents_stream.steps.outcomes import Done, Outcome
from agents_stream.steps.step import Step


class MergeNode(PlainNode):
    """Waits for every branch of a fork. Its output maps each branch's last node to its output.

    If a branch failed or was blocked, the run ends that way too. `on_error` here catches a branch's
    failure.
    """

    async def run(self, step: Step) -> Outcome:
        # The engine has already waited for the branches and joined their run contexts.
        known = step.context.vars
        return Done({name: known.get(name, {}).get("output") for name in step.context.last})
