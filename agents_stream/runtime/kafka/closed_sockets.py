"""Makes a write to a closed socket a connection error, which aiokafka then retries.

uvloop raises RuntimeError for it. aiokafka expects an OSError, and would stop for good.
"""

from typing import Any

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
