"""Changes to aiokafka's insides: for uvloop, for frequent and many producers, and for Faust."""

from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, util
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError
from aiokafka.producer import sender

_send = AIOKafkaConnection.send
_close = AIOKafkaConnection.close


def patch_for_uvloop() -> None:
    """Make a write to a closed socket raise a connection error, which aiokafka then retries.

    uvloop raises RuntimeError for it. aiokafka expects an OSError, and would stop for good.
    """
    AIOKafkaConnection.send = _send_or_reconnect


def _send_or_reconnect(connection: AIOKafkaConnection, *arguments: Any, **options: Any) -> Any:
    try:
        return _send(connection, *arguments, **options)
    except RuntimeError as error:
        if "the handler is closed" not in str(error):
            raise
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
        where = f"{connection.host}:{connection.port}"
        raise KafkaConnectionError(f"Connection at {where} is closed") from error


def close_tls_at_once() -> None:
    """Don't wait for the broker to answer a TLS shutdown, which can take it many seconds.

    Closing fails every unanswered request, so nothing is left to send or to read.
    """
    AIOKafkaConnection.close = _close_and_abort


def _close_and_abort(connection: AIOKafkaConnection, *arguments: Any, **options: Any) -> Any:
    writer, closed = connection._writer, _close(connection, *arguments, **options)
    if writer and "SSL" in connection._security_protocol:
        writer.transport.abort()
    return closed


def shorten_commit_backoff() -> None:
    """Ask again after 2 ms, not 20, when a transaction begins before the last has its markers."""
    sender.BACKOFF_OVERRIDE = 0.002


def borrow_connections(producer: AIOKafkaProducer, client: AIOKafkaClient) -> None:
    """Make a producer that has not been started use a running client, and leave that open."""
    producer.client, producer._sender.client = _BorrowedClient(client), client
    producer._metadata = producer._message_accumulator._cluster = client.cluster


class _BorrowedClient:
    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def bootstrap(self) -> None:
        pass

    async def close(self) -> None:
        pass


async def raise_transaction_error(producer: AIOKafkaProducer) -> None:
    """Raise the error that has ended the producer's transaction, which `send` doesn't name."""
    await producer._txn_manager.wait_for_transaction_end()


def skip_paused_partitions(
    consumer: AIOKafkaConsumer, resumed: Callable[[], Collection[TopicPartition]]
) -> None:
    """Have a started consumer plan its fetches from `resumed` alone. Seek whenever you resume.

    aiokafka goes through every paused partition, and waits on each, several times for each fetch.
    """
    plan = consumer._fetcher._get_actions_per_node
    consumer._fetcher._get_actions_per_node = lambda assignment: plan(
        SimpleNamespace(
            tps=assignment.tps.intersection(resumed()), state_value=assignment.state_value
        )
    )


def patch_for_faust() -> None:
    """Restore a function that Faust 0.15.3 imports and aiokafka 0.15 has removed."""
    if not hasattr(util, "parse_kafka_version"):
        util.parse_kafka_version = lambda version: tuple(map(int, version.split(".")))
