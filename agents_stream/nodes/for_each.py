"""The `for_each` node."""

from typing import Annotated

from pydantic import Field, PositiveInt

from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, kind_of
from agents_stream.expressions.templates import JsonTemplate
from agents_stream.nodes.base import PlainNode
from agents_stream.steps.context import Answer
from agents_stream.steps.outcomes import Ask, Blocked, Done, Failed, LoopItem, Outcome, Wait
from agents_stream.steps.step import Step

MAX_ITEMS = 10_000


class ForEachNode(PlainNode):
    """Runs its own nodes once per item. Its output lists their last outputs, in item order.

    Every item runs, even after one has failed; a retry repeats only those that did not succeed.
    """

    items: JsonTemplate
    """A list, of 10,000 items at most."""
    parallel: PositiveInt = 10
    """How many items of one run are under way at once."""
    nodes: Annotated[dict[str, Json], Field(min_length=1)]
    """The loop's body. These nodes see `$item` and `$index`, and each item begins at the first."""

    def output_schema(self) -> Schema:
        return {"type": "array"}

    async def run(self, step: Step) -> Outcome:
        if step.answers is not None:
            return _gather(step, step.answers)
        items = await self.items.value(step.scope)
        if not isinstance(items, list):
            return Failed("invalid_items", f"`items` must be a list, and is {kind_of(items)}.")
        if len(items) > MAX_ITEMS:
            return Failed(
                "invalid_items",
                f"`items` has {len(items):,} entries, and the limit is {MAX_ITEMS:,}. "
                "Send them as separate events.",
            )
        finished = step.continuation or {}
        asks: dict[str, Ask] = {
            str(index): LoopItem(index=index, item=item)
            for index, item in enumerate(items)
            if str(index) not in finished
        }
        return Wait(asks, self.parallel) if asks else _gather(step, {})


def _gather(step: Step, answers: dict[str, Answer]) -> Outcome:
    """Returns the outputs or the first failure, and keeps finished items for a retry to skip."""
    outputs = step.continuation = (step.continuation or {}) | {
        slot: answer.output for slot, answer in answers.items() if answer.status == "succeeded"
    }
    # A run that is superseded or cancelled must not go on by `retry` or `on_error`.
    answers = {slot: each for slot, each in answers.items() if each.cancels} or answers
    for status, outcome in (("failed", Failed), ("blocked", Blocked)):
        for slot, answer in answers.items():
            if answer.status == status and (cause := answer.cause):
                return outcome(cause.code, f"Item {slot}, at node '{cause.node}': {cause.message}")
    return Done([outputs[slot] for slot in sorted(outputs, key=int)])
