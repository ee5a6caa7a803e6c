"""The steps of `grow`. It can be cut off anywhere, and is finished by being run again."""

import asyncio
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, suppress

from aiokafka import TopicPartition, errors
from aiokafka.admin import NewPartitions

from agents_stream.core.data import Data
from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.jsonio import encode
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.concurrency import run_all
from agents_stream.runtime.kafka import groups
from agents_stream.runtime.kafka.cluster import Cluster, started
from agents_stream.runtime.kafka.growth.guard import read_growth
from agents_stream.runtime.kafka.growth.mover import NodeMover
from agents_stream.runtime.kafka.growth.survey import NodeSurvey
from agents_stream.runtime.kafka.provisioning import create_missing
from agents_stream.runtime.kafka.reading import read_all
from agents_stream.runtime.kafka.records import GROWTH, Growth
from agents_stream.runtime.kafka.state_reader import StateReader
from agents_stream.runtime.kafka.transactions.hanging import TransactionGuard
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer, fence
from agents_stream.runtime.kafka.worker.takeover import own_offsets
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.topics import Topics, plan_meta, task_name

MAX_PARTITIONS = 1000
FENCED_AT_ONCE = 64


class GrowReport(Data):
    """What `grow` found, before it changed anything."""

    flow: str
    partitions: int
    """The count that the flow has now, or would have after a dry run."""
    is_needed: bool
    """False if it had that count already. The rest is then left empty."""
    is_resumed: bool = False
    """An earlier `grow` was cut off."""
    topics: dict[str, int] = {}
    """Those that get more partitions, each with the count that it had."""
    waits: int = 0
    unfinished: int = 0
    """Records on the nodes' topics."""
    workers: int = 0
    """Those that are running. Only a dry run gets past them."""


def being_served(flow: str) -> SetupError:
    return SetupError(
        f"'{flow}' is being served. Stop its workers, those of flows that call it by `path`, and "
        "any `run` or studio that serves it. A killed one counts for 10 s more."
    )


class Grower:
    """Gives a flow's node and state topics a higher partition count. Raises SetupError."""

    def __init__(
        self, cluster: Cluster, flow: Outline, partitions: int | None, *, dry_run: bool
    ) -> None:
        count = flow.partitions if partitions is None else partitions
        if count is None:
            raise SetupError(f"The file of '{flow.name}' has no `partitions`, so give the count.")
        if type(count) is not int or not 1 <= count <= MAX_PARTITIONS:
            raise SetupError(f"`partitions` must be from 1 to {MAX_PARTITIONS}, not {count!r}.")
        self._cluster = cluster
        self._flow = flow
        self._count = count
        self._is_dry_run = dry_run
        self._is_resumed = False
        self._topics = Topics(flow.name)
        self._limits = SizeLimits()
        self._guard = TransactionGuard(cluster.transactions)
        self._counts: dict[str, int] = {}
        self._surveys: dict[str, NodeSurvey] = {}

    async def run(self) -> GrowReport:
        name = self._flow.name
        unneeded = GrowReport(flow=name, partitions=self._count, is_needed=False)
        if not await self._is_needed(settled=True):
            return unneeded
        workers = await self._count_workers()
        self._guard.topics |= {*self._shared, self._topics.meta}
        for topic, config in (await self._cluster.configs(self._shared)).items():
            if most := config.get("max.message.bytes"):
                self._limits.learn(topic, int(most))
        if self._is_dry_run:
            return (await self._plan()).replace(workers=workers)
        if workers:
            raise being_served(name)
        await create_missing(self._cluster, [plan_meta(name)])  # if no worker ever started
        # 1. Fence any other `grow`, which may have gone on since.
        async with self._fence(f"{name}.grow") as producer:
            if not await self._is_needed(settled=False):
                return unneeded
            # 2. Look at everything, and change nothing.
            report = await self._plan()
            await self._grow(producer)
        return report

    async def _grow(self, producer: TransactionalProducer) -> None:
        try:
            # 3. From here on, no worker begins to take a task.
            await self._announce(producer, is_finished=False)
            # 4. From here on, no worker commits.
            await self._fence_workers()
            # 5. Add the partitions, and move what belongs there.
            await self._add_partitions()
            await self._move(producer)
            await self._commit_group_offsets()
            # 6. Let workers in.
            await self._announce(producer, is_finished=True)
        except (errors.KafkaError, TimeoutError, SetupError) as error:
            cause = str(error) if isinstance(error, SetupError) else f"{describe(error)}."
            raise BrokerError(
                f"Growing '{self._flow.name}' was cut off: {cause} Nothing is lost. To finish, run "
                f"`agents-stream grow FLOW --partitions {self._count}` again."
            ) from error

    async def _plan(self) -> GrowReport:
        await self._create_partitions(validate_only=True)
        await self._survey()
        surveys = self._surveys.values()
        return GrowReport(
            flow=self._flow.name,
            partitions=self._count,
            is_needed=True,
            is_resumed=self._is_resumed,
            topics=self._too_small,
            waits=sum(c.waits for each in surveys for c in each.checkpoints.values()),
            unfinished=sum(await run_all(each.count_unfinished() for each in surveys)),
        )

    async def _is_needed(self, *, settled: bool) -> bool:
        """Raises SetupError for a count that the flow can't be given."""
        name, count = self._flow.name, self._count
        growth = await read_growth(self._cluster, name, settled=settled)
        self._is_resumed = growth is not None and not growth.is_finished
        self._counts = await self._cluster.partition_counts()
        if not (sizes := set(self._shared.values())):
            raise SetupError(
                f"'{name}' has no topics here, or this user may not see them. A new flow's first "
                "worker creates them with the file's `partitions`."
            )
        # Records may have been moved by then, and only the same count keeps them in order.
        if growth and not growth.is_finished and count != growth.partitions == max(sizes):
            raise SetupError(
                f"Growing '{name}' to {growth.partitions} partitions was cut off. Finish that "
                f"first, with `agents-stream grow FLOW --partitions {growth.partitions}`."
            )
        if count < max(sizes):
            raise SetupError(
                f"'{name}' has {max(sizes)} partitions, and Kafka can't lower that to {count}. If "
                "the file is out of date, mend its `partitions`. To have fewer, "
                "let its runs finish, and give the flow a new `name`."
            )
        return sizes != {count} or growth not in (None, Growth(partitions=count, is_finished=True))

    @property
    def _reader(self) -> StateReader:
        return StateReader(self._cluster, self._flow.name, self._counts)

    @property
    def _shared(self) -> dict[str, int]:
        """The partition counts of the node and state topics, those of removed nodes too."""
        prefixes = self._topics.node(""), self._topics.state("")
        return {topic: n for topic, n in self._counts.items() if topic.startswith(prefixes)}

    @property
    def _too_small(self) -> dict[str, int]:
        topics = list(self._shared)
        # A key's events would be on two partitions, in no order, while publishers learn the count.
        if not (self._flow.key_source or CONVERSATIONS in self._reader.nodes):
            topics += {self._topics.input} & self._counts.keys()
        return {t: self._counts[t] for t in sorted(topics) if self._counts[t] < self._count}

    async def _count_workers(self) -> int:
        cluster, name = self._cluster, self._flow.name
        members = len(await groups.members(cluster, name))
        return members or int(await groups.has_format_1_workers(cluster, name, self._reader.nodes))

    async def _survey(self) -> None:
        reader = self._reader
        for node in sorted(set(reader.nodes) - self._surveys.keys()):
            self._surveys[node] = NodeSurvey(reader, node, self._limits, settled=self._is_dry_run)
        await run_all(survey.catch_up(reader) for survey in self._surveys.values())

    async def _announce(self, producer: TransactionalProducer, *, is_finished: bool) -> None:
        meta = TopicPartition(self._topics.meta, 0)
        growth = Growth(partitions=self._count, is_finished=is_finished)
        before = (await self._cluster.offset_ranges([meta]))[meta].stop
        await producer.commit([Outgoing(meta.topic, GROWTH.encode(), encode(growth), None, 0)])
        await producer.confirm_markers()
        # Workers read only up to the first open transaction, and a `run` may have one before this.
        end = (await self._cluster.offset_ranges([meta]))[meta].stop
        await read_all(self._cluster, {meta: range(before, end)})

    async def _fence_workers(self) -> None:
        """Fence each task's lock, and then its writer, as a worker does to take it over."""
        self._counts = await self._cluster.partition_counts()
        reader, topics = self._reader, self._topics
        upstream, _ = await reader.upstream_and_growing()
        locks = {
            topics.lock(node, task_name(topics, node, *source))
            for node in reader.nodes
            for source in reader.partitions(*reader.sources(node), *upstream * (node == START))
        }
        # This user may not see upstream's topic.
        locks |= {topics.lock(s.node, t) for s in self._surveys.values() for t in s.checkpoints}
        await self._fence_all(locks)
        fenced: set[str] = set()
        while True:
            await self._survey()
            checkpoints = (c for each in self._surveys.values() for c in each.checkpoints.values())
            if not (writers := {each.writer for each in checkpoints if each.writer} - fenced):
                return
            await self._fence_all(writers)
            fenced |= writers

    async def _fence_all(self, transactional_ids: Collection[str]) -> None:
        async def fence_one(transactional_id: str) -> None:
            async with self._fence(transactional_id):
                pass

        listed = sorted(transactional_ids)
        for first in range(0, len(listed), FENCED_AT_ONCE):
            await run_all(map(fence_one, listed[first : first + FENCED_AT_ONCE]))

    def _fence(self, transactional_id: str) -> AbstractAsyncContextManager[TransactionalProducer]:
        # On the lookups' connections, so that it learns of new partitions when they do.
        return fence(self._cluster, transactional_id, self._limits, self._guard, short_lived=True)

    async def _add_partitions(self) -> None:
        await self._create_partitions(validate_only=False)
        async with self._cluster.deadline():
            while too_small := self._too_small:
                await asyncio.sleep(0.05)
                listed = await self._cluster.partition_counts()
                self._counts |= {topic: listed[topic] for topic in too_small.keys() & listed.keys()}

    async def _create_partitions(self, *, validate_only: bool) -> None:
        if not (wanted := {topic: NewPartitions(self._count) for topic in self._too_small}):
            return
        async with self._cluster.deadline():
            try:
                await self._cluster.admin.create_partitions(wanted, validate_only=validate_only)
            except errors.BrokerResponseError as error:
                if error.retriable:
                    raise
                is_denied = isinstance(error, errors.TopicAuthorizationFailedError)
                fix = f"The user needs Alter on the topics {self._flow.name}.*"
                raise SetupError(
                    f"Kafka refused to add partitions ({describe(error)}). "
                    f"{fix if is_denied else 'Ask the admin of the cluster'}."
                ) from None

    async def _move(self, producer: TransactionalProducer) -> None:
        cluster, reader = self._cluster, self._reader
        # To the very end, since a record of ours may be behind another flow's open transaction.
        ranges = await cluster.offset_ranges(reader.partitions(*self._shared))

        def ranges_of(topic: str) -> dict[TopicPartition, range]:
            return {partition: ranges[partition] for partition in reader.partitions(topic)}

        movers = {s: NodeMover(cluster, producer, s, self._count) for s in self._surveys.values()}
        for survey, mover in movers.items():
            await mover.move_checkpoints(ranges_of(survey.topic))
        for survey, mover in movers.items():
            if survey.has_keyed_state:
                await mover.move_state(ranges_of(survey.state_topic))
            for source, offsets in ranges_of(survey.topic).items():
                await mover.move_unfinished(source, offsets)
            log.debug("node moved", flow=self._flow.name, node=survey.node)

    async def _commit_group_offsets(self) -> None:
        """For lag tools, and so that workers don't warn of a reset. Checkpoints are what counts."""
        checkpoints = (c for each in self._surveys.values() for c in each.checkpoints.values())
        lows = {TopicPartition(each.topic, each.partition): each.low for each in checkpoints}
        lows = {source: low for source, low in lows.items() if source.topic in self._counts}
        consumer = self._cluster.consumer(group_id=self._topics.group)
        with suppress(SetupError):
            async with started(self._cluster, consumer), self._cluster.deadline():
                consumer.assign(list(lows))
                consumer.pause(*lows)
                await consumer.commit(own_offsets(lows))
