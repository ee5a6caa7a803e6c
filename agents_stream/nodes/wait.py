"""The `wait` node."""

from typing import Self

from pydantic import model_validator

from agents_stream.core import clock
from agents_stream.core.component import Duration
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.expressions.expression import Condition, Scope
from agents_stream.nodes.base import KeyPath, PlainNode, Targets
from agents_stream.steps.outcomes import Blocked, Done, Failed, NextEvent, Outcome, Wait
from agents_stream.steps.step import Step


class WaitNode(PlainNode):
    """Waits for the next event of the run's [conversation](conversations.md).

    That event is its output, and starts no run. After a timeout, its output is null.
    """

    when: Condition | None = None
    """Which event to take. `$event` is the event. Without this, any will do."""
    timeout: Duration | None = None
    """How long to wait, by records' timestamps. Without this, there is no limit."""
    on_timeout: Targets = ()
    """Where the run goes after `timeout`. Without this, it ends blocked, as `wait_timeout`."""

    @model_validator(mode="after")
    def _can_time_out(self) -> Self:
        if self.on_timeout and not self.timeout:
            raise ValueError("`on_timeout` needs a `timeout`, such as `timeout: 2d`")
        return self

    def local_names(self, within: KeyPath) -> dict[str, Schema]:
        return {"$event": {}} if within[0] == "when" else {}

    def conversation_keys(self) -> list[str]:
        return ["type", *super().conversation_keys()]

    def remembers_after(self, done: Done) -> bool:
        return done.next is None

    async def run(self, step: Step) -> Outcome:
        # The engine stores a delivered event here, so that a retry doesn't wait for another.
        if step.continuation is not None:
            return Done(step.continuation)
        if not step.context.conversation:
            return Failed("no_conversation", "The run began outside a conversation.")
        if not step.answers:
            deadline = clock.time() + self.timeout if self.timeout else None
            scope = self._read_by_when(step.scope)
            return Wait({"0": NextEvent(deadline=deadline, timeout=self.timeout, scope=scope)})
        if cause := step.answers["0"].cause:
            return Failed(cause.code, cause.message)
        if self.on_timeout:
            return Done(None, self.on_timeout)
        return Blocked("wait_timeout", "No matching event came within the wait's `timeout`.")

    def _read_by_when(self, scope: Scope) -> dict[str, Json]:
        if not self.when:
            return {}
        visible = self.when.visible(scope)
        reads = [read.keys for read in self.when.references if read.name == "$vars"]
        if reads and all(reads):
            nodes = {keys[0] for keys in reads}
            visible["$vars"] = {k: entry for k, entry in visible["$vars"].items() if k in nodes}
        return visible
