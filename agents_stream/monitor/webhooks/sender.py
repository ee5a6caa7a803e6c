"""Sends one webhook its pending messages, one at a time, and retries those that fail."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import NoReturn

from agents_stream.core.errors import BrokerError
from agents_stream.core.http import Http
from agents_stream.core.log import log
from agents_stream.flow.webhooks import Webhook
from agents_stream.models.limiter import LONGEST_RETRY_AFTER, backoff
from agents_stream.monitor.webhooks.messages import Message
from agents_stream.monitor.webhooks.outbox import Outbox, Pending
from agents_stream.monitor.webhooks.request import Failure, post

IDLE_SECONDS = 0.2
KAFKA_PAUSE = 5
LONGEST_PAUSE = 60
SLACK_GAP_SECONDS = 1
"""Slack takes one message a second."""
REFUSED_SECONDS = 86400
"""A message whose content is refused for this long is dropped. A wrong secret may be the cause."""


class Sender:
    """`compose` returns None for a message that is no longer due, and may raise BrokerError."""

    def __init__(
        self,
        settings: Webhook,
        outbox: Outbox,
        compose: Callable[[Pending], Awaitable[Message | None]],
    ) -> None:
        self.settings, self.outbox, self._compose = settings, outbox, compose
        self.problem: str | None = None
        """Why its latest attempt failed."""
        self._failures = 0
        self._blamed_at: dict[str, float] = {}
        """When each message last failed in a way that may be its own fault."""
        self._refused_since: dict[str, float] = {}

    async def run(self) -> NoReturn:
        async with aclosing(Http()) as http:
            while True:
                pending = self._next()
                await asyncio.sleep(await self._send(http, pending) if pending else IDLE_SECONDS)

    def _next(self) -> Pending | None:
        """Choose the oldest, and alerts first. A rule's messages always keep their order."""
        pending = self.outbox.pending
        for times in (self._blamed_at, self._refused_since):
            for key in [key for key in times if key not in pending]:
                del times[key]
        alerts = sorted((each for each in pending.values() if each.alert), key=lambda e: -e.at)
        first_of_rule = {each.alert.rule: each for each in alerts if each.alert}

        def turn(each: Pending) -> tuple[float, ...]:
            blamed_at, is_escalation = self._blamed_at.get(each.key, 0), not each.alert
            # After a failure the others go first, so that one bad message holds up none.
            return (*([blamed_at] if self._failures else []), is_escalation, blamed_at, each.at)

        escalations = (each for each in pending.values() if not each.alert)
        return min([*first_of_rule.values(), *escalations], key=turn, default=None)

    async def _send(self, http: Http, pending: Pending) -> float:
        """Make one attempt, and return the seconds to wait before the next."""
        try:
            message = await self._compose(pending)
        except BrokerError as error:
            self._blamed_at[pending.key] = time.monotonic()
            log.warning("a webhook's message is delayed", reason=str(error))
            return KAFKA_PAUSE
        if message is None:
            self.outbox.pending.pop(pending.key, None)
            return 0
        if failure := await post(http, self.settings, message):
            self._blame(pending, message, failure)
            return self._note_failure(failure)
        self.outbox.finish(pending)
        self.outbox.count("delivered")
        if self.problem:
            log.info("webhook is back", webhook=self.outbox.name)
        self.problem, self._failures = None, 0
        return SLACK_GAP_SECONDS if self.settings.format == "slack" else 0

    def _blame(self, pending: Pending, message: Message, failure: Failure) -> None:
        now = time.monotonic()
        if failure.refuses_content or failure.status == 500:
            self._blamed_at[pending.key] = now
        since = self._refused_since.setdefault(pending.key, now) if failure.refuses_content else now
        if now - since > REFUSED_SECONDS:
            self.outbox.finish(pending)
            self.outbox.count("dropped")
            about = {"id": message.id, "type": message.type, "reason": failure.cause}
            log.error("webhook message dropped", webhook=self.outbox.name, **about)
        else:
            self.outbox.count("failed")

    def _note_failure(self, failure: Failure) -> float:
        name = self.outbox.name
        self._failures += 1
        pause = backoff(self._failures, LONGEST_PAUSE)
        problem = (
            f"The webhook '{name}' takes no messages ({failure.cause}). "
            f"Check `monitor.webhooks.{name}` and its receiver. They are sent once it does."
        )
        if problem != self.problem:
            log.warning("webhook is failing", webhook=name, reason=problem)
        self.problem = problem
        return max(pause, min(failure.retry_after or 0, LONGEST_RETRY_AFTER))
