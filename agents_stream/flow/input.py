"""The `input` section of a flow file: which records are events, and what an event looks like."""

from typing import Annotated, Literal

from pydantic import BeforeValidator
from pydantic import Field as Constraint

from agents_stream.core.component import Component, Duration, TopicName, as_list
from agents_stream.core.fields import Field
from agents_stream.core.jsonio import Json
from agents_stream.expressions.expression import Condition
from agents_stream.flow.key_template import TenantTemplate
from agents_stream.flow.start_position import StartPosition
from agents_stream.serdes.settings import SchemaRegistry


class Input(Component):
    """The events that start runs. An event is a JSON object. See [Upstream's topics](input.md)."""

    topic: TopicName | None = None
    """An upstream topic that workers read, beside `<name>.input`."""
    from_: StartPosition = Constraint("earliest", alias="from")
    """Where to begin in `topic`, if the flow has never read it: `earliest`, `latest` or a time."""
    when: Condition | None = None
    """Which of `topic`'s records are events. `$event` is the whole record. Others are skipped."""
    path: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    """The part of `topic`'s records that is the event, such as `payload.data`. Of a list, the first
    that is not null counts."""
    tombstones: Literal["fail", "skip"] = "fail"
    """What to do with a record of `topic` that has no value."""
    id: str | None = None
    """The event's field that is echoed as `event_id`, such as `id` or `ticket.id`."""
    fields: dict[str, Field] = {}
    """Required unless they have a `default`. Other fields pass through."""
    dedupe: Duration | None = None
    """For this long, another event with the same `id` starts no run."""
    tenant: TenantTemplate | None = None
    """Such as `{{ $vars.start.output.account }}`. [Tenants](tenants.md) take turns, and have their
    own conversations, event IDs, memory and usage."""
    schema_registry: SchemaRegistry | None = None
    """Lets events be Avro, Protobuf or JSON Schema."""


def at_path(value: Json, path: str) -> Json:
    """Return what a dotted path leads to, or None. A field whose name has the dots comes first."""
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    for dot in reversed([index for index, character in enumerate(path) if character == "."]):
        if (found := at_path(value.get(path[:dot]), path[dot + 1 :])) is not None:
            return found
    return None
