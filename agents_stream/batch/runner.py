"""Sends a file's rows through a flow, and waits for their results."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from agents_stream.batch.spool import Spool
from agents_stream.core.errors import BrokerError, Fault, SetupError
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import DECISIONS
from agents_stream.flow.wait_state import WaitHeader, waiting_runs
from agents_stream.runtime.operations.feed import Feed
from agents_stream.runtime.operations.survey import Survey, WaitWatcher
from agents_stream.runtime.topics import Topics
from agents_stream.runtime.worker import Worker

log = structlog.get_logger()

# Rows are sent only this far ahead, so an abandoned batch leaves little behind to pay for.
ROWS_AHEAD = 5000


@dataclass(frozen=True)
class Standing:
    finished: int
    waiting: int
    paused: str | None


class BatchRunner:
    def __init__(
        self, flow: Flow, worker: Worker, feed: Feed, spool: Spool, patience: float
    ) -> None:
        """`patience`: the longest delay or timeout that is sat out, in seconds."""
        self.waiting = 0
        self._flow = flow
        self._worker = worker
        self._feed = feed
        self._spool = spool
        self._patience = patience
        self._cluster = worker.shared.cluster
        self._only_waiting = False
        self._announced: set[tuple[Fault, float]] = set()

    async def run(self, report: Callable[[Standing], None]) -> None:
        """Returns when each row has a result or is waiting. Raises SetupError."""
        jobs = [
            self._send(),
            self._collect(),
            *([self._watch_waits()] if self._flow.may_wait else []),
        ]
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            while self._spool.finished < self._spool.total and not self._only_waiting:
                await asyncio.sleep(0.05)
                if self._worker.failure.done():
                    self._worker.failure.result()
                for task in filter(asyncio.Task.done, tasks):
                    task.result()
                report(Standing(self._spool.finished, self.waiting, self._pause()))
            await tasks[0]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        self.waiting = self._spool.total - self._spool.finished

    async def _send(self) -> None:
        feed, spool = self._feed, self._spool
        calls = sum(model.settings.concurrency for _, model in self._worker.models)
        for chunk in spool.chunks(after=feed.progress.rows_sent):
            while feed.progress.rows_sent - spool.finished - self.waiting > ROWS_AHEAD + 2 * calls:
                await asyncio.sleep(0.05)
            await feed.send(chunk)

    async def _collect(self) -> None:
        async for results in self._feed.results():
            for result, value in results:
                self._spool.add(result, value)

    async def _watch_waits(self) -> None:
        topics = Topics(self._flow.name)
        watcher = WaitWatcher(self._cluster, map(topics.state, self._flow.nodes))
        while not self._only_waiting:
            await asyncio.sleep(1)
            with suppress(BrokerError):
                if self._rest_is_waiting(headers := await watcher.refresh()):
                    answered = await self._has_unread_answers(
                        {topics.flow, *watcher.flows}, headers
                    )
                    self._only_waiting = not answered and self._rest_is_waiting(
                        await watcher.refresh()
                    )

    def _rest_is_waiting(self, headers: list[WaitHeader]) -> bool:
        runs = waiting_runs(headers, not_before=time.time() + self._patience)
        self.waiting = sum(header.batch == self._feed.progress.batch for header in runs.values())
        return self._spool.finished + self.waiting == self._spool.total

    async def _has_unread_answers(self, flows: set[str], headers: list[WaitHeader]) -> bool:
        """A run whose decision is on its way only looks as if it were waiting."""
        parked = {header.run_id.encode() for header in headers}
        for flow in flows:
            survey = await Survey.of(self._cluster, flow)
            for node in sorted(survey.nodes, key=lambda name: name != DECISIONS):
                keys = [record.key async for record in survey.all_unfinished(node)]
                if parked.intersection(keys) or (
                    keys and node == DECISIONS and flow == self._flow.name
                ):
                    return True
        return False

    def _pause(self) -> str | None:
        """Why the batch is held up. Raises SetupError if waiting would not help."""
        reason = "Kafka can't be reached." if self._worker.broker_down_since else None
        for _, model in self._worker.models:
            if not (outage := model.outage):
                continue
            reason, lasted = outage.reason, time.monotonic() - outage.since
            if model.seems_misconfigured:
                try:
                    model.raise_if_misconfigured()
                except SetupError as error:
                    raise SetupError(
                        f"{error} Nothing is lost: repeat the command to resume."
                    ) from None
            elif lasted > 1 and (outage.fault, outage.since) not in self._announced:
                self._announced.add((outage.fault, outage.since))
                log.warning("batch paused until the model answers", reason=reason)
        return reason
