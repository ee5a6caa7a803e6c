"""The values of `input.from`."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import PlainValidator

from agents_stream.core.jsonio import Json
from agents_stream.core.wording import clip, closest

_ENDS = ("earliest", "latest")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def parse_start_position(given: Json) -> str | datetime:
    """Raises ValueError."""
    if (text := str(given).strip()) in _ENDS:
        return text
    if moment := parse_time(text):
        return moment
    fix = "Use earliest, latest, a date like 2026-05-28, or a time like 2026-05-28T09:00:00Z"
    if meant := closest(text, _ENDS):
        fix = f"Did you mean '{meant}'?"
    raise ValueError(f"'{clip(text, 80)}' is no place to start. {fix}")


def parse_time(text: str) -> datetime | None:
    """A date means its midnight in UTC. A time with no zone raises ValueError."""
    moment = None
    with suppress(ValueError):
        moment = datetime.fromisoformat(text) if _DATE.match(text) else None
    if moment and not (moment.tzinfo or _DATE.fullmatch(text)):
        raise ValueError(f"'{text}' has no time zone. Add Z for UTC, or an offset such as +02:00")
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


StartPosition: TypeAlias = Annotated[
    Literal["earliest", "latest"] | datetime, PlainValidator(parse_start_position)
]
