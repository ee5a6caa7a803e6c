"""The options that every format's reader takes, and the rows that it yields."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agents_stream.core.errors import RunError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.files.cells import FieldNames

NOT_DATA = "not_data"
"""The error code of a table's line that holds no data, such as a footer."""
REPEATED_HEADER = "repeated_header"
"""The error code of an exact copy of the header, which gets no row number."""


@dataclass(frozen=True)
class Expected:
    """The fields that the caller wants from each row, and how to read them."""

    fields: dict[str, Schema] = field(default_factory=dict)
    also_read: tuple[str, ...] = ()
    """Fields that are read without being declared."""
    may_lack: frozenset[str] = frozenset()
    """Fields whose column may be missing, although they have no default."""
    is_inferred: Callable[[str], object] | None = None
    """Given an undeclared column's name, says whether to infer its cells' types."""
    mends_labels: bool = False
    """Whether enum values in JSON ignore case, as they always do in a table."""

    @property
    def names(self) -> FieldNames:
        return FieldNames(dict.fromkeys([*self.also_read, *self.fields]))

    @property
    def required(self) -> list[str]:
        fields = self.fields.items()
        return [n for n, schema in fields if "default" not in schema and n not in self.may_lack]


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. An option that is None is detected from the file."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """One record as a format's reader parsed it: an event, or the problem with it."""

    line: int
    event: Json = None
    problem: str | None = None
    raw: str = ""
    """The row's original text."""
    code: str = "invalid_input"


@dataclass(frozen=True, slots=True)
class FileRow:
    """One numbered and validated row of an input file."""

    number: int
    line: int
    value: bytes
    """The event as JSON or, if there is a problem, the row's original text."""
    problem: RunError | None = None

    @property
    def is_data(self) -> bool:
        return self.problem is None or self.problem.code != NOT_DATA
