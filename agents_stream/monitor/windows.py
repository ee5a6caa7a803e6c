"""Keeps recent tallies in Faust's tumbling-window tables, for alert rules and metrics to read."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import faust
from faust.types.tuples import FutureMessage, PendingMessage

from agents_stream.flow.monitoring import LONGEST_WINDOW
from agents_stream.monitor.batch import Windows
from agents_stream.monitor.schema import MOST_WINDOWS, WIDTHS, width_for
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.tally import Tally, summed

_SPARE_SECONDS = 300


class _Table(faust.Table[Any, Tally]):
    """A table with no changelog, which couldn't commit with the store. The store refills it."""

    logger = logging.getLogger("faust.monitor")

    async def on_start(self) -> None:
        await self.add_runtime_dependency(self.data)

    def send_changelog(self, partition: int | None, key: Any, *_: Any, **__: Any) -> FutureMessage:
        return FutureMessage(PendingMessage(self.changelog_topic, key, None, 0, *[None] * 5))

    def partition_for_key(self, key: Any) -> int:
        return 0


class RecentTallies:
    """One table for each window width, filled from the store at the start."""

    def __init__(self, app: faust.App, store: RunStore) -> None:
        self.tables: dict[int, _Table] = {}
        for width in WIDTHS:
            # The widest table must hold a rule's window and the baseline before it.
            reach = 2 * LONGEST_WINDOW if width == WIDTHS[-1] else width * MOST_WINDOWS
            reach += width + _SPARE_SECONDS
            table = self.tables[width] = _Table(app, name=f"tallies-{width}")
            table.tumbling(width, expires=reach)
            stored = store.windows(width, time.time() - reach, float("inf"))
            self.update({(width, start, node): tally for start, node, tally in stored})

    def update(self, windows: Windows) -> None:
        now = time.time()
        for (width, start, node), tally in windows.items():
            table = self.tables.get(width)
            if table is None or not table.window or table.window.stale(start, now):
                continue
            if (key := (node, table.window.current(start))) in table:
                # Bypass the table, which would add an expiry entry for each assignment.
                table.data[key] = tally
            else:
                table[key] = tally

    def last(self, node: str, seconds: float, now: float) -> Tally:
        """Return a node's tally for the last `seconds`, rounded out to whole windows."""
        width = width_for(seconds)
        return summed(self._between(node, width, now - seconds, now))

    def before(self, node: str, seconds: float, skipped: float, now: float) -> Tally:
        """Return the tally for the `seconds` before `last(node, skipped, now)`, with no overlap."""
        width = width_for(seconds + skipped)
        stop = (now - skipped) // width * width
        return summed(self._between(node, width, stop - seconds, stop - 1))

    def _between(self, node: str, width: int, first: float, last: float) -> Iterator[Tally]:
        table = self.tables[width]
        assert table.window
        for start in range(int(first // width * width), int(last) + 1, width):
            if tally := table.data.get((node, table.window.current(start))):
                yield tally
