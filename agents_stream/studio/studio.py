"""All that one running studio holds."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NoReturn

from agents_stream.client.review import read_escalations
from agents_stream.monitor.store import RunStore, store_path
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.ledger import read_ledger
from agents_stream.studio.cached_read import CachedRead
from agents_stream.studio.debugging import DebugSessions
from agents_stream.studio.evaluating import EvaluationJobs
from agents_stream.studio.services import Service
from agents_stream.studio.workspace import Workspace

WATCH_SECONDS = 0.5


class Studio:
    def __init__(self, workspace: Workspace, cluster: Cluster, services: Sequence[Service]) -> None:
        self.workspace = workspace
        self.cluster = cluster
        self.services = services
        self.sessions = DebugSessions()
        self.jobs = EvaluationJobs()
        self.sent: deque[str] = deque(maxlen=1000)
        """The runs that were asked for here, which may have no trace yet."""
        self.ledger = CachedRead(lambda: read_ledger(cluster, workspace.outline))
        self.escalations = CachedRead(lambda: read_escalations(cluster, self.name))

    @property
    def name(self) -> str:
        return self.workspace.outline.name

    @property
    def store(self) -> RunStore:
        return RunStore(store_path(self.name))

    def update_services(self) -> None:
        for service in self.services:
            service.follow(self.workspace.view.version)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        work = [self._follow_file(), *(service.supervise() for service in self.services)]
        tasks = list(map(asyncio.create_task, work))
        try:
            yield
        finally:
            everything = [*tasks, *self.sessions.tasks, *self.jobs.tasks]
            for task in everything:
                task.cancel()
            await asyncio.gather(*everything, return_exceptions=True)

    async def _follow_file(self) -> NoReturn:
        while True:
            await asyncio.to_thread(self.workspace.refresh)
            self.update_services()
            await asyncio.sleep(WATCH_SECONDS)
