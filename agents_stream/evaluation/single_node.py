"""Makes the run contexts for a node that runs alone."""

from contextlib import suppress
from copy import deepcopy

from agents_stream.core import clock
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.conversations.messages import Arrival
from agents_stream.engine.input import SKIPPED, Event, select
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.evaluation.scenario import InputEvent, Scenario
from agents_stream.flow.graph import START
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Address, Iteration, Origin, RunContext
from agents_stream.steps.step import iso_time

DEFAULT_KEY = "test"


class SingleNode:
    """Stands in for `start`, and for the nodes before this one."""

    def __init__(self, local: LocalFlow, node: str, scenario: Scenario) -> None:
        self.key = scenario.conversation.key
        """All of the scenario's events go to one conversation."""
        self._flow = local.flow
        self._starter = local.engine.current.starter
        self._node = node
        self._scenario = scenario

    async def admit(self, run_id: str, given: InputEvent) -> Arrival | RunContext | None:
        """Return what `start` would send on, or None if it would skip this. Raises RunError."""
        record = self._as_record(given)
        if (event := await select(self._flow.settings.input, record)) is SKIPPED:
            return None
        context = self._starter.new_context(run_id, Origin(), event, record)
        with suppress(RunError):  # a node alone may need only a part of the event, or none of it
            event = await self._starter.validate(context, event, record)
        if not (source := self._flow.key_source):
            return context.replace(vars={START: {"output": event}})
        if not isinstance(event, dict):
            raise RunError("invalid_input", "An event must be a JSON object.")
        with suppress(RunError):
            fields = record.fields(self._flow.upstream_fields)
            self.key = self.key or await source.key_of(event, fields)
        self.key = self.key or DEFAULT_KEY
        return Arrival(key=self.key, context=context, event=event, at=clock.time())

    def enter(self, begun: RunContext) -> Outgoing:
        """Address a run that has just begun to the node, with the given variables."""
        scenario = self._scenario
        context = begun.replace(vars=begun.vars | scenario.vars, last=())
        if loop := self._flow.graph.vertices[self._node].loop:
            nowhere = Address(flow="", node=loop, run_id="", wait_id="", slot="")
            frame = Iteration(reply_to=nowhere, index=scenario.index, item=scenario.item)
            context.frames = (frame,)
        if context.conversation and (burst := scenario.conversation.events) is not None:
            context.conversation = context.conversation.replace(events=burst)
        topic = Topics(self._flow.name).node(self._node)
        return Outgoing(topic, context.run_id.encode(), encode(context))

    def _as_record(self, given: InputEvent) -> Event:
        metadata = self._scenario.metadata
        upstream: dict[str, Json] = {
            "key": given.key,
            "headers": given.headers,
            "timestamp": metadata.timestamp or iso_time(clock.now()),
        }
        if metadata.envelope is not None:
            upstream["envelope"] = metadata.envelope
        value = deepcopy(given.record if given.is_record else given.input)
        return Event(
            value, upstream=upstream, from_upstream=given.is_record, is_tombstone=value is None
        )
