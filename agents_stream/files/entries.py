"""What the readers of all formats are told, and what they yield."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agents_stream.core.errors import RunError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.files.cells import Names

NOT_DATA = "not_data"
"""The code of a line in a table that is no row of it, such as a footer."""
REPEATED_HEADER = "repeated_header"
"""The same for an exact copy of the header, which takes no row number."""


@dataclass(frozen=True)
class Expected:
    """What is wanted of a row."""

    fields: dict[str, Schema] = field(default_factory=dict)
    also_read: tuple[str, ...] = ()
    """Fields that are read without being declared."""
    may_lack: frozenset[str] = frozenset()
    """Fields with no default that still need no column."""
    is_inferred: Callable[[str], object] | None = None
    """Picks the undeclared columns whose cells take the type that they look like."""
    mends_labels: bool = False
    """In JSON too, as in a table, `Card` stands for an enum's `card`."""

    @property
    def names(self) -> Names:
        return Names(dict.fromkeys([*self.also_read, *self.fields]))

    @property
    def required(self) -> list[str]:
        fields = self.fields.items()
        return [n for n, schema in fields if "default" not in schema and n not in self.may_lack]


@dataclass(frozen=True)
class ReadOptions:
    """Each is worked out from the file if it is not given."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    line: int
    event: Json = None
    problem: str | None = None
    raw: str = ""
    """The row as it stood."""
    code: str = "invalid_input"


@dataclass(frozen=True, slots=True)
class FileRow:
    number: int
    line: int
    value: bytes
    """The event as JSON or, with a problem, the row as it stood in the file."""
    problem: RunError | None = None

    @property
    def is_data(self) -> bool:
        return self.problem is None or self.problem.code != NOT_DATA
