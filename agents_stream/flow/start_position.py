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
    """A date means its midnight in UTC. Raises ValueError."""
    if (text := str(given).strip()) in _ENDS:
        return text
    moment = None
    if _DATE.match(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
    if moment is None:
        fix = "Use earliest, latest, a date like 2026-05-28, or a time like 2026-05-28T09:00:00Z"
        if meant := closest(text, _ENDS):
            fix = f"Did you mean '{meant}'?"
        raise ValueError(f"'{clip(text, 80)}' is no place to start. {fix}")
    if not (moment.tzinfo or _DATE.fullmatch(text)):
        raise ValueError(f"'{text}' has no time zone. Add Z for UTC, or an offset such as +02:00")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


StartPosition: TypeAlias = Annotated[
    Literal["earliest", "latest"] | datetime, PlainValidator(parse_start_position)
]
