"""The `conversation` section of a flow file, and how an event's key is worked out."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field as Constraint
from pydantic import field_validator, model_validator

from agents_stream.core.component import Component, Duration
from agents_stream.core.jsonio import Json, encode
from agents_stream.expressions.expression import UPSTREAM
from agents_stream.flow.graph import START
from agents_stream.flow.input import Input, at_path
from agents_stream.flow.key_template import KeyTemplate

DEFAULT_MAX_QUEUED = 20_000
MAX_STATE_BYTES = 64 * 1024


class ConversationSettings(Component):
    """Gives events with the same key one run at a time, in order, and a state.

    See [Conversations](conversations.md).
    """

    key: KeyTemplate
    """Such as `{{ $vars.start.output.ticket }}` or `{{ $metadata.key }}`."""
    state: dict[str, Json] = {}
    """A new key's state. Nodes read it as `$conversation.state`, and set it with `remember`."""
    debounce: Duration | None = None
    """A run starts once the key has been quiet this long, and takes the whole burst."""
    max_delay: Duration | None = None
    """A burst ends this long after its first event at the latest."""
    while_waiting: Literal["queue", "cancel"] = "queue"
    """With `cancel`, a queued event ends a run that waits, blocked as `superseded`."""
    keep: Duration | None = None
    """An idle key's state and history expire after this long. Without it, they never do."""
    max_queued: Annotated[int, Constraint(ge=1, le=1_000_000)] = DEFAULT_MAX_QUEUED
    """The most events that one key may have queued. One more fails as `queue_full`."""

    @field_validator("state")
    @classmethod
    def _is_plain_and_small(cls, state: dict[str, Json]) -> dict[str, Json]:
        if len(written := encode(state)) > MAX_STATE_BYTES:
            raise ValueError(f"the state is over {MAX_STATE_BYTES:,} bytes. Keep less in it")
        if b"{{ $" in written or b"{{$" in written:
            raise ValueError("a new key's state has plain values. Compute others in `remember`")
        return state

    @model_validator(mode="after")
    def _max_delay_takes_effect(self) -> Self:
        if self.max_delay and not self.debounce:
            raise ValueError("`max_delay` limits a `debounce`. Add one, such as `debounce: 3s`")
        return self


@dataclass(frozen=True)
class KeySource:
    """Works out events' keys or tenants: for `start`, and for senders, which partition by keys."""

    template: KeyTemplate
    events: Input

    async def key_of(self, event: dict[str, Json], upstream: dict[str, Json]) -> str:
        """`upstream` has the record's fields of `$metadata`. Raises RunError."""
        fields = self.events.fields.items()
        event = {name: each["default"] for name, each in fields if "default" in each} | event
        event_id = at_path(event, self.events.id) if self.events.id else None
        metadata = {"event_id": event_id}
        scope = {"$vars": {START: {"output": event}}, "$metadata": metadata, UPSTREAM: upstream}
        return await self.template.key(scope)
