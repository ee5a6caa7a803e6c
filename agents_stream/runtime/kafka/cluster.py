"""A connection to a Kafka cluster: its clients, its topics and their offsets."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError
from aiokafka.partitioner import murmur2
from aiokafka.protocol.metadata import MetadataRequest

from agents_stream.core.data import Data
from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.jsonio import encode
from agents_stream.core.wording import describe
from agents_stream.runtime.kafka.connection import PREFIX, Connection
from agents_stream.runtime.kafka.patches import (
    close_tls_at_once,
    patch_for_uvloop,
    shorten_commit_backoff,
)
from agents_stream.runtime.kafka.sasl_sessions import patch_for_sasl
from agents_stream.runtime.kafka.transactions.admin import TransactionAdmin
from agents_stream.runtime.kafka.transactions.protocol import IncrementalAlterConfigs

CONNECT_SECONDS = 10
ANSWER_SECONDS = 20
MAX_REQUEST_BYTES = 32 * 1024 * 1024
_NEEDED_RIGHTS = {
    errors.TopicAuthorizationFailedError: "Read or Write on that topic",
    errors.GroupAuthorizationFailedError: "Read on the groups that start with the flow's name",
    errors.TransactionalIdAuthorizationFailed: (
        "Write on the transactional IDs that start with the flow's name"
    ),
    errors.ClusterAuthorizationFailedError: "a right on the cluster",
}


class Cluster:
    """Creates clients for one cluster, and looks up its topics, offsets and groups."""

    def __init__(self, connection: Connection, admin: AIOKafkaAdminClient) -> None:
        self.connection = connection
        self.admin = admin
        self.transactions = TransactionAdmin(admin._client)
        self._lookups = {
            settled: self.consumer(isolation_level=level)
            for settled, level in ((True, "read_committed"), (False, "read_uncommitted"))
        }
        self.lookup_client: AIOKafkaClient = self._lookups[False]._client
        """For requests that are answered at once."""

    @classmethod
    @asynccontextmanager
    async def open(cls, connection: Connection) -> AsyncIterator["Cluster"]:
        """Connect for the length of the block. Raises BrokerError."""
        patch_for_uvloop()
        close_tls_at_once()
        shorten_commit_backoff()
        if "sasl_mechanism" in connection.security:
            patch_for_sasl()
        cluster = cls(connection, await _connect(connection))
        try:
            async with cluster.deadline():
                await asyncio.gather(*(lookup.start() for lookup in cluster._lookups.values()))
            yield cluster
        finally:
            await asyncio.gather(*map(close, cluster._lookups.values()))
            await cluster.admin.close()

    def consumer(self, client_id: str = "agents-stream", **options: Any) -> AIOKafkaConsumer:
        defaults = {"enable_auto_commit": False, "isolation_level": "read_committed"}
        return AIOKafkaConsumer(**self.connection.options(client_id), **defaults | options)

    def producer(self, **options: Any) -> AIOKafkaProducer:
        defaults = {"acks": "all", "max_request_size": MAX_REQUEST_BYTES, "retry_backoff_ms": 50}
        return AIOKafkaProducer(
            **self.connection.options(), partitioner=_partitioner, **defaults | options
        )

    async def publish(self, topic: str, key: str, record: Data) -> None:
        async with started(self, self.producer()) as producer, self.deadline():
            await producer.send_and_wait(topic, encode(record), key.encode())

    async def group_members(self, group: str) -> list[tuple[str, bytes]]:
        """Return each member's client ID, and what it joined with (empty during a rebalance)."""
        async with self.deadline():
            return await self._members_of(group)

    async def partition_counts(self, topics: Collection[str] | None = None) -> dict[str, int]:
        """Return the partition count of each visible topic, or of those among `topics`.

        Listing them all takes much CPU on a large cluster.
        """
        # aiokafka's `describe_topics` would let the broker create a topic that it names.
        named = None if topics is None else sorted(set(topics))
        request = MetadataRequest(named, allow_auto_topic_creation=False)
        async with self.deadline():
            described = (await self.admin._send_request(request)).to_object()["topics"]
        return {t["topic"]: len(t["partitions"]) for t in described if t["partitions"]}

    async def partitions(self, *topics: str) -> list[TopicPartition]:
        """Return these topics' partitions. A topic that doesn't exist has none."""
        counts = await self.partition_counts(topics)
        return [TopicPartition(topic, p) for topic in topics for p in range(counts.get(topic, 0))]

    async def partitions_of(self, topic: str, keys: Iterable[bytes]) -> set[TopicPartition]:
        """Return the partitions that hold these keys, or none if the topic doesn't exist."""
        partitions = await self.partitions(topic)
        return {partitions[partition_of(key, len(partitions))] for key in keys if partitions}

    async def offset_ranges(
        self, partitions: Iterable[TopicPartition], *, settled: bool = False
    ) -> dict[TopicPartition, range]:
        """Return each partition's range of offsets, from the oldest to the end.

        With `settled`, a range stops at the last stable offset, before any open transaction.
        """
        if not (partitions := list(partitions)):
            return {}
        async with self.deadline():
            # In one request: aiokafka would ask for each new topic in turn, and pause after each.
            client = self._lookups[settled]._client
            await asyncio.gather(*map(client.add_topic, {each.topic for each in partitions}))
            starts = await self._lookups[settled].beginning_offsets(partitions)
            ends = await self._lookups[settled].end_offsets(partitions)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    async def offsets_since(self, partition: TopicPartition, timestamp: int) -> range:
        """Return the offsets from the first record at or after `timestamp` (ms) to the end."""
        end = (await self.offset_ranges([partition]))[partition].stop
        return range(
            (await self.offsets_at([partition], timestamp / 1000)).get(partition, end), end
        )

    async def offsets_at(
        self, partitions: Iterable[TopicPartition], seconds: float
    ) -> dict[TopicPartition, int]:
        """Return the offset of the first record at or after a time, where there is one."""
        times = dict.fromkeys(partitions, max(round(seconds * 1000), 0))
        async with self.deadline():
            found = await self._lookups[False].offsets_for_times(times) if times else {}
        return {partition: each.offset for partition, each in found.items() if each}

    def forget_topics(self, topics: Collection[str]) -> None:
        """Stop asking for these topics by name, which can create them again once deleted."""
        for lookup in self._lookups.values():
            lookup._client._topics = lookup._client._topics.difference(topics)

    async def require_leaders(self, topics: Collection[str] | None = None) -> None:
        """Raise BrokerError if a partition of these topics, or by default of any, has no leader."""
        async with self.deadline():
            described = await self.admin.describe_topics()
        for topic in described:
            lacks = any(partition["leader"] < 0 for partition in topic["partitions"])
            if lacks and (topics is None or topic["topic"] in topics):
                raise BrokerError(
                    f"A partition of {topic['topic']} has no leader. Start its broker first."
                )

    async def configs(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return each topic's settings, leaving out topics whose settings we may not read."""
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics]
        async with self.deadline():
            responses = await self.admin.describe_configs(resources)
        return {
            resource[3]: {entry[0]: entry[1] for entry in resource[4]}
            for response in responses
            for resource in response.resources
            if not resource[0]
        }

    async def set_configs(
        self, topic: str, settings: Mapping[str, str], *, validate_only: bool = False
    ) -> None:
        """Change these settings of a topic, and no others. Raises BrokerError."""
        changes = [(key, IncrementalAlterConfigs.SET, value) for key, value in settings.items()]
        resource = (IncrementalAlterConfigs.TOPIC, topic, changes)
        request = IncrementalAlterConfigs([resource], validate_only)
        async with self.deadline():
            _, ((code, message, *_),) = await self.admin._send_request(request)
        if not code:
            return
        error = errors.for_code(code)
        fix = {
            errors.TopicAuthorizationFailedError: "The user needs AlterConfigs on that topic.",
            errors.UnknownTopicOrPartitionError: "Start a worker, which creates the topic.",
        }.get(error, "Ask the cluster's admin to allow it, or to set it.")
        listed = ", ".join(f"{key}={value}" for key, value in settings.items())
        cause = (message or error.__name__).rstrip(".")
        raise BrokerError(f"Kafka refused to set {listed} on {topic}: {cause}. {fix}")

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """Put a deadline on the block's requests, and raise Kafka's errors as BrokerError.

        aiokafka can wait for ever on a broker that is down. A denial raises SetupError instead.
        """
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield
        except (KafkaError, TimeoutError) as error:
            raise_if_lasting(error)
            no_token = self.connection.tokens and self.connection.tokens.failure
            fix = "Check that it is running and that its advertised address can be reached."
            raise BrokerError(
                f"Kafka at {self.connection.bootstrap} did not answer ({describe(error)}). "
                f"{no_token or fix}"
            ) from error

    async def _members_of(self, group: str) -> list[tuple[str, bytes]]:
        while True:
            try:
                (response,) = await self.admin.describe_consumer_groups([group])
                (described,) = response.to_object()["groups"]
                if described["error_code"]:  # it would otherwise look empty
                    raise errors.for_code(described["error_code"])(group)
                return [
                    (each["client_id"], each["member_metadata"]) for each in described["members"]
                ]
            except KafkaError as error:
                if not error.retriable:
                    raise
                await asyncio.sleep(0.1)


@asynccontextmanager
async def started(cluster: Cluster, client: Any) -> AsyncIterator[Any]:
    """Start a consumer or a producer for the length of the block."""
    try:
        async with cluster.deadline():
            await client.start()
        yield client
    finally:
        await close(client)


async def close(client: AIOKafkaConsumer | AIOKafkaProducer, seconds: float = 3) -> None:
    """Stop a client. If that takes over `seconds`, it finishes stopping in the background."""
    stopping = asyncio.ensure_future(client.stop())
    _closing.add(stopping)
    stopping.add_done_callback(_closed)
    await asyncio.wait([stopping], timeout=seconds)


def raise_if_lasting(error: BaseException) -> None:
    """Raise SetupError for a denial, or for any other error that will be the same next time."""
    if isinstance(error, SetupError) and not isinstance(error, BrokerError):
        raise error
    cause: BaseException | None = error
    while cause:
        if right := _NEEDED_RIGHTS.get(type(cause)):
            raise SetupError(
                f"Kafka denied access ({describe(cause)}). The user needs {right}. "
                "docs/operations.md lists all the ACLs."
            ) from None
        cause = cause.__cause__


def is_client_error(error: BaseException | None) -> bool:
    return isinstance(error, KafkaError | ConnectionError)


_closing: set[asyncio.Future[None]] = set()


def _closed(stopping: asyncio.Future[None]) -> None:
    _closing.discard(stopping)
    with suppress(asyncio.CancelledError):
        stopping.exception()


class _LastConnectError(logging.Handler):
    """Captures why aiokafka could not connect, which it logs but leaves out of its exception."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        arguments = record.args if isinstance(record.args, tuple) else ()
        if causes := [argument for argument in arguments if isinstance(argument, Exception)]:
            self.cause = describe(causes[-1])


async def _get_first_token(connection: Connection) -> None:
    """Raise BrokerError at once for a refusal, and after CONNECT_SECONDS for an outage."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while tokens := connection.tokens:
        try:
            await tokens.token()
            return
        except KafkaError as error:
            if (tokens.failure and tokens.failure.is_refusal) or time.monotonic() > deadline:
                where, cause = connection.bootstrap, tokens.failure or error
                raise BrokerError(f"Can't log in to Kafka at {where}. {cause}") from None
        await asyncio.sleep(0.5)


async def _connect(connection: Connection) -> AIOKafkaAdminClient:
    await _get_first_token(connection)
    deadline = time.monotonic() + CONNECT_SECONDS
    last_error = _LastConnectError()
    logging.getLogger("aiokafka").addHandler(last_error)
    try:
        while True:
            admin = AIOKafkaAdminClient(**connection.options())
            try:
                async with asyncio.timeout(max(deadline - time.monotonic(), 1)):
                    await admin.start()
                return admin
            except (KafkaError, OSError, ValueError) as error:
                await admin.close()
                cause = last_error.cause or describe(error)
            refused_us = any(word in cause.lower() for word in ("authenticat", "sasl", "certific"))
            if refused_us or time.monotonic() > deadline - 1:
                fix = f"the {PREFIX}SASL_* and {PREFIX}SSL_* variables"
                fix = fix if refused_us else f"the address, that the broker is running, and {fix}"
                raise BrokerError(
                    f"Can't connect to Kafka at {connection.bootstrap} ({cause}). Check {fix}."
                )
            await asyncio.sleep(0.5)
    finally:
        logging.getLogger("aiokafka").removeHandler(last_error)


def partition_of(key: bytes, count: int) -> int:
    return _hash(key) % count


@lru_cache(maxsize=16_384)
def _hash(key: bytes) -> int:
    """Hash a key as the Java client does. It is cached, since each hop hashes the run ID again."""
    return int(murmur2(key)) & 0x7FFFFFFF


def _partitioner(key: bytes | None, partitions: list[int], _available: list[int]) -> int:
    count = len(partitions)
    return partition_of(key, count) if key else time.monotonic_ns() // 1000 % count
