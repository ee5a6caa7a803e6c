"""The `merge` node."""

from agents_stream.nodes.base import PlainNode
from agents_stream.steps.outcomes import Done, Outcome
from agents_stream.steps.step import Step


class MergeNode(PlainNode):
    """Waits for every branch of a fork. Its output maps each branch's last node to its output.

    If a branch failed or was blocked, so is the run; `on_error` here catches a branch's failure.
    """

    async def run(self, step: Step) -> Outcome:
        # The branches were collected by a wait, before this runs.
        known = step.context.vars
        return Done({name: known.get(name, {}).get("output") for name in step.context.last})
