"""Keeps the token that a connection's clients log in with over SASL OAUTHBEARER."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from agents_stream.core.log import log
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import describe

RENEW_AFTER = 0.75
"""The share of a token's life after which a new connection gets a new one."""
RETRY_SECONDS = 1
PATIENCE_SECONDS = 1
"""How long a connection waits for a new token while the old one still serves."""


class Token(NamedTuple):
    value: str
    seconds: float


class TokenError(Exception):
    """No token could be had. A refusal is one that waiting won't end."""

    def __init__(self, message: str, *, is_refusal: bool) -> None:
        super().__init__(secrets.hide(message))
        self.is_refusal = is_refusal


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Any event loop may use it, since Faust's consumer has one of its own.

    `fetch` may block, and raises TokenError. It runs in a thread, one call at a time.
    """

    def __init__(self, fetch: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self.failure: TokenError | None = None
        """Why the latest attempt to get a token failed."""
        self._fetch = fetch
        self._extensions = dict(extensions)
        self._value = ""
        # By the wall clock, which goes on while a machine sleeps.
        self._renew_at = self._expires_at = 0.0
        self._renewal: Future[None] | None = None
        self._lock = threading.Lock()

    def extensions(self) -> dict[str, str]:
        return self._extensions

    async def token(self) -> str:
        """Without a token it raises a connection error, so that aiokafka tries again later."""
        if time.time() >= self._renew_at:
            patience = PATIENCE_SECONDS if time.time() < self._expires_at else None
            await asyncio.wait([asyncio.wrap_future(self._renewing())], timeout=patience)
        if time.time() >= self._expires_at:
            raise KafkaConnectionError(str(self.failure or "the token has expired"))
        return self._value

    def renew_soon(self) -> None:
        """Don't keep a token that a broker has refused, as it does when signing keys change."""
        self._renew_at = min(self._renew_at, time.time() + RETRY_SECONDS)

    def _renewing(self) -> Future[None]:
        with self._lock:
            if self._renewal is None or self._renewal.done():
                renewal: Future[None] = Future()
                renewal.set_running_or_notify_cancel()  # so that no waiter can cancel it
                threading.Thread(target=self._renew, args=[renewal], daemon=True).start()
                self._renewal = renewal
            return self._renewal

    def _renew(self, renewal: Future[None]) -> None:
        began = time.time()
        try:
            token = self._fetch()
        except TokenError as error:
            self._note_failure(error)
        except Exception as error:  # from a library, which may raise anything
            message = f"No token for Kafka could be made: {describe(error)}"
            self._note_failure(TokenError(message, is_refusal=False))
        else:
            secrets.replace(self._value, token.value)
            self._value, self._expires_at = token.value, began + token.seconds
            self._renew_at = began + token.seconds * RENEW_AFTER
            if self.failure:
                log.info("got a token for Kafka again")
            self.failure = None
        finally:
            renewal.set_result(None)

    def _note_failure(self, error: TokenError) -> None:
        if self._value and not self.failure:  # without a first token, connecting fails and says why
            log.warning("can't renew the token for Kafka", reason=str(error))
        self.failure, self._renew_at = error, time.time() + RETRY_SECONDS
