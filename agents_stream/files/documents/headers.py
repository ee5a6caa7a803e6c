"""Tells a table's header from a first row of labels and values, as in `Name | Ann Lee`."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

from agents_stream.files.merged import MergedCell, distinct, same_cell

Rows = Sequence[Sequence[str]]

_NUMBER = re.compile(r"[-+$€£]?\d[\d,]*(?:\.\d+)?(?: ?(?:[$€£%]|[A-Z]{3}))?")
_YEAR = re.compile(r"(?:19|20)\d\d")
_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+\.\w+")
# Words that head a column, and are seldom a field's value.
_HEADING = re.compile(
    r"(?i)(?:action|address|age|amount|answer|category|charge|city|code|comment|cost|count"
    r"|country|date|definition|description|detail|e-?mail|example|fee|id|label|limit|meaning|name"
    r"|note|number|phone|price|qty|quantity|rate|response|result|role|status|text|title|total"
    r"|town|type|value)s?(?: \(.*\))?"
)


class Emphasis(IntEnum):
    """How strongly a document marks a cell as a heading or a label."""

    NONE = 0
    LOOKS = 1
    """Bold, shaded, or with a colon at its end."""
    DECLARED = 2
    """A `th`, or in one of Word's header rows."""


class EmphasizedCell(MergedCell):
    """A cell with emphasis. It may also be merged over several positions."""

    emphasis = Emphasis.NONE


def is_label(cell: str) -> bool:
    return _emphasis(cell) > Emphasis.NONE


def is_header(header: Rows, body: Rows, is_usual: bool) -> bool:
    """Returns whether the rows in `header` name the columns of those in `body`.

    `is_usual` decides unclear cases in favour of a header, for formats such as CSV that mostly have
    one. docs/files.md lists the rules.
    """
    row, cells = header[-1], distinct(header[-1])
    body = [below for below in body if len(distinct(below)) > 1] or body
    if _stands_out(row, body):
        return True
    labels = sum(map(is_label, cells))
    labelled = sum(is_label(distinct(below)[0]) for below in body)
    leads = is_label(cells[0]) and 2 * labelled > len(body)
    if leads and labels < len(cells) <= 2 * labels:
        return False
    if len(header) > 1:
        return True
    starts = [
        at for at, (a, b) in enumerate(pairwise(["", *row])) if b.strip() and not same_cell(a, b)
    ]
    columns = [[below[at].strip() for below in body if at < len(below)] for at in starts]
    columns = [list(filter(None, column)) for column in columns]
    if any(map(_is_value, cells, columns)):
        return False
    runs_on = any(map(same_cell, row, body[0]))
    if is_usual or not (leads or runs_on or (row[0].strip() and _may_be_form(columns))):
        return True
    # Look at every second cell from the right, which in a form would be the values.
    return any(map(_heads, cells[:0:-2], columns[:0:-2]))


def _emphasis(cell: str) -> Emphasis:
    if isinstance(cell, EmphasizedCell):
        return cell.emphasis
    return Emphasis.LOOKS if cell.rstrip().endswith((":", "\uff1a")) else Emphasis.NONE


def _stands_out(row: Sequence[str], body: Rows) -> bool:
    """Returns whether all the row's cells have more emphasis than the rows below."""
    own, *others = (min(map(_emphasis, distinct(each))) for each in (row, *body))
    if own == Emphasis.DECLARED:
        return own > others[0]
    # Stripes shade other rows too, and a form's row with no values has only labels.
    return own > max(others) and all(map(str.strip, row[1:]))


def _is_value(cell: str, below: list[str]) -> bool:
    """Returns whether the cell looks like data: an e-mail address, or a number above numbers."""
    cell = cell.strip()
    if _NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell):
        return any(map(_NUMBER.fullmatch, below))
    return cell == ":" or bool(_ADDRESS.fullmatch(cell))


def _may_be_form(columns: list[list[str]]) -> bool:
    """Returns whether each row could be one or two pairs of a label and its value."""
    if any(labels and all(map(_has_digit, labels)) for labels in columns[::2]):
        return False
    if len(columns) == 4:
        all_differ = all(len(set(labels)) == len(labels) for labels in columns[::2])
        return all_differ and any(map(_has_digit, columns[1] + columns[3]))
    return len(columns) == 2


def _heads(cell: str, below: list[str]) -> bool:
    """Returns whether the cell is a common heading, or words above numbers of one kind."""
    if _HEADING.fullmatch(cell.strip()):
        return True
    may_be_value = _has_digit(cell) or sum(word.istitle() for word in cell.split()) > 1
    kinds = Counter(re.sub(r"-?\d[\d.,]*", "0", each) for each in below if _has_digit(each))
    return max(kinds.values(), default=0) >= max(8 if may_be_value else 3, 0.75 * len(below))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
