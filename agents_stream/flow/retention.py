"""The `retention` section of a flow file."""

import math
import re
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, model_validator

from agents_stream.core.component import Component, parse_duration


def _parse_period(value: Any) -> float:
    text = str(value).strip()
    if text == "forever":
        return math.inf
    # Someone who writes 30 means days, and would lose the data within a minute.
    if re.fullmatch(r"-?[\d.]+", text):
        raise ValueError(f"'{text}' has no unit. Write it like 12h or 30d, or as `forever`")
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ValueError(f"{error}. For no limit, write `forever`") from None


Period: TypeAlias = Annotated[float, BeforeValidator(_parse_period), "duration"]
"""Seconds, or infinity for `forever`."""


class Retention(Component):
    """How long Kafka keeps the flow's records: a duration with its unit, or `forever`."""

    results: Period | None = None
    """For results and receipts. By default, as long as the cluster keeps any topic's records."""
    traces: Period | None = None
    """For traces and a shadow's comparisons. By default, as long as the cluster keeps any."""
    dead: Period | None = None
    """For dead letters, which can't be retried once they are gone. By default, `forever`."""

    @model_validator(mode="before")
    @classmethod
    def _names_its_topics(cls, given: Any) -> Any:
        if isinstance(given, str | int | float):
            raise ValueError("say what to keep, as in `{results: 30d, traces: 7d, dead: 90d}`")
        return given
