"""Keeps a sender running for each webhook in the flow file, and tells them what is new."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.log import log
from agents_stream.engine.escalations import address_of
from agents_stream.engine.records import Escalation
from agents_stream.flow.webhooks import Webhook
from agents_stream.monitor.alerting import Alerting
from agents_stream.monitor.config import MonitorConfig
from agents_stream.monitor.views import WebhookHealth
from agents_stream.monitor.webhooks.messages import Message, of_alert, of_escalation
from agents_stream.monitor.webhooks.outbox import Outbox, Pending, forget_others
from agents_stream.monitor.webhooks.sender import Sender
from agents_stream.monitor.writer import StoreWriter
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.parked import parked_context
from agents_stream.steps.context import RunContext

POLL_SECONDS = 1


class Webhooks:
    """Each webhook has a task of its own, so one that is down holds up nothing else."""

    def __init__(
        self,
        cluster: Cluster,
        writer: StoreWriter,
        alerting: Alerting,
        config: Callable[[], MonitorConfig],
    ) -> None:
        self._cluster, self._writer, self._alerting = cluster, writer, alerting
        self._config = config
        self.senders: dict[str, Sender] = {}
        """By name. It is replaced and never changed, since another thread reads it."""
        self._tasks: dict[str, asyncio.Task[NoReturn]] = {}

    async def run(self) -> NoReturn:
        applied = stored = None
        try:
            while True:
                if (declared := self._config().settings.webhooks) != applied:
                    await self._apply(applied := declared)
                for task in [task for task in self._tasks.values() if task.done()]:
                    task.result()  # raises what ended it
                await self._find_messages()
                if (health := [self._health_of(name) for name in declared]) != stored:
                    self._writer.set_fact("webhook_health", stored := health)
                await asyncio.sleep(POLL_SECONDS)
        finally:
            await cancel_and_wait(self._tasks.values())

    def _health_of(self, name: str) -> WebhookHealth:
        if not (sender := self.senders.get(name)):
            problem = f"The webhook '{name}' has no URL, so nothing is sent to it."
            return WebhookHealth(name=name, problem=problem)
        counts = {str(outcome): count for outcome, count in sender.outbox.counts.items()}
        pending = len(sender.outbox.pending)
        return WebhookHealth(name=name, problem=sender.problem, pending=pending, **counts)

    async def _apply(self, declared: dict[str, Webhook]) -> None:
        """Restart the senders whose settings have changed. They keep their pending messages."""
        kept = {n: each for n, each in self.senders.items() if declared.get(n) == each.settings}
        await cancel_and_wait([self._tasks.pop(name) for name in self.senders.keys() - kept])
        forget_others(self._writer, declared)
        for name, settings in declared.items():
            if not settings.url:
                log.warning("webhook has no URL, so nothing is sent to it", webhook=name)
            elif name not in kept:
                outbox = Outbox(self._writer, name)
                outbox.subscribe(settings.send)
                kept[name] = Sender(settings, outbox, self._compose)
                self._tasks[name] = asyncio.create_task(kept[name].run())
        self.senders = kept

    async def _find_messages(self) -> None:
        senders = self.senders.values()
        for sender in senders:
            sender.outbox.note_alerts(self._alerting.published.values())
        if any("escalations" in sender.settings.send for sender in senders):
            try:
                opened = await self._alerting.escalations.by_id()
            except BrokerError as error:
                log.warning("escalations' messages are delayed", reason=str(error))
                return
            for sender in senders:
                sender.outbox.note_escalations(opened)

    async def _compose(self, pending: Pending) -> Message | None:
        if pending.alert:
            return of_alert(pending.alert, self._config())
        if not (asked := await self._alerting.escalations.fetch(pending.key)):
            return None
        context = await self._context_of(asked) if self._config().content == "masked" else None
        return of_escalation(asked, context, self._config())

    async def _context_of(self, asked: Escalation) -> RunContext | None:
        """If it can't be read, the message goes out without the run's text."""
        try:
            wait = address_of(asked.id)
            return await parked_context(self._cluster, wait, asked.opened_at) if wait else None
        except (SetupError, ValueError) as error:
            reason = str(error) if isinstance(error, SetupError) else "Its state is not valid."
            log.warning("an escalation is sent without its details", id=asked.id, reason=reason)
            return None
