"""What a local run is given: its events, and what their conversation has stored before."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self, TypeAlias

from pydantic import BeforeValidator, Field, field_validator, model_validator

from agents_stream.core.component import Chosen, Component, Duration, LoadContext
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.wording import suggest
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.flow.problems import explain
from agents_stream.runtime.events import HEADER_PREFIX
from agents_stream.steps.context import Exchange

# A YAML file's strings are `Text`, which the JSON Schema validator refuses.
Plain: TypeAlias = Annotated[Json, BeforeValidator(lambda value: decode(encode(value)))]
Key: TypeAlias = Annotated[str, BeforeValidator(lambda key: str(key) if type(key) is int else key)]


class RecordFields(Component):
    key: Key | None = None
    """The Kafka record's key, which is `$metadata.key`."""
    headers: dict[str, Key] = {}
    """The Kafka record's headers."""

    @field_validator("headers")
    @classmethod
    def _are_not_reserved(cls, headers: dict[str, str]) -> dict[str, str]:
        if any(name.startswith(HEADER_PREFIX) for name in headers):
            raise ValueError(f"names that start with '{HEADER_PREFIX}' are reserved. Rename it")
        return headers


class InputEvent(RecordFields):
    """One event of a sequence."""

    input: Plain = None
    """The event, as `run` and `send` publish it."""
    record: Plain = None
    """In place of `input`: a record of `input.topic`, to which `input.when` and `path` apply."""
    after: Duration | None = None
    """How long after the previous event it comes. By default, at once."""

    @property
    def is_record(self) -> bool:
        """A null record is a tombstone."""
        return "record" in self.model_fields_set

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if self.is_record == ("input" in self.model_fields_set):
            raise ValueError("an event has either `input` or `record`, as in `input: {text: Hi}`")
        return self


class GivenMetadata(RecordFields):
    """`$metadata` among the given variables. It applies to events that have none of their own."""

    timestamp: Annotated[str | None, BeforeValidator(lambda time: decode(encode(time)))] = None
    envelope: Plain = None


class GivenConversation(Component):
    """`$conversation` among the given variables."""

    key: Annotated[Key, Field(min_length=1)] | None = None
    state: dict[str, Plain] = {}
    events: list[Plain] | None = None
    history: dict[str, list[Exchange]] = {}


@dataclass(frozen=True)
class Scenario:
    events: Sequence[InputEvent]
    conversation: GivenConversation = field(default_factory=GivenConversation)
    metadata: GivenMetadata = field(default_factory=GivenMetadata)
    vars: dict[str, Json] = field(default_factory=dict)
    """For a node alone: the entries of `$vars`."""
    item: Json = None
    index: int = 0

    @classmethod
    def of(
        cls,
        flow: Flow,
        node: str | None,
        event: Json = None,
        given: dict[str, Json] | None = None,
        events: Sequence[InputEvent | dict[str, Json]] = (),
    ) -> Self:
        """Takes an `event` or `events`. Raises AgentsStreamError for what the flow can't be given.

        `given` has nodes' outputs, `$item`, `$index`, `$conversation` and `$metadata`.
        """
        given = decode(encode(given or {}))
        item, index = given.pop("$item", None), given.pop("$index", 0)
        conversation = _parse(GivenConversation, given.pop("$conversation", {}), "$conversation")
        metadata = _parse(GivenMetadata, given.pop("$metadata", {}), "$metadata")
        known = {name: _as_vars_entry(value) for name, value in given.items()}
        if events and event is not None:
            raise AgentsStreamError("Give either one event or `events`.")
        if event is None and not events:
            newest = conversation.events[-1] if conversation.events else {}
            event = known.pop(START, {}).get("output", newest)
        listed = [_parse(InputEvent, each, f"events.{n}") for n, each in enumerate(events)]
        filled = [_with_defaults(each, metadata) for each in listed or [InputEvent(input=event)]]
        scenario = cls(filled, conversation, metadata, known, item, index)
        scenario._check(flow, node)
        return scenario

    def _check(self, flow: Flow, node: str | None) -> None:
        given = self.conversation
        for name in self.vars.keys() & {"conversation", "metadata"} - flow.nodes.keys():
            raise AgentsStreamError(f"The flow has no node '{name}'. Write `${name}`.")
        if any(each.is_record for each in self.events) and not flow.settings.input.topic:
            raise AgentsStreamError("`record` needs a flow with an `input.topic`. Write `input`.")
        if given.model_fields_set and not flow.settings.conversation:
            raise AgentsStreamError(
                "The flow has no `conversation`, so it takes no `state` or `$conversation`. "
                "Remove that."
            )
        agents = [name for name, each in flow.nodes.items() if getattr(each, "history", 0)]
        for name in given.history.keys() - agents:
            fix = suggest(name, agents) if agents else "Remove it."
            raise AgentsStreamError(f"`$conversation.history`: '{name}' keeps no history. {fix}")
        derived = {
            "$conversation.key": given.key,
            "$conversation.events": given.events,
            "$metadata.timestamp": self.metadata.timestamp,
            "$metadata.envelope": self.metadata.envelope,
        }
        for name, value in derived.items():
            if value is not None and node is None:
                raise AgentsStreamError(
                    f"`{name}` can be given only to a node alone. A whole flow takes it from its "
                    "events: list those, or name a node."
                )


def _parse(kind: type[Chosen], given: Json, name: str) -> Chosen:
    if isinstance(given, kind):
        return given
    reading = LoadContext(Path())
    try:
        parsed = kind.model_validate(given, context=reading)
    except ValueError as error:
        problems = [(".".join(map(str, at)), said) for at, said in explain(error, (name,))]
    else:
        if not reading.errors:
            return parsed
        problems = []
    where, said = [*((name, said) for _, said in reading.errors), *problems][0]
    raise AgentsStreamError(f"`{where}`: {said}" + "." * (said[-1] not in ".?"))


def _with_defaults(event: InputEvent, metadata: GivenMetadata) -> InputEvent:
    key = metadata.key if event.key is None else event.key
    return event.model_copy(update={"key": key, "headers": metadata.headers | event.headers})


def _as_vars_entry(value: Json) -> Json:
    """Wrap a bare output in `{"output": …}`, which users may leave out."""
    is_entry = isinstance(value, dict) and value and value.keys() <= {"output", "error"}
    return value if is_entry else {"output": value}
