"""Finds the event in a record of upstream's topic, and what `$metadata` shows of that record."""

from dataclasses import dataclass, field
from typing import Final

from agents_stream.core import clock
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, kind_of
from agents_stream.core.wording import clip
from agents_stream.expressions.expression import UPSTREAM, Condition
from agents_stream.expressions.references import UPSTREAM_FIELDS
from agents_stream.flow.conversation import KeySource
from agents_stream.flow.input import Input, at_path
from agents_stream.steps.context import Origin
from agents_stream.steps.step import iso_time

SKIPPED: Final = object()
MAX_EVENT_ID = 512
_LISTED_FIELDS = 20


@dataclass(frozen=True, slots=True)
class Event:
    """A record of an input topic, as a runtime has decoded it."""

    value: Json = None
    problem: RunError | None = None
    """Why it could not be decoded. Its run then fails with this error."""
    upstream: dict[str, Json] = field(default_factory=dict)
    """Its `key`, `headers` and `timestamp`, if the flow names any."""
    at: float | None = None
    """Its timestamp, in seconds since the epoch, if it has one."""
    from_upstream: bool = False
    """It is from `input.topic`, so `when`, `path` and `tombstones` apply."""
    is_tombstone: bool = False
    conversation_key: str | None = None
    """For a retry, if the event had one. It may be from a part of the record that is gone."""
    read_at: float | None = None
    """When it was first read, which a retry keeps."""
    forced: bool = False
    flow_version: str | None = None
    """The version that a retry or a replay names."""
    after_cancel: int = 0
    """The number of the last cancel that was given before it was published."""

    def fields(self, names: set[str]) -> dict[str, Json]:
        """Return these fields of `$metadata`. An event that had no record gets neutral ones."""
        neutral: dict[str, Json] = {"key": None, "headers": {}, "timestamp": iso_time(clock.now())}
        known = neutral | {"envelope": self.value} | self.upstream
        return {name: known[name] for name in sorted(names)}


async def select(settings: Input, record: Event) -> Json:
    """Return the event that a record holds, or SKIPPED. Raises RunError."""
    if record.from_upstream and await _is_skipped(settings, record):
        return SKIPPED
    if record.from_upstream and record.is_tombstone:
        problem = "The event's value is null, as in a tombstone. Set `input.tombstones: skip`."
        raise RunError("undecodable", problem)
    if record.problem:
        raise record.problem
    if not (record.from_upstream and settings.path):
        return record.value
    for path in settings.path:
        if (event := at_path(record.value, path)) is not None:
            return event
    raise RunError("invalid_input", _explain_missing(settings.path, record.value))


def event_id_of(settings: Input, event: Json) -> str | int | None:
    event_id = at_path(event, settings.id) if settings.id else None
    is_usable = type(event_id) in (str, int) and len(str(event_id)) <= MAX_EVENT_ID
    return event_id if is_usable else None


async def with_tenant(
    settings: Input, origin: Origin, event: dict[str, Json], record: Event
) -> Origin:
    """Return the origin with the event's tenant. A retry keeps its own. Raises RunError."""
    if origin.tenant or not settings.tenant:
        return origin
    source, fields = KeySource(settings.tenant, settings), record.fields(set(UPSTREAM_FIELDS))
    return origin.replace(tenant=await source.key_of(event, fields))


async def _is_skipped(settings: Input, record: Event) -> bool:
    if record.is_tombstone and settings.tombstones == "skip":
        return True
    # A `when` that goes by the key or the headers can skip a record that can't be decoded.
    if not (when := settings.when) or (record.problem and _reads_value(when)):
        return False
    upstream = record.upstream | {"envelope": record.value}
    try:
        return not await when.holds({"$event": record.value, "$metadata": {}, UPSTREAM: upstream})
    except RunError as error:
        advice = "For a field that some records lack, write `?.` after it."
        if "ReferenceError" in error.message:
            advice = "Write a field as `$event.name`, and text in quotes."
        raise RunError(error.code, f"`input.when`: {error.message} {advice}") from None


def _reads_value(when: Condition) -> bool:
    return any(r.name == "$event" or r.upstream_field == "envelope" for r in when.references)


def _explain_missing(paths: tuple[str, ...], value: Json) -> str:
    has = f"It is {kind_of(value)}"
    if isinstance(value, dict):
        names = [clip(name, 40) for name, item in value.items() if item is not None]
        has = f"Its fields with a value are: {', '.join(names[:_LISTED_FIELDS]) or 'none'}"
    return (
        f"The record has nothing at `input.path` ({' or '.join(paths)}). {has}. "
        "Mend the path, list a second one, or skip such records with `input.when`."
    )
