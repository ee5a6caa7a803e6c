"""Reads and follows a flow's deploy log, and finds the workers that follow it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import NoReturn

from aiokafka import TopicPartition

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.runtime.base import Record
from agents_stream.runtime.deployments import DeployLog
from agents_stream.runtime.kafka import reading
from agents_stream.runtime.kafka.cluster import Cluster, started
from agents_stream.runtime.kafka.connection import SESSION_TIMEOUT_MS
from agents_stream.runtime.topics import Topics

FOLLOWER = "agents-stream.follower."
"""Starts the client ID of a worker with `--follow`."""
WATCH_SECONDS = 2
_LONGEST_POLL_INTERVAL_MS = 2**31 - 1


class DeployLogReader:
    """Keeps `log` up to date. Raises BrokerError."""

    def __init__(self, cluster: Cluster, flow: str, keys: Sequence[str] | None) -> None:
        self.log = DeployLog(flow, keys)
        self._cluster = cluster
        self._partition = TopicPartition(Topics(flow).deploys, 0)
        self._position = 0
        self._exists = False

    async def catch_up(self) -> DeployLog:
        cluster, partition = self._cluster, self._partition
        if self._exists or await cluster.partitions(partition.topic):
            self._exists = True
            offsets = (await cluster.offset_ranges([partition]))[partition]
            unread = range(max(self._position, offsets.start), offsets.stop)
            for record in await reading.read_all(cluster, {partition: unread}):
                self.log.apply(record)
            self._position = offsets.stop
        return self.log

    async def follow(self, on_record: Callable[[Record, str | None], None]) -> None:
        """Go on until cancelled. `on_record` gets each record, and why it is refused, if it is."""
        since = {self._partition: self._position}
        async with aclosing(reading.follow(self._cluster, since)) as batches:
            async for records in batches:
                for record in records:
                    on_record(record, self.log.apply(record))


async def read_deploy_log(
    cluster: Cluster, flow: str, keys: Sequence[str] | None = None
) -> DeployLog:
    return await DeployLogReader(cluster, flow, keys).catch_up()


@asynccontextmanager
async def presence(cluster: Cluster, flow: str, worker_id: str) -> AsyncIterator[None]:
    """Be listed among the flow's `followers`, even with no version to serve."""
    topics = Topics(flow)
    consumer = cluster.consumer(
        FOLLOWER + worker_id,
        group_id=topics.followers,
        auto_offset_reset="latest",
        session_timeout_ms=SESSION_TIMEOUT_MS,
        heartbeat_interval_ms=1000,
        max_poll_interval_ms=_LONGEST_POLL_INTERVAL_MS,  # it is never polled
    )
    consumer.subscribe([topics.deploys])
    async with started(cluster, consumer):
        yield


async def followers(cluster: Cluster, flow: str) -> set[str]:
    """Return the IDs of the running workers. A killed one is listed for another 10 s."""
    members = await cluster.group_members(Topics(flow).followers)
    return {name.removeprefix(FOLLOWER) for name, _ in members if name.startswith(FOLLOWER)}


class DeployGuard:
    """Stops a process that serves a flow's file, once the flow has been deployed."""

    def __init__(self, cluster: Cluster, flow: str) -> None:
        self._cluster = cluster
        self._flow = flow
        self._checked: set[str] = set()
        self._checking = asyncio.Lock()

    async def check(self) -> None:
        """Raises SetupError."""
        if head := (await read_deploy_log(self._cluster, self._flow)).head:
            raise SetupError(
                f"'{self._flow}' has been deployed, and version {head.current} takes its runs, so "
                "only `agents-stream worker FILE --follow` may serve it. Nothing is lost. To try "
                "an edit, use `debug`, `eval` or `replay --shadow`, and then `deploy` it."
            )

    async def admit(self, version: str) -> None:
        """Check before the first run of another version, which a deploy may have brought."""
        async with self._checking:
            if version not in self._checked:
                await self.check()
                self._checked.add(version)

    async def watch(self) -> NoReturn:
        """A deploy writes to `<flow>.meta`, which is cheaper to watch than the list of topics."""
        meta, seen = TopicPartition(Topics(self._flow).meta, 0), None
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(BrokerError):
                if (end := (await self._cluster.offset_ranges([meta]))[meta].stop) != seen:
                    await self.check()
                    seen = end
