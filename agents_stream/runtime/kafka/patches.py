"""Monkey patches that let aiokafka work on uvloop, and Faust work with our aiokafka."""

from typing import Any

from aiokafka import util
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError

_send = AIOKafkaConnection.send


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


def patch_for_faust() -> None:
    """Restore a function that Faust 0.15.3 imports and aiokafka 0.15 has removed."""
    if not hasattr(util, "parse_kafka_version"):
        util.parse_kafka_version = lambda version: tuple(map(int, version.split(".")))
