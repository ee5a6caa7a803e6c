"""Tracks which offsets of one partition are finished."""

from collections import deque
from collections.abc import Iterable


class OffsetTracker:
    """Offsets finish in any order. Fetched ones must be admitted in order."""

    def __init__(self, next_offset: int, unfinished: Iterable[tuple[int, int]] = ()) -> None:
        self.next = next_offset
        self._running: set[int] = set()
        self._unseen = deque(unfinished)
        """The ranges below `next` that are still to be fetched, first to last inclusive."""

    @property
    def low(self) -> int:
        unseen = self._unseen[0][0] if self._unseen else self.next
        return min(unseen, min(self._running, default=unseen))

    def admit(self, offset: int) -> bool:
        """Return whether a fetched record is yet to be handled. If so, it counts as running."""
        self.pass_to(offset)
        if offset < self.next and not (self._unseen and self._unseen[0][0] == offset):
            return False
        self.pass_to(offset + 1)
        self._running.add(offset)
        return True

    def admit_ahead(self, offset: int) -> None:
        """Count a record as running before it is fetched. Those before it stay unfinished."""
        if offset < self.next:
            raise ValueError(f"A new record has offset {offset}, but {self.next} has been reached.")
        if offset > self.next:
            self._unseen.append((self.next, offset - 1))
        self.next = offset + 1
        self._running.add(offset)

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
