"""The work that one of a flow's workers does for all: a canary's rule, and a shadow."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

from agents_stream.core.log import log
from agents_stream.flow.graph import START
from agents_stream.rollouts.releases import VersionLoader, explain
from agents_stream.rollouts.rule import enforce_rule
from agents_stream.rollouts.shadow import run_shadow
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.deployments import DeployLog
from agents_stream.runtime.kafka.worker.worker import Worker
from agents_stream.runtime.topics import Topics

RETRY_SECONDS = 10


class Leader:
    """The worker that has partition 0 of `start` leads. Both jobs begin anew from the topics."""

    def __init__(self, worker: Worker, loader: VersionLoader, deploys: DeployLog) -> None:
        self.problems: dict[str, str] = {}
        """By version, why its job is failing."""
        self._worker = worker
        self._loader = loader
        self._deploys = deploys

    async def run(self) -> NoReturn:
        running: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                wanted = self._jobs() if self._leads else {}
                await cancel_and_wait(
                    [running.pop(name) for name in running.keys() - wanted.keys()]
                )
                for name in wanted.keys() - running.keys():
                    running[name] = asyncio.create_task(self._keep_trying(*wanted[name]))
                await asyncio.sleep(0.25)
        finally:
            await cancel_and_wait(running.values())

    @property
    def _leads(self) -> bool:
        first = Topics(self._deploys.flow).node(START), 0
        return any(first in consumer.tasks.processors for consumer in self._worker.consumers)

    def _jobs(self) -> dict[str, tuple[str, Callable[[], Awaitable[None]]]]:
        """Return each job with its version, by a name that changes with its settings."""
        deploys, head = self._deploys, self._deploys.head
        jobs: dict[str, tuple[str, Callable[[], Awaitable[None]]]] = {}
        if head and (canary := head.canary) and canary.rule:
            watch = partial(enforce_rule, self._loader.cluster, deploys, canary)
            jobs[repr(canary)] = canary.version, watch
        if head and (shadow := head.shadow):
            stored = deploys.versions[shadow.version]
            run = partial(run_shadow, self._worker, self._loader, stored, shadow)
            jobs[repr(shadow)] = shadow.version, run
        return jobs

    async def _keep_trying(self, version: str, job: Callable[[], Awaitable[None]]) -> None:
        """Whatever goes wrong here, live runs go on."""
        while True:
            try:
                return await job()
            except Exception as error:
                self.problems[version] = explain(error)
                log.error("a rollout's job failed", version=version, reason=self.problems[version])
            try:
                await asyncio.sleep(RETRY_SECONDS)
            finally:
                self.problems.pop(version, None)
