"""The state of one running studio: its flow file, its connection, its services and its jobs."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from agents_stream.client.client import Client
from agents_stream.client.history import RunHistory
from agents_stream.core.errors import SetupError
from agents_stream.engine.records import Escalation
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.monitor.store import RunStore, store_path
from agents_stream.rollouts.status import RolloutStatus, read_checked_log
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.ledger import Ledger
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.studio.cached_read import CachedRead
from agents_stream.studio.claims import Claims
from agents_stream.studio.debugging import DebugSessions
from agents_stream.studio.evaluating import EvaluationJobs
from agents_stream.studio.health import Health, read_health
from agents_stream.studio.replaying import ReplayJob
from agents_stream.studio.services import Service
from agents_stream.studio.workspace import Workspace

WATCH_SECONDS = 0.5


class Studio:
    def __init__(self, workspace: Workspace, cluster: Cluster, services: Sequence[Service]) -> None:
        self.workspace = workspace
        self.cluster = cluster
        self.services = services
        self.sessions = DebugSessions()
        self.claims = Claims()
        self.jobs = EvaluationJobs()
        self.replay: ReplayJob | None = None
        self.sent: deque[str] = deque(maxlen=1000)
        """The runs that were asked for here, which may have no trace yet."""
        self.ledger = CachedRead(self._read_ledger)
        self.tenants = CachedRead(self._read_tenants)
        self.escalations = CachedRead(self._read_escalations)
        self.health = CachedRead(self._read_health)
        self.rollout = CachedRead(self._read_rollout)

    @property
    def name(self) -> str:
        return self.workspace.outline.name

    @property
    def store(self) -> RunStore:
        return RunStore(store_path(self.name))

    def client(self, flow: Flow | None = None) -> Client:
        """Return a client on the studio's connection. Given the loaded flow, it creates topics."""
        return Client(flow or self.workspace.outline, self.cluster)

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[Client]:
        """Yield a client for a change that the next reading from Kafka must show."""
        try:
            async with self.client() as client:
                yield client
        finally:
            for read in (self.ledger, self.escalations, self.health, self.rollout):
                read.forget()

    async def history(self, run_id: str, flow: str | None = None) -> RunHistory:
        async with self.client() as client:
            return await client.history(run_id, flow=flow)

    def update_services(self) -> None:
        for service in self.services:
            service.follow(self.workspace.view.version)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        supervising = (service.supervise(self._is_deployed) for service in self.services)
        tasks = list(map(asyncio.create_task, [self._follow_file(), *supervising]))
        try:
            yield
        finally:
            await self.jobs.stop_all()
            everything = [*tasks, *self.sessions.tasks, *self.jobs.tasks]
            everything += [self.replay.task] if self.replay else []
            for task in everything:
                task.cancel()
            await asyncio.gather(*everything, return_exceptions=True)

    async def _read_ledger(self) -> Ledger:
        async with self.client() as client:
            return await client.ledger()

    async def _read_tenants(self) -> list[TenantUsage]:
        async with self.client() as client:
            return await client.tenants()

    async def _read_escalations(self) -> list[Escalation]:
        async with self.client() as client:
            return await client.escalations(closed_too=True)

    async def _read_health(self) -> Health:
        flow = self.workspace.flow
        called = [Outline.of(each) for each in flow.family()[1:]] if flow else []
        return await read_health(self.cluster, await self.ledger.get(), called)

    async def _read_rollout(self) -> RolloutStatus | None:
        deploys = await read_checked_log(self.cluster, self.name)
        if not (deploys.head or deploys.unverified):
            return None
        async with self.client() as client:
            return await client.rollouts.versions()

    async def _is_deployed(self) -> bool:
        with suppress(SetupError):
            return (await read_checked_log(self.cluster, self.name)).head is not None
        return False

    async def _follow_file(self) -> NoReturn:
        while True:
            await asyncio.to_thread(self.workspace.refresh)
            self.update_services()
            await asyncio.sleep(WATCH_SECONDS)
