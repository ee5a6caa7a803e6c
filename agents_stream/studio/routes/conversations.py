"""The routes that find conversations, and give one's timeline."""

import asyncio
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from agents_stream.client.arguments import as_tenant
from agents_stream.client.timeline import Timeline, timeline_of
from agents_stream.core.data import Data
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import secrets
from agents_stream.core.tenants import split_scoped
from agents_stream.engine.conversations.state import ConversationHeader
from agents_stream.engine.records import Trace
from agents_stream.flow.flow import Flow
from agents_stream.runtime.kafka.key_followers import KeyFollower, RecentKeys
from agents_stream.studio.routes.common import RedactedResponse, TheStudio
from agents_stream.studio.studio import Studio

router = APIRouter(prefix="/conversations", tags=["Conversations"])

SHOWN_KEYS = 100

# A follower keeps its offsets, so that a poll reads only what is new.
_key_follower = lru_cache(maxsize=16)(KeyFollower)
_recent_keys = lru_cache(maxsize=1)(RecentKeys)


class KeySummary(Data):
    key: str
    tenant: str | None
    status: Literal["waiting", "under_way", "queued", "idle"]
    """`waiting` is at a `wait`. A run that is `under_way` may wait for a decision or a time."""
    waiting_at: str | None
    queued: int
    active_at: datetime
    """When it had its newest event, or became idle."""

    @classmethod
    def of(cls, header: ConversationHeader) -> "KeySummary":
        tenant, key = split_scoped(header.key)
        at_rest: Literal["queued", "idle"] = "queued" if header.queued else "idle"
        seconds = max(header.newest_read, header.latest_at, header.idle_since or 0)
        return cls(
            key=key,
            tenant=tenant,
            status="waiting" if header.wait else "under_way" if header.run_id else at_rest,
            waiting_at=header.wait.to.node if header.wait else None,
            queued=header.queued,
            active_at=datetime.fromtimestamp(seconds, UTC),
        )


class KeyList(Data):
    keys: list[KeySummary]
    """The 100 that were active last."""
    matching: int
    is_partial: bool
    """Whether there are more idle keys than the 10,000 or so that were searched."""


class KeyListResponse(RedactedResponse):
    """Hides only credentials, since the page asks for a timeline by the key that it was given."""

    def hide(self, content: Json) -> Json:
        return secrets.hide_within(content)


@router.get("", response_class=KeyListResponse)
async def list_conversations(
    studio: TheStudio,
    text: Annotated[str, Query(description="Part of a key or of its tenant.")] = "",
    busy: Annotated[bool, Query(description="Only keys with a run or a queue.")] = False,
    run: Annotated[str | None, Query(description="The ID of one of a key's last 10 runs.")] = None,
) -> KeyList:
    """List the keys that have something stored."""
    recent, wanted = _recent_keys(studio.cluster, (await _flow_of(studio)).name), text.casefold()
    found = [
        KeySummary.of(header)
        for header in await recent.refresh()
        if wanted in header.key.casefold()
        and not (busy and header.idle_since)
        and (run is None or any(each.run_id == run for each in header.runs))
    ]
    found.sort(key=lambda each: (each.key == text, each.active_at), reverse=True)
    return KeyList(keys=found[:SHOWN_KEYS], matching=len(found), is_partial=recent.is_partial)


@router.get("/timeline")
async def read_timeline(studio: TheStudio, key: str, tenant: str | None = None) -> Timeline:
    """Return a key's state, queue and runs. Events and waits come from the monitor's store."""
    flow = await _flow_of(studio)
    follower = _key_follower(studio.cluster, flow.name, key.strip(), as_tenant(tenant))
    await follower.refresh()
    is_monitored = (await asyncio.to_thread(studio.store.pulse)).alive

    def traces_of(run_id: str) -> list[Trace]:
        stored = studio.store.run(run_id)
        # With no monitor, an unfinished run may have gone on since.
        is_current = stored and (is_monitored or stored.run.duration_ms is not None)
        return [attempt.trace for attempt in stored.attempts] if stored and is_current else []

    return await asyncio.to_thread(timeline_of, flow, follower, traces_of)


async def _flow_of(studio: Studio) -> Flow:
    flow = studio.workspace.flow or await asyncio.to_thread(studio.workspace.valid_flow)
    if not flow.settings.conversation:
        raise AgentsStreamError(f"'{flow.name}' has no `conversation`, so its runs have no keys.")
    return flow
