"""Tells a table's data from what an export writes below it: totals, counts and notices."""

import re
from collections.abc import Sequence
from contextlib import suppress

from agents_stream.files.cells import parse_cell

MAX_FOOTER_ROWS = 30
# A total with no label is known by its sum, and adding up slows the reading down.
_SUMMED_ROWS = 5000
_THINGS = r"(?:rows?|row\(s\)|records?|results?|issues?|tickets?|items?|entries)"
_COUNT = re.compile(
    rf"\(\d[\d,.]* {_THINGS}(?: affected)?\)"
    rf"|\d[\d,.]* {_THINGS} (?:affected|selected|returned|exported|found|in set)\.?(?: \(.*\))?"
    rf"|(?:grand )?totals? \(\d[\d,.]*(?: {_THINGS})?\)"
    r"|completion time: \d{4}-\S+|page \d+ of \d+|\W*end of (?:report|file|export|data)\W*|```",
    re.IGNORECASE,
)
_NOTICE = re.compile(
    r"(?:(?:report |data )?(?:generated|exported|printed|downloaded|run)"
    r"(?: (?:by|at|on|from|with|using)\b| ?:)"
    r"|confidential information\b|copyright (?:\(c\)|©|\d{4})|©|(?:applied )?filters?(?: applied)?:"
    rf"|(?:total|number of) {_THINGS}\b|(?:row|record) count\b|(?:grand )?total: ?\d"
    rf"|(?:showing|displaying) \d+\b|\d[\d,.]* {_THINGS}$):?",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"(?:(?:grand |sub-?)?total(?:s|e|es|t)?|sum|average|count|totaal|total général|razem|suma"
    r"|(?:gesamt)?(?:summe|ergebnis)|gesamt|итого?|всего|合計|合计|总计|総計)(?: ?\(.*\))? ?:?",
    re.IGNORECASE,
)
_AMOUNT = re.compile(r"\W*+\d[\d\W]*+(?:[A-Z]{3}|zł|kr|Kč|h)?|-|=.*|#[A-Z/0]+[!?]?")
_RULE = re.compile(r"[-=+:]+")


def is_rule(cells: Sequence[str]) -> bool:
    """The dashes that SQL clients draw under a header."""
    filled = _filled(cells)
    return all(map(_RULE.fullmatch, filled)) and max(map(len, filled), default=0) > 1


class Footers:
    """Judges a table's last rows by their wording, and by how they differ from the data above."""

    def __init__(self, header: Sequence[str]) -> None:
        self._width = len(header)
        self._columns = len(_filled(header))
        self._rows = 0
        self._is_spaced = self._is_sparse = self._is_ragged = False
        self._sums = dict.fromkeys(range(1, self._width), 0.0)

    def note_data(self, cells: Sequence[str], after_blank: bool) -> None:
        self._is_spaced = after_blank and self._rows > 0
        self._is_sparse |= len(cells) - cells.count("") == 1
        self._is_ragged |= 0 < len(cells) < self._width
        self._rows += 1
        if self._rows > _SUMMED_ROWS:
            self._sums.clear()
            return
        for index in [index for index in self._sums if index < len(cells) and cells[index]]:
            if (number := _number(cells[index])) is None:
                del self._sums[index]
            else:
                self._sums[index] += number

    def count_data(self, last: Sequence[tuple[Sequence[str], bool]]) -> int:
        """How many of the last rows are data. Each comes with whether a blank line is above it."""
        for index, (cells, after_blank) in enumerate(last):
            if self._is_footer([cells for cells, _ in last[index:]], after_blank):
                return index
            self.note_data(cells, after_blank)
        return len(last)

    def _is_footer(self, rows: Sequence[Sequence[str]], after_blank: bool) -> bool:
        is_apart = after_blank and not self._is_spaced and self._rows > 0
        # Salesforce puts the report's name above its notices, and the company's below.
        if is_apart and any(_NOTICE.match(cell) for row in rows[:2] for cell in _filled(row)[:1]):
            return all(len(_filled(row)) == 1 or self._says_so(row, True) for row in rows)
        begins = self._says_so(rows[0], is_apart) or (is_apart and self._stands_out(rows[0]))
        return begins and all(self._stands_out(row) or self._says_so(row, True) for row in rows[1:])

    def _stands_out(self, cells: Sequence[str]) -> bool:
        """It fills one cell of several, as no row of data does."""
        is_short = len(cells) < self._width and not self._is_ragged
        return self._columns > 1 and len(_filled(cells)) == 1 and (is_short or not self._is_sparse)

    def _says_so(self, cells: Sequence[str], is_apart: bool) -> bool:
        if not (filled := _filled(cells)):
            return False
        first, *others = filled
        if _COUNT.fullmatch(first) and all(map(_AMOUNT.fullmatch, others)):
            return True
        if notice := _NOTICE.match(first):
            is_label = notice[0] == first and len(others) == 1
            is_odd = self._stands_out(cells) or (bool(others) and len(cells) != self._width)
            return is_label or is_odd or (is_apart and len(others) < 2)
        if _TOTAL.fullmatch(first):
            return all(map(_AMOUNT.fullmatch, others)) if others else self._stands_out(cells)
        return not cells[0] and self._is_sum(cells)

    def _is_sum(self, cells: Sequence[str]) -> bool:
        return self._rows > 1 and all(
            (total := self._sums.get(index)) and abs((_number(cell) or 0) - total) < 0.005
            for index, cell in enumerate(cells)
            if cell.strip()
        )


def _filled(cells: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(parse_cell(cell.strip(" $€£"), {"type": "number"}))
    return None
