"""The `conversation` section of a flow file, and how an event's key is worked out."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field as Constraint
from pydantic import field_validator, model_validator
from pydantic_core import core_schema

from agents_stream.core.component import Component, Duration
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, as_text, encode, kind_of
from agents_stream.core.source import Text
from agents_stream.expressions.expression import UPSTREAM, Expression, Scope
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.expressions.templates import Template
from agents_stream.flow.graph import START
from agents_stream.flow.input import Input, at_path

DEFAULT_MAX_QUEUED = 20_000
MAX_KEY_CHARS = 512
MAX_STATE_BYTES = 64 * 1024


class KeyTemplate(Template):
    """A template whose expressions must each give text or a number. A lone path needs no braces."""

    @classmethod
    def parse(cls, value: Json, info: core_schema.ValidationInfo) -> Self:
        parsed = super().parse(value, info)
        if parsed.parts != [parsed.prefix] or not parsed.prefix.startswith(("$vars", "$metadata")):
            return parsed
        expression = Expression(parsed.prefix, Text.of(value).place)
        if info.context:
            info.context.scripts.append(expression)
        return cls([expression])

    async def key(self, scope: Scope) -> str:
        """Raises RunError if the event has no usable key."""
        key = self.fill([await _piece(p, scope) for p in self.parts if isinstance(p, Expression)])
        if not key.strip():
            raise _no_key("it is empty")
        if len(key) > MAX_KEY_CHARS:
            raise _no_key(f"it has {len(key):,} characters, and the limit is {MAX_KEY_CHARS}")
        return key


async def _piece(expression: Expression, scope: Scope) -> str:
    try:
        value = await expression.evaluate(scope)
    except RunError as error:
        raise _no_key(error.message.removesuffix(".")) from None
    if value is UNDEFINED or (isinstance(value, str) and not value.strip()):
        raise _no_key(f"{expression} is {'missing' if value is UNDEFINED else 'empty'}")
    if type(value) not in (str, int, float):
        raise _no_key(f"{expression} is {kind_of(value)}, not text or a number")
    # JSON does not tell 7.0 from 7.
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _no_key(why: str) -> RunError:
    fix = "Mend the event or `conversation.key`, or skip such records with `input.when`."
    return RunError(
        "no_conversation_key", f"The event has no usable conversation key: {why}. {fix}"
    )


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
    """Works out events' keys: for `start`, and for senders, which partition by them."""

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
