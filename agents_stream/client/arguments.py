"""The forms in which the client's methods take flows and durations."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias

from agents_stream.core.component import parse_duration
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.tenants import CONTROL_CHARACTER
from agents_stream.flow.flow import Flow
from agents_stream.flow.loader import load_flow

FlowSource: TypeAlias = Flow | str | Path | Mapping[str, Json]
"""A loaded flow, or anything that `load_flow` takes."""
Timeout: TypeAlias = float | str | timedelta | None
"""Seconds, or a duration such as `30s`."""


def as_flow(source: FlowSource, environment: Mapping[str, str] | None = None) -> Flow:
    if not isinstance(source, Flow | str | os.PathLike | Mapping):
        raise AgentsStreamError(
            f"Expected a flow, the path of its file or a mapping, not a {type(source).__name__}."
        )
    return source if isinstance(source, Flow) else load_flow(source, environment)


def as_flows(
    sources: Iterable[FlowSource], environment: Mapping[str, str] | None = None
) -> list[Flow]:
    """Load each of a list, or the one that was given in place of a list."""
    is_one = isinstance(sources, Flow | str | os.PathLike | Mapping)
    listed: Json = [sources] if is_one else sources
    return [as_flow(each, environment) for each in listed]


def as_seconds(given: Timeout) -> float | None:
    if isinstance(given, timedelta):
        return given.total_seconds()
    try:
        return given if given is None or isinstance(given, int | float) else parse_duration(given)
    except ValueError as error:
        raise AgentsStreamError(f"{error}.") from None


def as_tenant(tenant: str | int | None) -> str | None:
    """Return a tenant's name as `input.tenant` gives it. Raises AgentsStreamError."""
    if tenant is None:
        return None
    name = str(tenant)
    if type(tenant) not in (str, int) or not name.strip() or CONTROL_CHARACTER.search(name):
        raise AgentsStreamError(
            f"{tenant!r} names no tenant. Give one line of text or a whole number, as the results' "
            "`tenant` has it."
        )
    return name
