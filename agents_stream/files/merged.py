"""Merged cells, and the headers of several rows that they make."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from agents_stream.files.table import Stored

MAX_HEADER_ROWS = 4
_NUMBER = re.compile(r"\W*\d[\d\W]*")


class Merged(Stored):
    """The one object that stands in every place that a merged cell covers."""

    @classmethod
    def like(cls, cell: str) -> "Merged":
        merged = cls(cell)
        merged.__dict__ |= getattr(cell, "__dict__", {})
        return merged


def same(one: str, other: str) -> bool:
    """They are places of one merged cell, not cells that happen to have one text."""
    return one is other and isinstance(one, Merged)


def distinct(cells: Sequence[str]) -> list[str]:
    """The cells that hold text, each merged one once."""
    return [cell for last, cell in pairwise(["", *cells]) if cell.strip() and not same(last, cell)]


def without_copies(cells: Sequence[str]) -> list[str]:
    """With each merged cell in its first column only."""
    return ["" if same(last, cell) else cell for last, cell in pairwise(["", *cells])]


def header_rows(rows: Sequence[Sequence[str]], found: int) -> range:
    """The row that was found to be the header, and those above and below that belong to it."""
    first = last = found
    while first and last - first + 1 < MAX_HEADER_ROWS and _heads(*rows[first - 1 : first + 2]):
        first -= 1
    end = min(first + MAX_HEADER_ROWS, len(rows))
    while last + 1 < end and _heads(*rows[last : last + 3]):
        last += 1
    return range(first, last + 1)


def headings(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Of each column, from the top down."""
    columns = zip_longest(*rows, fillvalue="")
    return [[cell.strip() for cell in distinct(column)] for column in columns]


def _heads(upper: Sequence[str], lower: Sequence[str], after: Sequence[str] = ()) -> bool:
    """Whether the first two are rows of one header, as `Fee` is above `Monthly` and `Yearly`."""
    pairs = [pair for pair in zip_longest(upper, lower, fillvalue="") if any(pair)]
    if not pairs or (len(distinct(upper)) == 1 and pairs[0][0]):
        return False  # a title starts at the table's edge
    wide = [right for left, right in pairwise(upper) if same(left, right)]
    is_split = any(
        same(left, right) and len(distinct(below)) == 2
        for (left, right), below in zip(pairwise(upper), pairwise(lower), strict=False)
    )
    if shared := sum(same(above, below) for above, below in pairs):
        return is_split or 2 * shared > len(pairs)
    if any(map(_NUMBER.fullmatch, after)) and not re.search(r"\d", "".join(lower)):
        return is_split  # the numbers begin a row later
    others = (pair for pair in pairs if not any(pair[0] is cell for cell in wide))
    return is_split and not any(above and below for above, below in others)
