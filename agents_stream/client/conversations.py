"""Reads a conversation: its state, its queue, its recent runs and its agents' histories."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from agents_stream.core.data import Data, Omissible
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.tenants import scoped
from agents_stream.engine.conversations.messages import Arrival
from agents_stream.engine.conversations.state import (
    HEADER,
    HISTORY,
    QUEUE,
    ConversationHeader,
    History,
    RunSummary,
    prefix_of,
)
from agents_stream.engine.packing import load
from agents_stream.runtime.base import Runtime
from agents_stream.steps.context import Exchange

LISTED_EVENTS = 100


class QueuedEvent(Data):
    """An event that has yet to get its turn."""

    id: str
    """The ID of its handle, and of its run if it starts one."""
    event_id: str | int | None
    at: datetime
    """Its record's timestamp."""
    event: dict[str, Json]
    retry_of: str | None
    """If it is a retry, the failed run."""


class Conversation(Data):
    """What is stored under one key."""

    key: str
    tenant: Omissible = None
    state: dict[str, Json]
    queued: int
    queue: list[QueuedEvent]
    """The first 100 of those."""
    runs: list[RunSummary]
    """The last 10, oldest first. Only the last can be `running`, which includes waiting."""
    waiting_at: str | None
    """The `wait` node that its run is at."""
    due: datetime | None
    """When that times out, or when the next burst closes."""
    idle_since: datetime | None
    history: dict[str, list[Exchange]]
    """By agent, oldest first."""


async def read_conversation(
    runtime: Runtime, flow: str, key: str | int, tenant: str | None = None
) -> Conversation | None:
    if type(key) not in (str, int):
        raise AgentsStreamError(f"A conversation's key is text or a whole number, not {key!r}.")
    found = await runtime.conversations(flow, [scoped(tenant, str(key))], (HEADER, QUEUE, HISTORY))
    return conversation_in(found, str(key), tenant)


def conversation_in(
    found: Mapping[str, bytes], key: str, tenant: str | None
) -> Conversation | None:
    """Parse a key's state records."""
    prefix = prefix_of(scoped(tenant, key))
    if not (stored := found.get(prefix + HEADER)):
        return None
    header = load(stored, ConversationHeader)
    names = (f"{prefix}{QUEUE}{number}" for number in range(header.first, header.end))
    queue = [found[name] for name in names if name in found][:LISTED_EVENTS]
    return Conversation(
        key=key,
        tenant=tenant,
        state=header.state,
        queued=header.queued,
        queue=[_queued(load(value, Arrival)) for value in queue],
        runs=list(header.runs),
        waiting_at=header.wait.to.node if header.wait else None,
        due=_time(header.wait.deadline if header.wait else header.due),
        idle_since=_time(header.idle_since),
        history={
            node: load(found[prefix + HISTORY + node], History).exchanges
            for node in header.histories
        },
    )


async def read_headers(
    runtime: Runtime, flow: str, keys: Collection[str]
) -> dict[str, ConversationHeader]:
    found = await runtime.conversations(flow, keys, (HEADER,)) if keys else {}
    headers = (load(value, ConversationHeader) for value in found.values())
    return {header.key: header for header in headers}


def _queued(arrival: Arrival) -> QueuedEvent:
    context = arrival.context
    return QueuedEvent(
        id=context.run_id,
        event_id=context.event_id,
        at=datetime.fromtimestamp(arrival.at, UTC),
        event=arrival.event,
        retry_of=context.origin.retry_of,
    )


def _time(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
