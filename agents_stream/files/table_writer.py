"""Writes CSV and TSV in which a spreadsheet runs no cell as a formula."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import TextIO

from agents_stream.core.jsonio import Json, as_text

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


def header_of(inputs: Iterable[str], outputs: Collection[str], own: Sequence[str]) -> list[str]:
    """Returns the input's columns, the output's, then `own`. A name that clashes is prefixed."""
    header = list(own)
    for prefix, names in (("output.", outputs), ("input.", list(inputs))):
        taken, group = {*header, *names}, []
        for name in names:
            if name in header:
                while name in taken:
                    name = prefix + name
                taken.add(name)
            group.append(name)
        header = group + header
    return header


def write_table(
    file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Json]], delimiter: str = ","
) -> None:
    csv.writer(file, delimiter=delimiter).writerows(map(_cell, r) for r in chain([header], rows))


def _cell(value: Json) -> str:
    """Returns the value as text, with an apostrophe before what would run as a formula."""
    text = as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
