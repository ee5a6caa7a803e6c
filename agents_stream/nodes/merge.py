"""The `merge` node."""

from agents_stream.core.outcomes import Done, Outcome
from agents_stream.core.step import Step
from agents_stream.nodes.base import PlainNode


class MergeNode(PlainNode):
    """Waits for every branch of a fork. Its output maps each branch's last node to its output.

    If a branch failed or was blocked, so is the run; `on_error` here catches a branch's failure.
    """

    async def run(self, step: Step) -> Outcome:
        # The branches were collected by a wait, before this runs.
        known = step.token.vars
        return Done({name: known.get(name, {}).get("output") for name in step.token.last})
