"""What aiokafka's SASL lacks: sessions that end, and the refusal of a token.

A broker with `connections.max.reauth.ms` says at the login how long the session lasts, and after
that closes the connection at its next request (KIP-368). aiokafka can't log in again on an open
connection, so a new one takes its place shortly before.
"""

import asyncio
import logging
import math
import time
from typing import Any

from aiokafka import AIOKafkaClient
from aiokafka.client import ConnectionGroup
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import SaslAuthenticationFailed
from aiokafka.protocol.admin import SaslAuthenticateRequest

from agents_stream.runtime.kafka.tokens import TokenProvider

REPLACE_AFTER = 0.8
"""The share of a session after which its connection takes no new request. A token that is as old
as the session is due for renewal by then."""

_log_in = AIOKafkaConnection._do_sasl_handshake
_get_connection = AIOKafkaClient._get_conn


def patch_for_sasl() -> None:
    AIOKafkaConnection._do_sasl_handshake = _log_in_and_note_session
    AIOKafkaClient._get_conn = _get_unexpired_connection
    logging.getLogger("aiokafka.conn").addFilter(_has_no_credentials)


async def _log_in_and_note_session(connection: AIOKafkaConnection) -> None:
    send = connection.send

    async def send_and_look(request: Any) -> Any:
        began, response = time.time(), await send(request)
        if isinstance(request, SaslAuthenticateRequest):
            _raise_if_token_refused(connection, response)
            if lifetime_ms := getattr(response, "session_lifetime_ms", 0):
                connection.replace_at = began + lifetime_ms / 1000 * REPLACE_AFTER
        return response

    connection.send = send_and_look
    try:
        await _log_in(connection)
    finally:
        del connection.send


def _raise_if_token_refused(connection: AIOKafkaConnection, response: Any) -> None:
    """RFC 7628 refuses a token with a challenge, which aiokafka takes for a success."""
    tokens = connection._sasl_oauth_token_provider
    if isinstance(tokens, TokenProvider) and (response.error_code or response.sasl_auth_bytes):
        tokens.renew_soon()
        said = response.error_message or response.sasl_auth_bytes.decode(errors="replace")
        raise SaslAuthenticationFailed(f"the broker refused the token: {said}")


async def _get_unexpired_connection(
    client: AIOKafkaClient, node_id: int, *, group: int = ConnectionGroup.DEFAULT, **options: Any
) -> Any:
    old = client._conns.get((node_id, group))
    if time.time() >= getattr(old, "replace_at", math.inf):
        # The broker answers a connection's requests in turn, so this one would wait anyway.
        if unanswered := [answer for *_, answer in old._requests]:
            await asyncio.wait(unanswered)
        old.close(reason=CloseReason.IDLE_DROP)
    if _is_closed(client):
        return None
    connection = await _get_connection(client, node_id, group=group, **options)
    if connection and _is_closed(client):  # during the login, so nobody else would close this
        connection.close(reason=CloseReason.SHUTDOWN)
        return None
    return connection


def _is_closed(client: AIOKafkaClient) -> bool:
    """Whether it logs in, and has been closed. A retry under way may still ask it to connect."""
    return "SASL" in client._security_protocol and client._sync_task is None


def _has_no_credentials(record: logging.LogRecord) -> bool:
    """At level DEBUG, aiokafka logs each request whole."""
    return not any(hasattr(argument, "sasl_auth_bytes") for argument in record.args or ())
