"""Quotas that processes share through a topic: each appends its claims, and reads everyone's."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NoReturn

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.jsonio import encode
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.models.quotas.claims import UNLIMITED, Claim
from agents_stream.models.quotas.quota import Quota, Quotas
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.kafka.cluster import Cluster, raise_if_lasting, started
from agents_stream.runtime.kafka.provisioning import create_missing
from agents_stream.runtime.topics import plan_quota_topic

HISTORY = 1000
"""How many claims a member reads as it joins, to learn the limits and what is booked."""
LEAVE_SECONDS = 2
_LOG_APPEND_TIME = 1


class KafkaQuotas(Quotas):
    """Quotas that are shared with every process on the cluster that names them."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster = cluster

    @asynccontextmanager
    async def _connect(self, quota: Quota) -> AsyncIterator[None]:
        link = _Link(self._cluster, quota)
        running = asyncio.create_task(link.run())
        try:
            await asyncio.wait([running, link.joined], return_when=asyncio.FIRST_COMPLETED)
            if running.done():
                running.result()
            yield
        finally:
            try:
                if link.joined.done():  # so that its limits stop counting at once
                    await asyncio.wait([running], timeout=LEAVE_SECONDS)
            finally:
                await cancel_and_wait([running])


class _Link:
    """One member's connection to a quota's topic."""

    def __init__(self, cluster: Cluster, quota: Quota) -> None:
        self._cluster, self._quota = cluster, quota
        self._plan = plan_quota_topic(quota.name)
        self._partition = TopicPartition(self._plan.name, 0)
        self._progress = asyncio.Event()
        self._position = 0
        self.joined = asyncio.get_running_loop().create_future()
        """Done once a claim has come back."""

    async def run(self) -> None:
        """Carry claims until the member has left. Raises SetupError only before it has joined."""
        quota = self._quota
        while True:
            try:
                return await self._session()
            except Exception as error:  # whatever it is, calls must not wait without a reason
                problem = str(error) if isinstance(error, SetupError) else describe(error)
                if not self.joined.done():
                    kind = BrokerError if isinstance(error, BrokerError) else SetupError
                    raise kind(f"Can't join quota '{quota.name}'. {problem}") from error
                if quota.problem != problem:
                    log.warning("quota is out of reach", quota=quota.name, reason=problem)
                quota.problem = problem
                quota.account.unanswered_since = quota.account.unanswered_since or time.monotonic()
            await asyncio.sleep(1)

    async def _session(self) -> None:
        cluster, partition = self._cluster, self._partition
        self._quota.account.start_over()
        await create_missing(cluster, [self._plan])
        offsets = (await cluster.offset_ranges([partition]))[partition]
        # An idle member costs next to nothing. Over TLS, a longer poll would delay its stop.
        reader = cluster.consumer(auto_offset_reset="none", fetch_max_wait_ms=1000)
        async with started(cluster, reader):
            self._position = max(offsets.start, offsets.stop - HISTORY)
            reader.assign([partition])
            reader.seek(partition, self._position)
            reading = asyncio.create_task(self._read(reader, offsets.stop))
            tasks = [reading, asyncio.create_task(self._write())]
            try:
                for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                    ended.result()
            finally:
                await cancel_and_wait(tasks)

    async def _write(self) -> None:
        cluster, quota, topic = self._cluster, self._quota, self._plan.name
        async with started(cluster, cluster.producer()) as producer:
            while True:
                claim = await quota.next_claim()
                async with cluster.deadline():
                    sent = await producer.send_and_wait(topic, encode(claim), partition=0)
                    while self._position <= sent.offset:
                        self._progress.clear()
                        await self._progress.wait()
                if quota.account.unanswered_since is not None:
                    raise BrokerError(f"{topic} has lost records, or was created anew.")
                if quota.problem:
                    quota.problem = None
                    log.info("quota resumed", quota=quota.name)
                if claim.limits == UNLIMITED:
                    return
                if not self.joined.done():
                    self.joined.set_result(None)

    async def _read(self, reader: AIOKafkaConsumer, history_end: int) -> NoReturn:
        while True:
            try:
                record = await reader.getone()
            except KafkaError as error:
                raise_if_lasting(error)
                raise BrokerError(f"Can't read {self._plan.name}: {describe(error)}.") from error
            self._take_in(record)
            if record.offset >= history_end:  # older ones have members that have left since
                self._quota.warn_if_limits_differ()
            self._position = record.offset + 1
            self._progress.set()

    def _take_in(self, record: ConsumerRecord) -> None:
        quota = self._quota
        try:
            claim = Claim.model_validate_json(record.value or b"")
        except ValueError:
            log.warning("claim is unreadable", topic=record.topic, offset=record.offset)
            return
        if record.timestamp_type == _LOG_APPEND_TIME:
            quota.read(claim, record.timestamp / 1000)
        elif claim.member == quota.account.member and claim.number == quota.account.claims:
            raise SetupError(
                f"{record.topic} has its writers' timestamps, whose clocks may differ. "
                "Set message.timestamp.type=LogAppendTime on it."
            )
