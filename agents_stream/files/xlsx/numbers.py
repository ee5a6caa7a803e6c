"""Turns a workbook's numbers into text. Only its format marks one as a date or a padded code."""

import re
from datetime import datetime, time
from decimal import Decimal

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from agents_stream.files.cells import duration_text
from agents_stream.files.table import StoredCell

DIGITS = 15
"""The number of significant digits that a spreadsheet keeps."""
# Built-in formats that openpyxl doesn't list: East Asian and Thai dates and times.
_LOCAL_DATES = {*range(27, 37), *range(50, 59), *range(71, 82)}
_PADDED = re.compile(r"0[0 -]*0")


class NumberFormat:
    """A cell's number format, such as `yyyy-mm-dd` or `00000`."""

    def __init__(self, id: int, code: str | None, from_1904: bool, as_shown: bool) -> None:
        """`as_shown` formats for a reader, as the spreadsheet does: `2.5%`, not `0.025`."""
        code = code or ("yyyy-mm-dd" if id in _LOCAL_DATES else BUILTIN_FORMATS.get(id, ""))
        self._as_shown = as_shown
        self._is_percent = as_shown and code.partition(";")[0].endswith("0%")
        self._epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH
        self._is_duration = is_timedelta_format(code)
        self._is_date = self._is_duration or is_date_format(code)
        self._has_clock = bool(re.search("[hs]", re.sub(r'".*?"|\[.*?\]|\\.', "", code.lower())))
        plain = re.sub(r'["\\]', "", code)
        self._padding = plain if _PADDED.fullmatch(plain) else ""

    def show(self, stored: str) -> str:
        """Returns the text of a cell that stores this number."""
        if self._is_date:
            try:
                return self._moment(float(stored))
            except (OverflowError, ValueError):
                return StoredCell.of(
                    stored, problem=f"has a date's format, and {stored} is no date"
                )
        if self._is_percent:
            return f"{float(stored) * 100:.{DIGITS}g}%"
        if stored.lstrip("-").isdigit():
            # Programs can write more digits than Excel would have kept.
            number = stored
            is_rounded = len(stored.strip("-0")) <= DIGITS < len(stored.lstrip("-"))
        else:
            shown = Decimal(f"{float(stored):.{DIGITS}g}")
            number, is_rounded = f"{shown:f}", shown.adjusted() >= DIGITS
        return StoredCell.of(self._padded(number), number, is_rounded=is_rounded)

    def _moment(self, days: float) -> str:
        moment = from_excel(days, self._epoch, self._is_duration)
        if self._is_duration:
            return duration_text(moment)
        if isinstance(moment, datetime):
            if moment.time() == time() and (self._as_shown or not self._has_clock):
                return moment.date().isoformat()
            return moment.isoformat(" " if self._as_shown else "T")
        return str(moment.isoformat())

    def _padded(self, number: str) -> str:
        """Adds the zeros and separators of a format such as `00000-0000`, if it has one."""
        places = self._padding.count("0")
        if not (number.isdigit() and len(number) <= places):
            return number
        digits = iter(number.zfill(places))
        return "".join(next(digits) if mark == "0" else mark for mark in self._padding)
