"""Keeps `run` and the studio from answering live events with a version that workers don't serve.

They join the same consumer group as `worker`. Each member's client ID gives its version.
"""

import asyncio
import time
from contextlib import aclosing, suppress
from typing import NoReturn

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.log import log
from agents_stream.engine.conversations.messages import Arrival
from agents_stream.engine.packing import load
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.flow.outline import Outline
from agents_stream.runtime.concurrency import Coalesced
from agents_stream.runtime.kafka import groups
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import SESSION_TIMEOUT_MS
from agents_stream.runtime.kafka.conversations import BusyKeys
from agents_stream.runtime.kafka.reading import read_latest
from agents_stream.runtime.kafka.records import SERVED, Served
from agents_stream.runtime.kafka.start_offsets import UpstreamStart
from agents_stream.runtime.kafka.state_reader import StateReader, WaitWatcher
from agents_stream.runtime.kafka.worker.backlog import is_row
from agents_stream.runtime.serializer import is_live
from agents_stream.runtime.topics import Topics, sources_of
from agents_stream.steps.context import RunContext

WATCH_SECONDS = 2
MET_WORKERS = "other workers serve this flow too"
_WORKER, _TRIAL = "agents-stream.worker.", "agents-stream.trial."
_ANOTHER_WAY = (
    "Nothing is lost. To try this file, use `debug` or `eval`, another broker, or another `name` "
    "and no `input.topic`. To deploy it, start `agents-stream worker` with it."
)


def worker_client_id(flow: Flow) -> str:
    return _WORKER + flow.version


class Trial:
    """Checks that a `run` or a studio may serve a flow. Each check raises SetupError if not."""

    def __init__(self, cluster: Cluster, flow: Flow, worker_id: str) -> None:
        self.flow = flow
        self.client_id = f"{_TRIAL}{flow.version}.{worker_id}"
        self._cluster = cluster
        self._topics = Topics(flow.name)
        self._last_served: str | None = None
        self._has_met_workers = False
        self._members = Coalesced(self._read_members)

    async def begin(self, *, upstream: bool, heed_stopped_workers: bool) -> None:
        reader = await StateReader.of(self._cluster, self.flow.name)
        nodes = dict.fromkeys([START, *reader.nodes])
        if await groups.has_format_1_workers(self._cluster, self.flow.name, nodes):
            raise SetupError(
                f"Workers of an earlier release serve '{self.flow.name}', and would stop at the "
                "checkpoints that this one writes. Upgrade them first: see docs/operations.md."
            )
        # Another trial may have been killed just now, and stays a member for a while.
        deadline = time.monotonic() + SESSION_TIMEOUT_MS / 1000 + 3
        while True:
            members = await self._members()
            self._refuse_workers(members)
            if not (
                rivals := [each for each in members if version_of_member(each) != self.flow.version]
            ):
                break
            if time.monotonic() > deadline:
                raise self._refusal(
                    "another `run` or a studio serves", version_of_member(rivals[0])
                )
            await asyncio.sleep(1)
        if heed_stopped_workers:
            ranges = await self._cluster.offset_ranges(reader.partitions(self._topics.meta))
            if stored := (await read_latest(self._cluster, ranges, SERVED)).get(""):
                self._last_served = load(stored, Served).version
        if self._stands_in(members) and await self._has_live_work(reader, upstream):
            raise self._stand_in_refusal()

    async def admit(self, *, live: bool) -> None:
        """Check again before work that this process did not begin, as a worker may have joined."""
        self._refuse_workers(members := await self._members())
        if live and self._stands_in(members):
            raise self._stand_in_refusal()

    async def watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(BrokerError):
                self._refuse_workers(await self._members())

    async def _read_members(self) -> set[str]:
        members = await groups.members(self._cluster, self.flow.name)
        return {member.client_id for member in members} - {self.client_id}

    def _refuse_workers(self, members: set[str]) -> None:
        workers = [member for member in members if not member.startswith(_TRIAL)]
        if workers and not self._has_met_workers:
            self._has_met_workers = True
            log.info(MET_WORKERS, flow=self.flow.name)
        for member in workers:
            if version_of_member(member) != self.flow.version:
                raise self._refusal("live workers serve", version_of_member(member))

    def _stands_in(self, members: set[str]) -> bool:
        """Whether workers of another version served the flow last, and are down just now."""
        return not members and self._last_served not in (None, self.flow.version)

    async def _has_live_work(self, reader: StateReader, upstream: bool) -> bool:
        """Whether any unread event, run under way or wait came from no file."""
        checkpoints = await reader.checkpoints(START)
        inputs = sources_of(self.flow, START, upstream=upstream)[1:]
        start = UpstreamStart(reader, Outline.of(self.flow))
        starts = await start.offsets(checkpoints) if upstream else {}
        ranges = await reader.unread_ranges(inputs, checkpoints, starts)
        async for event in reader.unfinished(ranges, checkpoints):
            if not is_row(event):
                return True
        if CONVERSATIONS in reader.nodes and await self._has_queued_live_events(reader):
            return True
        nodes = [node for node in reader.nodes if node not in (START, DECISIONS, CONVERSATIONS)]
        for node in (START, *nodes):
            async for record in reader.all_unfinished(node):
                with suppress(ValueError):  # another kind of message
                    if is_live(load(record.value or b"", RunContext)):
                        return True
            async with aclosing(reader.queued_steps(node)) as queued:
                async for context in queued:
                    if is_live(context):
                        return True
        headers = await WaitWatcher(self._cluster, map(self._topics.state, nodes)).refresh()
        return any(not (header.batch or header.within) for header in headers)

    async def _has_queued_live_events(self, reader: StateReader) -> bool:
        async for record in reader.all_unfinished(CONVERSATIONS):
            with suppress(ValueError):  # another kind of message
                if load(record.value or b"", Arrival).is_live:
                    return True
        busy = await BusyKeys(self._cluster, self.flow.name).refresh()
        return any(header.queued_live for header in busy)

    def _stand_in_refusal(self) -> SetupError:
        return self._refusal("live events are waiting for stopped workers of", self._last_served)

    def _refusal(self, others: str, version: str | None) -> SetupError:
        theirs = f"version {version}" if version else "a version that their release doesn't tell"
        return SetupError(
            f"{self.flow.path} is version {self.flow.version} of '{self.flow.name}', but {others} "
            f"{theirs}, so live events could be answered by this file. A version also covers "
            f"variables' values, child flows and the files that a flow names. {_ANOTHER_WAY}"
        )


def version_of_member(client_id: str) -> str | None:
    return client_id.split(".")[2] if client_id.startswith((_WORKER, _TRIAL)) else None
