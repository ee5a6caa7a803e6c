"""Counts each tenant's runs and what they spent, in the state of the task that commits them."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from agents_stream.core.data import Data
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import encode
from agents_stream.engine.packing import load
from agents_stream.engine.wait_state import State
from agents_stream.steps.context import Usage

USAGE = "usage/"
_COUNTS = ("received", "succeeded", "blocked", "failed", "queued", "queued_steps")


class TenantUsage(Data):
    """A tenant's figures since the flow began. In a state topic, one task's part of them."""

    v: Literal[1] = 1
    kind: Literal["tenant_usage"] = "tenant_usage"
    tenant: str
    received: int = 0
    """Its runs that have begun. Those that have not ended are running or waiting."""
    succeeded: int = 0
    blocked: int = 0
    failed: int = 0
    queued: int = 0
    """Its events that have yet to get their turn in a conversation."""
    queued_steps: int = 0
    """Its runs' steps that wait for the tenant's turn at a node."""
    usage: Usage = Field(default_factory=Usage)
    """Of the runs that have ended, their child runs included."""

    def __add__(self, other: "TenantUsage") -> "TenantUsage":
        counts = {name: getattr(self, name) + getattr(other, name) for name in _COUNTS}
        return self.replace(**counts, usage=self.usage + other.usage)


def counted(change: TenantUsage, state: State) -> dict[str, bytes | None]:
    """Return the change to a task's state that adds this to its tenant's figures."""
    before = state.get(key := USAGE + stable_id(change.tenant), TenantUsage)
    return {key: encode(before + change if before else change)}


def by_tenant(stored: Iterable[bytes]) -> list[TenantUsage]:
    """Add up all tasks' records, and sort them by tenant."""
    totals: dict[str, TenantUsage] = {}
    for part in (load(value, TenantUsage) for value in stored):
        totals[part.tenant] = totals[part.tenant] + part if part.tenant in totals else part
    return [totals[tenant] for tenant in sorted(totals)]
