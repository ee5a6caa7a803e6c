"""Tells a table's data from what an export writes below it: totals, counts and notices."""

import math
import re
from collections.abc import Container, Sequence
from contextlib import suppress

from agents_stream.files.cells import parse_cell

MAX_FOOTER_ROWS = 30
# Column sums help to recognise a total. Summing is slow, so longer tables go without.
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
_REMARK = re.compile(r"(?:source|note)s? ?:|\*", re.IGNORECASE)
_SUM = (
    r"(?:total(?:s|e|es|t)?|sum|totaal|razem|suma|(?:gesamt)?(?:summe|ergebnis)|gesamt"
    r"|итого?|всего|合計|合计|总计|総計)"
)
_TOTAL = re.compile(
    rf"(?:(?:grand |sub-?)?{_SUM}|average|count|total général)"
    r"(?: (?:in )?(?:eur|usd|gbp|chf|[$€£]))?(?: ?\(.*\))? ?:?",
    re.IGNORECASE,
)
# Labels that may also be names: `Total` is a supplier and `Sum` a surname. `Grand Total` is none.
_NAME_TOO = re.compile(rf"{_SUM}(?: ?\(.*\))?", re.IGNORECASE)
_LIKE_TOTAL = re.compile(
    rf"(?:grand |sub-?)?{_SUM}(?: \S+){{0,3}} ?:?|(?:\S+ ){{1,2}}(?:sub-?)?{_SUM} ?:?",
    re.IGNORECASE,
)
_MAYBE_THOUSANDS = re.compile(r"\D*[1-9]\d{0,2}\.\d{3}\D*")
_AMOUNT = re.compile(r"\W*+\d[\d\W]*+(?:[A-Z]{3}|zł|kr|Kč|h)?|-|=.*|#[A-Z/0]+[!?]?")
_RULE = re.compile(r"[-=+:]+")


def is_rule(cells: Sequence[str]) -> bool:
    """Returns whether the row is the line of dashes that SQL clients draw under a header."""
    filled = _filled(cells)
    return all(map(_RULE.fullmatch, filled)) and max(map(len, filled), default=0) > 1


class FooterDetector:
    """Finds a table's footer by its wording, and by how it differs from the data above."""

    def __init__(self, header: Sequence[str], enough: Container[int] = ()) -> None:
        """`enough` holds the columns in which a single filled cell makes a valid event."""
        self._enough = enough
        self._width = len(header)
        self._columns = len(_filled(header))
        self._rows = 0
        self._is_spaced = self._is_sparse = self._is_ragged = False
        self._sums = dict.fromkeys(range(self._width), 0.0)
        self._at_subtotal: dict[int, float] = {}
        self._unsure: set[int] = set()
        self._patterns = {_filled_columns(header)}

    def note_data(self, cells: Sequence[str], after_blank: bool) -> None:
        """Records the layout and the numbers of a row that is known to be data."""
        self._is_spaced = after_blank and self._rows > 0
        self._is_sparse |= len(cells) - cells.count("") == 1
        self._is_ragged |= 0 < len(cells) < self._width
        self._rows += 1
        if self._rows > _SUMMED_ROWS:
            self._sums.clear()
            return
        if self._adds_up(cells):  # a subtotal, which the total doesn't count again
            self._at_subtotal = dict(self._sums)
            return
        self._patterns.add(_filled_columns(cells))
        for index in [index for index in self._sums if index < len(cells) and cells[index]]:
            if (number := _number(cells[index])) is None:
                del self._sums[index]
            else:
                self._sums[index] += number
                if _MAYBE_THOUSANDS.fullmatch(cells[index]):
                    self._unsure.add(index)

    def count_data(self, last: Sequence[tuple[Sequence[str], bool]]) -> int:
        """Returns how many of the last rows are data. The rest are the footer.

        `last` holds each row's cells, and whether a blank line is above it.
        """
        for index, (cells, after_blank) in enumerate(last):
            if self._is_footer([cells for cells, _ in last[index:]], after_blank):
                return index
            self.note_data(cells, after_blank)
        return len(last)

    def _is_footer(self, rows: Sequence[Sequence[str]], after_blank: bool) -> bool:
        """Returns whether all these rows, which end the table, are a footer."""
        is_apart = after_blank and not self._is_spaced and self._rows > 0
        # Salesforce puts the report's name above its notices, and the company's below.
        if is_apart and any(_NOTICE.match(cell) for row in rows[:2] for cell in _filled(row)[:1]):
            return all(len(_filled(row)) == 1 or self._reads_as_footer(row, True) for row in rows)
        begins = self._reads_as_footer(rows[0], is_apart) or (is_apart and self._is_remark(rows[0]))
        return begins and all(
            self._stands_out(row) or self._reads_as_footer(row, True) for row in rows[1:]
        )

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """Returns whether the row is a note: one cell that can't be a row of data."""
        if not self._stands_out(cells):
            return False
        (index,) = _filled_columns(cells)
        is_usable = index in self._enough and not self._is_misplaced(cells)
        return len(cells) < self._width or not is_usable or bool(_REMARK.match(cells[index]))

    def _is_misplaced(self, cells: Sequence[str]) -> bool:
        """Returns whether the row's first filled cell is text in a column of numbers."""
        index = _filled_columns(cells)[0]
        return bool(self._sums.get(index)) and _number(cells[index]) is None

    def _stands_out(self, cells: Sequence[str]) -> bool:
        """Returns whether the row fills only one cell of several, unlike the data."""
        is_short = len(cells) < self._width and not self._is_ragged
        return self._columns > 1 and len(_filled(cells)) == 1 and (is_short or not self._is_sparse)

    def _reads_as_footer(self, cells: Sequence[str], is_apart: bool) -> bool:
        """Returns whether the row reads as a count, a notice or a total.

        `is_apart` says that a blank line or another footer row is above it.
        """
        if not (filled := _filled(cells)):
            return False
        first, *others = filled
        if _COUNT.fullmatch(first) and all(map(_AMOUNT.fullmatch, others)):
            return True
        if notice := _NOTICE.match(first):
            is_label = notice[0] == first and len(others) == 1
            is_odd = self._stands_out(cells) or (bool(others) and len(cells) != self._width)
            return is_label or is_odd or (is_apart and len(others) < 2)
        are_amounts = all(map(_AMOUNT.fullmatch, others))
        if self._rows > 1 and self._adds_up(cells) and (are_amounts or self._is_misplaced(cells)):
            return True
        if _TOTAL.fullmatch(first):
            if not others:
                return self._stands_out(cells)
            return are_amounts and (is_apart or not self._is_only_named_total(cells))
        return not cells[0] and self._is_sum(cells)

    def _adds_up(self, cells: Sequence[str]) -> bool:
        """Returns whether the row has a label like a total's, and holds a column's sum."""
        label = "".join(_filled(cells)[:1])
        return bool(_LIKE_TOTAL.fullmatch(label)) and any(self._matches_sums(cells, 0).values())

    def _is_only_named_total(self, cells: Sequence[str]) -> bool:
        """Returns whether a row called `Total` is data: laid out like data, with no sum in it."""
        if not _NAME_TOO.fullmatch(_filled(cells)[0]) or self._is_misplaced(cells):
            return False
        agrees = self._matches_sums(cells, 0.01)  # the rows may be rounded
        is_known = any(
            index not in self._unsure and not _MAYBE_THOUSANDS.fullmatch(cells[index])
            for index in agrees
        )
        return is_known and not any(agrees.values()) and _filled_columns(cells) in self._patterns

    def _matches_sums(self, cells: Sequence[str], tolerance: float) -> dict[int, bool]:
        """Says for each column whether the cell is the sum of the rows above.

        The sum may also start at the last subtotal.
        """
        return {
            index: any(
                math.isclose(number, total - before, rel_tol=tolerance, abs_tol=0.005)
                for before in (0, self._at_subtotal.get(index, 0))
            )
            for index, total in self._sums.items()
            if index < len(cells) and (number := _number(cells[index])) is not None
            if number or total
        }

    def _is_sum(self, cells: Sequence[str]) -> bool:
        """Returns whether every filled cell is the sum of its column."""
        return self._rows > 1 and all(
            (total := self._sums.get(index)) and abs((_number(cell) or 0) - total) < 0.005
            for index, cell in enumerate(cells)
            if cell.strip()
        )


def _filled(cells: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def _filled_columns(cells: Sequence[str]) -> tuple[int, ...]:
    """Returns the indexes of the filled cells."""
    return tuple(index for index, cell in enumerate(cells) if cell.strip())


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(parse_cell(cell.strip(" $€£"), {"type": "number"}))
    return None
