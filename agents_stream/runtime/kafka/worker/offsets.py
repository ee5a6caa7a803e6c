"""Tracks which offsets of one partition are finished."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter

_first = itemgetter(0)


class OffsetTracker:
    """Offsets finish in any order. One that has not been seen stays unfinished until passed."""

    def __init__(self, next_offset: int, unfinished: Iterable[tuple[int, int]] = ()) -> None:
        self.next = next_offset
        self._unfinished = _Ranges(unfinished)
        self._unseen = _Ranges(self._unfinished)
        """Those of them that are still to be admitted."""

    def __len__(self) -> int:
        """The number of unfinished ranges."""
        return len(self._unfinished)

    @property
    def low(self) -> int:
        return self._unfinished[0][0] if self._unfinished else self.next

    def admit(self, offset: int) -> bool:
        """Return whether a record is yet to be handled. If so, it counts as running."""
        if offset < self.next:
            return self._unseen.cut(offset, offset)
        if offset > self.next:
            self._unseen.add(self.next, offset - 1)
        self._unfinished.add(self.next, offset)
        self.next = offset + 1
        return True

    def pass_to(self, position: int) -> int:
        """Count all unseen offsets below `position` as finished: markers and aborted records.

        Returns how many offsets that skips.
        """
        skipped = max(position - self.next, 0)
        self.next += skipped
        while self._unseen and self._unseen[0][0] < position:
            first, last = self._unseen[0][0], min(self._unseen[0][1], position - 1)
            self._unseen.cut(first, last)
            self._unfinished.cut(first, last)
            skipped += last - first + 1
        return skipped

    def pass_over(self, first: int, last: int) -> None:
        """Count these offsets as finished, if all are unseen: the markers between two records."""
        if first <= last and self._unseen.cut(first, last):
            self._unfinished.cut(first, last)

    def finish(self, offset: int) -> None:
        if not self._unfinished.cut(offset, offset):
            raise ValueError(f"Offset {offset} is finished already.")

    def unfinished(self) -> list[tuple[int, int]]:
        return list(self._unfinished)


class _Ranges(list[tuple[int, int]]):
    """Ranges in rising order, each from first to last inclusive."""

    def add(self, first: int, last: int) -> None:
        """Add a range above all the others."""
        is_adjacent = self and self[-1][1] == first - 1
        self.append((self.pop()[0] if is_adjacent else first, last))

    def cut(self, first: int, last: int) -> bool:
        """Remove these offsets, if one range holds them all, and return whether one did."""
        index = bisect_right(self, first, key=_first) - 1
        if index < 0 or self[index][1] < last:
            return False
        below, above = (self[index][0], first - 1), (last + 1, self[index][1])
        self[index : index + 1] = [rest for rest in (below, above) if rest[0] <= rest[1]]
        return True
