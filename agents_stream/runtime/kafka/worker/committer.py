"""Commits the finished work of many tasks in one transaction, each with its checkpoint."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from typing import NoReturn

from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka.records import FINISHED
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer
from agents_stream.runtime.kafka.worker.assignment import WorkerContext
from agents_stream.runtime.kafka.worker.checkpointer import Checkpointer, Entry
from agents_stream.runtime.kafka.worker.handover import Handover

# How long a commit waits for steps that run ahead of it, so that it can take their output too.
LINGER_SECONDS = 0.015
# A transaction costs far more CPU than a record. So after each, the committer rests this long for
# every entry that it held but the first, up to GROUP_SECONDS.
REST_SECONDS = 0.01
GROUP_SECONDS = 0.05
# Slow commits mean a busy broker or worker. They are then spaced out, unless work waits for one.
YIELD_FACTOR = 4
LONGEST_YIELD_SECONDS = 2
# Live runs cut a rest short, unless the last commit held more of them than this.
FEW_LIVE = 3
# Writes that can wait go with the next commit, if one comes within this time.
DEFER_SECONDS = 0.25


class Committer:
    """Commits entries in the order in which they were added. After an error, drop all its tasks."""

    def __init__(self, producer: TransactionalProducer, shared: WorkerContext) -> None:
        self._producer = producer
        self._shared = shared
        self._entries: list[Entry] = []
        self._has_entries = asyncio.Event()
        self._hurried = asyncio.Event()
        self._urgent = asyncio.Event()
        self._last_live = 0
        self._ahead: set[Handover] = set()
        self._none_ahead = asyncio.Event()

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        if not entry.writes.can_wait:
            self._has_entries.set()
        elif len(self._entries) == 1:
            asyncio.get_running_loop().call_later(DEFER_SECONDS, self._wake, entry)
        if entry.writes.is_live and self._last_live <= FEW_LIVE:
            self._urgent.set()
            self._hurried.set()

    def hurry(self) -> None:
        """Commit soon, since something is waiting for it."""
        self._hurried.set()
        if self._entries:
            self._has_entries.set()

    def expect(self, handover: Handover) -> None:
        """Have the next commit linger for a step that runs ahead of it."""
        self._ahead.add(handover)
        self._none_ahead.clear()

    def stop_expecting(self, handover: Handover) -> None:
        self._ahead.discard(handover)
        if not self._ahead:
            self._none_ahead.set()

    async def run(self) -> NoReturn:
        while True:
            await self._has_entries.wait()
            if self._ahead:
                await _wait(self._none_ahead, LINGER_SECONDS)
                self._ahead.clear()  # a slow step holds up no later commit
            began = time.monotonic()
            self._has_entries.clear()
            self._hurried.clear()
            self._urgent.clear()
            entries, self._entries = self._entries, []
            steps = [entry for entry in entries if entry.is_separate_step]
            self._last_live = sum(entry.writes.is_live for entry in steps)
            await self._commit(entries)
            await self._rest(REST_SECONDS * (len(steps) - 1), took=time.monotonic() - began)
            await self._producer.confirm_markers()

    def _wake(self, entry: Entry) -> None:
        if self._entries and self._entries[0] is entry:
            self._has_entries.set()

    async def _rest(self, most: float, took: float) -> None:
        await _wait(self._urgent, min(most, GROUP_SECONDS) - took)
        yielded = min(most, took * YIELD_FACTOR, LONGEST_YIELD_SECONDS)
        await _wait(self._hurried, yielded - GROUP_SECONDS)

    async def _commit(self, entries: list[Entry]) -> None:
        by_task: dict[Checkpointer, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_task[entry.task].append(entry)
        # 1. Traces go outside the transaction, so that an attempt that crashes stays visible.
        serializer = entries[0].task.assignment.handler.serializer
        traces = [trace for entry in entries for trace in entry.traces]
        delivery = self._shared.traces.write(serializer, traces) if traces else None
        records, handovers = _outputs_of(entries)
        for task, own in by_task.items():
            records += task.state_records(own)

        async def before_end(offsets: list[int]) -> None:
            for index, handover in handovers.items():
                handover.written(offsets[index])
            if delivery:
                await self._shared.traces.wait_for(delivery)

        # 2. Outputs, state changes and checkpoints commit together, once the traces are in.
        await self._producer.commit(records, before_end)
        # 3. Only now may steps with effects begin, and the group's offsets move.
        for handover in handovers.values():
            handover.committed()
        for task, own in by_task.items():
            task.committed(own)


def _outputs_of(entries: list[Entry]) -> tuple[list[Outgoing], dict[int, Handover]]:
    """Return the entries' records and, by index, the handovers whose steps are not among them."""
    finished = {entry.finishes for entry in entries if entry.ran_ahead}
    records: list[Outgoing] = []
    unfinished = {}
    for entry in entries:
        first = len(records)
        records += entry.writes.records
        for index, handover in entry.handovers.items():
            if handover in finished:
                records[first + index] = records[first + index]._replace(headers=[FINISHED])
            else:
                unfinished[first + index] = handover
    return records, unfinished


async def _wait(event: asyncio.Event, seconds: float) -> None:
    if seconds > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
