"""Loads stored versions into a worker, and unloads them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from os import environ
from pathlib import Path

from agents_stream.core.errors import AgentsStreamError, BrokerError
from agents_stream.core.log import log
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, describe
from agents_stream.engine.version import FlowVersion, SharedServices, open_version
from agents_stream.flow.bundle import unpack_flow
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.nodes.agent_memory import Memories
from agents_stream.rollouts.bundles import read_bundle
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.deployments import StoredVersion
from agents_stream.runtime.kafka.cluster import Cluster, raise_if_lasting
from agents_stream.runtime.kafka.memory import MemoryFollower
from agents_stream.runtime.kafka.provisioning import provision
from agents_stream.runtime.kafka.reading import read_all
from agents_stream.runtime.kafka.registry import published_agents
from agents_stream.runtime.kafka.start_offsets import UpstreamStart

LONGEST_RETRY_SECONDS = 60


@dataclass
class VersionLoader:
    """What one process needs to open stored versions of a flow."""

    cluster: Cluster
    flow: str
    folder: Path
    services: SharedServices
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    @asynccontextmanager
    async def unpack(self, stored: StoredVersion) -> AsyncIterator[Flow]:
        bundle = await read_bundle(self.cluster, self.flow, stored.digest)
        async with AsyncExitStack() as stack:
            # In a thread, since imports are slow. One at a time, since pydantic builds lazily.
            async with self._reading:
                unpacking = unpack_flow(bundle, self.folder, environ)
                flow = await asyncio.to_thread(stack.enter_context, unpacking)
            yield flow


@asynccontextmanager
async def open_family(
    cluster: Cluster,
    flow: Flow,
    services: SharedServices,
    nodes: Collection[str] | None = None,
    *,
    learnt_before: datetime | None = None,
    on_error: Callable[[BaseException], None] = lambda _: None,
) -> AsyncIterator[dict[str, FlowVersion]]:
    """Open a flow and, without `nodes`, all that it calls. Yields them by name.

    Their memories keep learning, or else have only what was `learnt_before` a time.
    """
    flows = [flow] if nodes else flow.family()
    services = replace(services, agents=await published_agents(cluster, flows))
    async with AsyncExitStack() as stack:
        opened = {
            each.name: await stack.enter_async_context(open_version(each, services, nodes))
            for each in flows
        }
        following = Background(on_error)
        stack.push_async_callback(following.wait)
        stack.callback(following.cancel)
        for name, version in opened.items():
            if memories := version.resources[Memories]:
                follower = MemoryFollower(cluster, name, memories)
                await follower.catch_up(learnt_before)
                if learnt_before is None:
                    following.spawn(follower.follow())
        yield opened


class Release:
    """One stored version in a worker, with the flows that it calls."""

    def __init__(self, stored: StoredVersion) -> None:
        self.stored = stored
        self.flows: dict[str, FlowVersion] = {}
        """By name. It is empty until the version is loaded."""
        self.problem: str | None = None
        """Why the last attempt to load it failed."""
        self.wanted_at = time.monotonic()
        self._again = asyncio.Event()

    @property
    def idle_seconds(self) -> float:
        unwanted = time.monotonic() - self.wanted_at
        return min([unwanted, *(each.idle_seconds for each in self.flows.values())])

    def try_again(self) -> None:
        """Forget a failure, and make the next attempt now."""
        if self.problem:
            self.problem = None
            self._again.set()

    async def hold(
        self,
        loader: VersionLoader,
        nodes: Collection[str] | None,
        on_change: Callable[[], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        """Load it, trying again after a failure, and keep it open."""
        pause, cluster = 2.0, loader.cluster
        while True:
            try:
                async with loader.unpack(self.stored) as flow:
                    await _check_topics(cluster, flow)
                    opening = open_family(cluster, flow, loader.services, nodes, on_error=on_error)
                    async with opening as self.flows:
                        self.problem = None
                        log.info("version loaded", flow=flow.name, version=flow.version)
                        on_change()
                        await asyncio.Future()
            except BrokerError as error:  # it says nothing about the version
                log.warning("waiting for Kafka", version=self.stored.version, reason=str(error))
            except Exception as error:
                if (problem := explain(error)) != self.problem:
                    log.error(
                        "version can't be loaded", version=self.stored.version, reason=problem
                    )
                self.problem, pause = problem, min(pause * 2, LONGEST_RETRY_SECONDS)
                on_change()
            self._again.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._again.wait()


async def _check_topics(cluster: Cluster, flow: Flow) -> None:
    """Raise now what would otherwise stop the worker once it subscribes."""
    for member in flow.family():
        await provision(cluster, member)
    if topic := flow.settings.input.topic:
        start = await UpstreamStart.of(cluster, Outline.of(flow))
        if await start.is_open():
            start.check_time()
        ranges = await cluster.offset_ranges(await cluster.partitions(topic), settled=True)
        try:
            await read_all(cluster, {partition: each[-1:] for partition, each in ranges.items()})
        except BrokerError as error:
            raise_if_lasting(error)
            raise


def explain(error: Exception) -> str:
    """Return an error as a worker may report it on a topic."""
    said = str(error) if isinstance(error, AgentsStreamError) else describe(error)
    return clip(secrets.hide(said), 2000)
