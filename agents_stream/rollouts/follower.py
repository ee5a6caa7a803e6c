"""`worker --follow`: keeps a worker's versions and subscriptions in line with the deploy log."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NoReturn

from agents_stream.core.errors import BrokerError
from agents_stream.core.jsonio import encode
from agents_stream.core.log import log
from agents_stream.engine.version import SharedServices
from agents_stream.engine.wait_state import WAIT
from agents_stream.flow.flow import Flow
from agents_stream.rollouts.leader import Leader
from agents_stream.rollouts.loaded import LoadedVersions
from agents_stream.rollouts.open_runs import open_runs
from agents_stream.rollouts.proposals import Proposals
from agents_stream.rollouts.releases import Release, VersionLoader
from agents_stream.runtime.base import Outgoing, Record
from agents_stream.runtime.concurrency import Background, cancel_and_wait
from agents_stream.runtime.deployments import Deployment, WorkerReport, deploy_keys
from agents_stream.runtime.kafka.deploy_log import FOLLOWER, DeployLogReader, presence
from agents_stream.runtime.kafka.provisioning import create_missing
from agents_stream.runtime.kafka.quotas import KafkaQuotas
from agents_stream.runtime.kafka.retention import apply_retention
from agents_stream.runtime.kafka.runtime import publish_each
from agents_stream.runtime.kafka.worker.worker import WAIT_AT_START_SECONDS, Worker
from agents_stream.runtime.topics import Topics, plan_rollout_topics
from agents_stream.tools.server import Servers

UNLOAD_SECONDS = 10
DROPPED_FLOWS_SECONDS = 20
_REPORTED_REFUSALS = 10


class Follower:
    """Serves a flow's deployed versions on a worker. Raises SetupError without a deploy key."""

    def __init__(
        self, worker: Worker, flow: str, folder: Path, nodes: Collection[str] | None = None
    ) -> None:
        self._worker, self._flow, self._nodes = worker, flow, nodes
        self._cluster = cluster = worker.shared.cluster
        self._reader = DeployLogReader(cluster, flow, deploy_keys())
        self._deploys = self._reader.log
        self._changed = asyncio.Event()
        self._background = Background(worker.fail)
        services = SharedServices(
            servers=Servers(WAIT_AT_START_SECONDS), quotas=KafkaQuotas(cluster)
        )
        loader = VersionLoader(cluster, flow, folder.resolve(), services)
        self.loaded = LoadedVersions(
            loader, self._deploys, nodes, worker.controls, self._changed.set, worker.fail
        )
        self._proposals = Proposals(self._deploys, self.loaded, self._changed.set)
        self._leader = Leader(worker, loader, self._deploys)
        self._applied: str | None = None
        self._retention_of: Release | None = None
        self._reported: WorkerReport | None = None
        self._retired: set[str] = set()
        self._with_open_children: list[str] = []

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        worker, cluster = self._worker, self._cluster
        await create_missing(cluster, plan_rollout_topics(self._flow))
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.loaded.aclose)
            stack.push_async_callback(worker.stop)
            stack.push_async_callback(self._stop)
            # Before the log is read, so that no deploy goes ahead without this worker unnoticed.
            await stack.enter_async_context(presence(cluster, self._flow, worker.shared.worker_id))
            for reason in set((await self._reader.catch_up()).refused.values()):
                log.warning("a record of the deploy log is refused", reason=reason)
            self._retired = set(self._deploys.retired)
            worker.start()
            worker.preparing = "Loading the deployed version."
            self._background.spawn(self._reader.follow(self._on_record))
            self._background.spawn(self._keep_in_line())
            self._background.spawn(self._watch_dropped_flows())
            self._background.spawn(self._leader.run())
            yield

    async def _stop(self) -> None:
        self._background.cancel()
        await self._background.wait()
        await self._proposals.aclose()

    def _on_record(self, record: Record, refusal: str | None) -> None:
        if refusal:
            log.warning(
                "a record of the deploy log is refused", offset=record.offset, reason=refusal
            )
        self._changed.set()

    async def _keep_in_line(self) -> NoReturn:
        while True:
            self._changed.clear()
            try:
                began = time.monotonic()
                await self._apply()
                await self._unload_idle(began)
                await self._report()
            except BrokerError as error:
                log.warning("waiting for Kafka", reason=str(error))
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._changed.wait()

    async def _apply(self) -> None:
        head, head_id, loaded = self._deploys.head, self._deploys.head_id, self.loaded
        self._proposals.answer()
        for version in set(self._with_open_children) - self._deploys.retired:
            loaded.want(self._deploys.versions[version])
        is_settled = head is None or await self._route(head)
        retired, self._retired = self._deploys.retired - self._retired, set(self._deploys.retired)
        if retired:
            # New tasks cancel the steps that are stuck, and find the waits that can't go on.
            await self._stop_serving(list(loaded.engines))
            await self._unload([r for r in loaded.releases.values() if r.stored.version in retired])
        for name, engine in list(loaded.engines.items()):
            if engine.versions.loaded:
                upstream, client_id = name == self._flow, FOLLOWER + self._flow
                await self._worker.serve_deployed(engine, self._nodes, upstream, client_id)
        if is_settled:
            self._applied, self._worker.preparing = head_id, None

    async def _route(self, head: Deployment) -> bool:
        """Route new runs as the deployment says. Returns False while a version is being loaded."""
        loaded, versions, worker = self.loaded, self._deploys.versions, self._worker
        # A version that can't be loaded takes no traffic, so the one before it does.
        tried = []
        for version in (head.current, *head.earlier):
            tried.append(release := loaded.want(versions[version]))
            if not release.problem:
                break
        current = release if release.flows else loaded.current
        canary = None
        if head.canary:
            tried.append(candidate := loaded.want(versions[head.canary.version]))
            canary = (candidate, head.canary.share) if candidate.flows else None
        is_settled = all(each.flows or each.problem for each in tried)
        # A worker that starts waits for the canary too, or its conversations would change sides.
        if current and (is_settled or loaded.current):
            if loaded.current and _reads_otherwise(self._root(loaded.current), self._root(current)):
                await self._stop_serving([self._flow])
            loaded.route(current, canary if current.stored.version == head.current else None)
        problems = [
            f"Version {r.stored.version} can't be loaded: {r.problem}" for r in tried if r.problem
        ]
        if self._deploys.has_newer_unverified:
            problems.append("A newer deployment is forged, or signed with a key that it lacks.")
        worker.degraded, worker.held_up = (problems, []) if current else ([], problems)
        # Not that of a version which only stands in, since its retention may be shorter.
        if current and current.stored.version == head.current and current is not self._retention_of:
            for member in list(current.flows.values()):
                await apply_retention(self._cluster, member.flow)
            self._retention_of = current
        return is_settled

    def _root(self, release: Release) -> Flow:
        return release.flows[self._flow].flow

    async def _unload_idle(self, unwanted_since: float) -> None:
        releases = [r for r in self.loaded.releases.values() if r.wanted_at < unwanted_since]
        idle = [each for each in releases if each.idle_seconds > UNLOAD_SECONDS]
        for release in [each for each in idle if self._has_waits(each)]:
            idle.remove(release)
            self.loaded.want(release.stored)
        await self._unload(idle)

    async def _unload(self, releases: list[Release]) -> None:
        tasks = [self.loaded.withdraw(each) for each in releases if each is not self.loaded.current]
        engines = self.loaded.engines
        await self._stop_serving([name for name in engines if not engines[name].versions.loaded])
        await cancel_and_wait(tasks)

    async def _stop_serving(self, flows: list[str]) -> None:
        await asyncio.gather(*map(self._worker.stop_serving, flows))

    def _has_waits(self, release: Release) -> bool:
        """Whether one of this worker's tasks has a waiting run that would need it."""
        engine, version = self.loaded.engines.get(self._flow), release.stored.version
        if not (engine and engine.versions.is_pinned(version)):
            return False
        if engine.versions.loaded.get(version) not in release.flows.values():
            return False  # it was deployed again, with other credentials
        mark = f'"flow_version":"{version}"'.encode()
        stores = [each.store for c in self._worker.consumers for each in c.processors()]
        waits = (v for s in stores if s.waits for key, v in s.items() if key.startswith(WAIT))
        return any(mark in header for header in waits)

    async def _watch_dropped_flows(self) -> NoReturn:
        """Keep a version loaded while a flow that only it calls has runs, so that it is served."""
        while True:
            deploys, wanted = self._deploys, []
            live = deploys.head.serving if deploys.head else []
            called = {name for version in live for name in deploys.versions[version].flows}
            kept = [
                each for each in deploys.versions.values() if each.version not in deploys.retired
            ]
            with suppress(BrokerError):
                for name in () if self._nodes else {n for e in kept for n in e.flows} - called:
                    has_runs = await open_runs(self._cluster, name)
                    wanted += [e.version for e in kept if e.flows.get(name) in has_runs][-1:]
                self._with_open_children = wanted
            await asyncio.sleep(DROPPED_FLOWS_SECONDS)

    async def _report(self) -> None:
        deploys, loaded = self._deploys, self.loaded
        if deploys.head is None:
            why = "is signed with this worker's key" if deploys.unverified else "has been made yet"
            self._worker.held_up = [f"No deployment of '{self._flow}' {why}. Run `deploy`."]
        live = [loaded.current, *(loaded.canary or ())[:1]]
        refused = list(deploys.refused.items())[-_REPORTED_REFUSALS:]
        releases = loaded.releases.values()
        report = WorkerReport(
            worker=self._worker.shared.worker_id,
            host=socket.gethostname(),
            nodes=None if self._nodes is None else list(self._nodes),
            applied=self._applied,
            serving=[each.stored.version for each in live if each],
            loaded=sorted({each.stored.version for each in releases if each.flows}),
            problems={each.stored.version: each.problem for each in releases if each.problem}
            | self._leader.problems,
            answers={name: f"{why}." for name, why in refused} | self._proposals.answers,
        )
        if report != self._reported:
            record = Outgoing(Topics(self._flow).deploys, b"report", encode(report), partition=0)
            await publish_each(self._cluster, record)
            self._reported = report


def _reads_otherwise(old: Flow, new: Flow) -> bool:
    """Whether `start` needs new tasks: for another topic, or to keep or drop its events' order."""
    topics = old.settings.input.topic, new.settings.input.topic
    return topics[0] != topics[1] or bool(old.key_source) != bool(new.key_source)
