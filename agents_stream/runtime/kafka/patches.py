"""Lets Faust's Kafka driver load beside the aiokafka that the runtime needs."""

from typing import Any

from aiokafka import util
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError

_send = AIOKafkaConnection.send


def mend_for_uvloop() -> None:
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


def mend_for_faust() -> None:
    """Faust 0.15.3 imports a function that aiokafka 0.15 has removed."""
    if not hasattr(util, "parse_kafka_version"):
        util.parse_kafka_version = lambda version: tuple(map(int, version.split(".")))
