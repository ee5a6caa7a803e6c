"""Tracks which offsets of one partition are finished."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from operator import itemgetter


class OffsetTracker:
    """Offsets finish in any order. One that has not been seen stays unfinished until passed."""

    def __init__(self, next_offset: int, unfinished: Iterable[tuple[int, int]] = ()) -> None:
        self.next = next_offset
        self._running: set[int] = set()
        self._unseen = deque(unfinished)
        """The ranges below `next` that are still to be admitted, first to last inclusive."""

    @property
    def low(self) -> int:
        unseen = self._unseen[0][0] if self._unseen else self.next
        return min(unseen, min(self._running, default=unseen))

    def admit(self, offset: int) -> bool:
        """Return whether a record is yet to be handled. If so, it now counts as running."""
        if offset >= self.next:
            if offset > self.next:
                self._unseen.append((self.next, offset - 1))
            self.next = offset + 1
        elif not self._take_unseen(offset):
            return False
        self._running.add(offset)
        return True

    def pass_to(self, position: int) -> int:
        """Count all unseen offsets below `position` as finished: markers and aborted records.

        Returns how many offsets that skips.
        """
        skipped = max(position - self.next, 0)
        self.next += skipped
        while self._unseen and self._unseen[0][0] < position:
            first, last = self._unseen.popleft()
            skipped += min(last + 1, position) - first
            if last >= position:
                self._unseen.appendleft((position, last))
        return skipped

    def finish(self, offset: int) -> None:
        self._running.remove(offset)

    def unfinished(self) -> list[tuple[int, int]]:
        running = self._running
        firsts = sorted(offset for offset in running if offset - 1 not in running)
        lasts = sorted(offset for offset in running if offset + 1 not in running)
        ranges: list[tuple[int, int]] = []
        for first, last in sorted([*zip(firsts, lasts, strict=True), *self._unseen]):
            is_adjacent = ranges and ranges[-1][1] == first - 1
            ranges.append((ranges.pop()[0] if is_adjacent else first, last))
        return ranges

    def _take_unseen(self, offset: int) -> bool:
        index = bisect_right(self._unseen, offset, key=itemgetter(0)) - 1
        if index < 0 or self._unseen[index][1] < offset:
            return False
        first, last = self._unseen[index]
        del self._unseen[index]
        for rest in ((offset + 1, last), (first, offset - 1)):
            if rest[0] <= rest[1]:
                self._unseen.insert(index, rest)
        return True
