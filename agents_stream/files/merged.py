"""Handles merged cells, and the headers of several rows that they form."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from agents_stream.files.table import StoredCell

MAX_HEADER_ROWS = 4
_NUMBER = re.compile(r"\W*\d[\d\W]*")


class MergedCell(StoredCell):
    """A merged cell's text. Every position that the cell covers holds this same object."""

    @classmethod
    def like(cls, cell: str) -> "MergedCell":
        """Returns a merged cell with the text and the attributes of `cell`."""
        merged = cls(cell)
        merged.__dict__ |= getattr(cell, "__dict__", {})
        return merged


def same_cell(one: str, other: str) -> bool:
    """Returns whether both are positions of one merged cell, and not just equal texts."""
    return one is other and isinstance(one, MergedCell)


def distinct(cells: Sequence[str]) -> list[str]:
    """Returns the cells that hold text, with each merged cell only once."""
    return [
        cell for last, cell in pairwise(["", *cells]) if cell.strip() and not same_cell(last, cell)
    ]


def without_copies(cells: Sequence[str]) -> list[str]:
    """Returns the row with each merged cell in its first column only."""
    return ["" if same_cell(last, cell) else cell for last, cell in pairwise(["", *cells])]


def header_rows(rows: Sequence[Sequence[str]], found: int) -> range:
    """Returns the indexes of the header's rows: `found`, and any that belong with it."""
    first = last = found
    while first and last - first + 1 < MAX_HEADER_ROWS and _heads(*rows[first - 1 : first + 2]):
        first -= 1
    end = min(first + MAX_HEADER_ROWS, len(rows))
    while last + 1 < end and _heads(*rows[last : last + 3]):
        last += 1
    return range(first, last + 1)


def headings(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Returns each column's headings, from the top down."""
    columns = zip_longest(*rows, fillvalue="")
    return [[cell.strip() for cell in distinct(column)] for column in columns]


def _heads(upper: Sequence[str], lower: Sequence[str], after: Sequence[str] = ()) -> bool:
    """Returns whether both rows belong to one header, as `Fee` above `Monthly` and `Yearly`."""
    pairs = [pair for pair in zip_longest(upper, lower, fillvalue="") if any(pair)]
    if not pairs or (len(distinct(upper)) == 1 and pairs[0][0]):
        return False  # a title starts at the table's edge
    wide = [right for left, right in pairwise(upper) if same_cell(left, right)]
    is_split = any(
        same_cell(left, right) and len(distinct(below)) == 2
        for (left, right), below in zip(pairwise(upper), pairwise(lower), strict=False)
    )
    if shared := sum(same_cell(above, below) for above, below in pairs):
        return is_split or 2 * shared > len(pairs)
    if any(map(_NUMBER.fullmatch, after)) and not re.search(r"\d", "".join(lower)):
        return is_split  # the numbers begin a row later
    others = (pair for pair in pairs if not any(pair[0] is cell for cell in wide))
    return is_split and not any(above and below for above, below in others)
