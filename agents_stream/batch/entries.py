"""What the readers of all formats are told, and what they yield."""

from dataclasses import dataclass, field

from agents_stream.batch.cells import Names
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START


@dataclass(frozen=True)
class Expected:
    """What a flow wants of an event."""

    fields: dict[str, Schema] = field(default_factory=dict)
    also_read: tuple[str, ...] = ()
    """Fields that it reads without declaring them."""

    @classmethod
    def by(cls, flow: Flow) -> "Expected":
        events = flow.settings.input
        reads = [read.keys for reads in flow.reads.values() for read in reads if not read.quoted]
        read = [str(keys[2]) for keys in reads if keys[:2] == (START, "output") and keys[2:]]
        return cls(
            events.fields, tuple(dict.fromkeys([*read, *[events.id or ""] * bool(events.id)]))
        )

    @property
    def names(self) -> Names:
        return Names(dict.fromkeys([*self.also_read, *self.fields]))

    @property
    def required(self) -> list[str]:
        return [name for name, schema in self.fields.items() if "default" not in schema]


@dataclass(frozen=True)
class ReadOptions:
    """Each is worked out from the file if it is not given."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    line: int
    event: Json = None
    problem: str | None = None
    raw: str = ""
    """The row as it stood."""
    code: str = "invalid_input"
