"""How a conversation is stored: a small header, and records for its queue and its histories.

All of a key's records are under one prefix, so that one scan finds them.
"""

from collections.abc import Collection, Iterator
from typing import Annotated, Literal, cast

from pydantic import Field

from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data, Stored
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.conversations.messages import Arrival, Remembered, SlotChanged
from agents_stream.engine.identity import RunIdentity
from agents_stream.engine.wait_state import State
from agents_stream.guardrails.masks import present_in
from agents_stream.steps.context import Address, Delivery, Exchange, Status

# What follows a key's prefix.
HEADER = "header"
QUEUE = "queue/"
HISTORY = "history/"
SCOPE = "scope"
SLOTS = "slots"
CANCEL = "cancel/"
TIMEOUT = "timeout/"

RECENT_RUNS = 10
MAX_QUEUE_BYTES = 256 * 1024 * 1024
MAX_HISTORY_BYTES = 128 * 1024
_PREFIX_CHARS = 33


def prefix_of(key: str) -> str:
    return f"{stable_id(key)}/"


def part_of(state_key: str) -> str:
    return state_key[_PREFIX_CHARS:]


class RunSummary(Data):
    """One of a key's runs."""

    run_id: str
    event_id: str | int | None
    status: Status | Literal["running"]
    """`running` includes waiting."""


class OpenWait(Data):
    """The `wait` that a key's run is at. Its times are on the key's clock."""

    to: Address
    flow_version: str
    since: float
    deadline: float | None
    cursor: int
    """Queued events below this number have been passed over."""
    is_matching: bool = False
    """A MatchEvents message is on its way."""
    is_reusable: bool = False
    """What it passes over, the next run's wait would too: `when` reads only the event."""
    run: Annotated[RunIdentity | None, OMIT_NONE] = None
    """So that a run which has been cancelled takes no event."""

    @property
    def name(self) -> str:
        return f"{self.to.node}/{self.flow_version}"


class Deadlines(Data):
    """The part of a header that its timer depends on. It is quicker to read than the whole."""

    v: Literal[1] = 1
    kind: Literal["conversation"] = "conversation"
    due: Annotated[float | None, OMIT_NONE] = None
    """When the pending burst closes, or the `wait` times out."""
    idle_since: Annotated[float | None, OMIT_NONE] = None
    wait: Annotated[OpenWait | None, OMIT_NONE] = None


class ConversationHeader(Deadlines):
    """One key's state, its recent runs, and the bounds of its queue."""

    key: str
    state: dict[str, Json] = Field(default_factory=dict)
    matched: Annotated[dict[str, str], OMIT_EMPTY] = Field(default_factory=dict)
    """The values in the state that guardrails have matched."""
    runs: tuple[RunSummary, ...] = ()
    """Oldest first. Only the last can be under way."""
    histories: Annotated[tuple[str, ...], OMIT_EMPTY] = ()
    """The nodes that have one."""
    first: Annotated[int, OMIT_EMPTY] = 0
    end: Annotated[int, OMIT_EMPTY] = 0
    """Queued events have numbers from `first` up to this, with gaps where a wait took one."""
    queued: Annotated[int, OMIT_EMPTY] = 0
    queued_live: Annotated[int, OMIT_EMPTY] = 0
    queued_bytes: Annotated[int, OMIT_EMPTY] = 0
    queued_rows: Annotated[dict[str, int], OMIT_EMPTY] = Field(default_factory=dict)
    """By batch."""
    delivered_rows: Annotated[dict[str, int], OMIT_EMPTY] = Field(default_factory=dict)
    """By batch, the rows that the run under way has taken."""
    unmatched: Annotated[dict[str, int], OMIT_EMPTY] = Field(default_factory=dict)
    """By a wait's `name`, the number below which no queued event matches it."""
    versions: Annotated[tuple[str, ...], OMIT_EMPTY] = ()
    """In a deployed flow, the versions that the queued events were read under."""
    latest_at: Annotated[float, OMIT_EMPTY] = 0
    disorder: Annotated[float, OMIT_EMPTY] = 0
    """The most that a queued event is older than one ahead of it."""
    watermark: Annotated[float, OMIT_EMPTY] = 0
    """A barrier has shown that all of the key's events from before this time have come."""
    newest_read: float = 0
    """When `start` read the newest event that a run has taken."""
    lag: float = 0
    """How far the key's clock is behind the real one, as in a backlog. It runs only in a run."""
    ended_at: float = 0
    """When the last run ended, on the key's clock."""
    is_forgetting: Annotated[bool, OMIT_EMPTY] = False
    """The key was forgotten during the run under way, of which nothing is to be kept."""

    @property
    def run_id(self) -> str | None:
        """The run under way, if there is one."""
        return self.runs[-1].run_id if self.runs and self.runs[-1].status == "running" else None

    def has_moved_on(self, restart: list[Delivery], read_at: float | None) -> bool:
        """Whether a retry would come after newer work: of a run, or of an event that began none."""
        if not restart:
            return self.newest_read > (read_at or 0)
        return not self.runs or self.runs[-1].run_id != restart[0].context.run_id


class History(Data):
    """One agent's last exchanges under a key, oldest first."""

    v: Literal[1] = 1
    kind: Literal["history"] = "history"
    exchanges: list[Exchange]
    matched: Annotated[dict[str, str], OMIT_EMPTY] = Field(default_factory=dict)
    """The values in them that guardrails have matched and not masked."""


class WaitScope(Data):
    """What the open wait's `when` reads of its run."""

    v: Literal[1] = 1
    kind: Literal["wait_scope"] = "wait_scope"
    scope: dict[str, Json]


class OpenSlots(Data):
    """The escalations and delays that a new event would cancel."""

    v: Literal[1] = 1
    kind: Literal["open_slots"] = "open_slots"
    slots: list[SlotChanged] = Field(default_factory=list)
    cancelling: list[Address] = Field(default_factory=list)
    """Those whose cancel is on its way. A decision may yet win."""
    is_superseded: bool = False
    """One has been cancelled, so the run will end blocked."""


class PendingCancel(Data):
    """An escalation to cancel, once the decisions that have been made are ahead of that."""

    v: Literal[1] = 1
    kind: Literal["pending_cancel"] = "pending_cancel"
    to: Address


class StoredKey:
    """Reads one key's records, and collects changes to them."""

    def __init__(self, key: str, state: State) -> None:
        self._prefix = prefix_of(key)
        self._state = state
        self._changes: dict[str, Data | None] = {}
        self._stored = state.get(self._prefix + HEADER, ConversationHeader)
        # The store may share what it returns, so only the copy's own fields are ever assigned.
        self.header = self._stored.replace() if self._stored else ConversationHeader(key=key)

    def get(self, part: str, kind: type[Stored]) -> Stored | None:
        if (name := self._prefix + part) in self._changes:
            return cast(Stored | None, self._changes[name])
        return self._state.get(name, kind)

    def put(self, part: str, value: Data | None) -> None:
        if value is not None or self._prefix + part in self._state:
            self._changes[self._prefix + part] = value
        else:
            self._changes.pop(self._prefix + part, None)

    def tidy(self, now: float) -> None:
        """Note whether the key is idle, and drop what is known of a queue that has gone."""
        header = self.header
        is_idle = not (header.run_id or header.queued)
        header.idle_since = (header.idle_since or now) if is_idle else None
        if not header.queued:
            header.first, header.unmatched, header.latest_at, header.disorder = header.end, {}, 0, 0
            header.versions = ()

    def changes(self) -> dict[str, Data | None]:
        header = self.header
        if not (header.runs or header.queued or header.state or header.histories):
            self.put(HEADER, None)
        elif self._stored is None or header.__dict__ != self._stored.__dict__:
            self.put(HEADER, header)
        return self._changes

    def erase(self) -> None:
        """Forget an idle key's state, histories and runs."""
        self.forget()
        self.header = ConversationHeader(key=self.header.key)

    def forget(self) -> None:
        """Drop the state, the histories and the runs that have ended. The queue stays."""
        header = self.header
        for node in header.histories:
            self.put(HISTORY + node, None)
        header.is_forgetting = header.run_id is not None
        header.runs = header.runs[-1:] if header.is_forgetting else ()
        header.state, header.matched, header.histories = {}, {}, ()

    def histories(self, nodes: Collection[str]) -> dict[str, History]:
        wanted = [node for node in self.header.histories if node in nodes]
        return {node: kept for node in wanted if (kept := self.get(HISTORY + node, History))}

    def remember(self, message: Remembered) -> None:
        header, node = self.header, message.node
        if header.is_forgetting:
            return
        header.state = header.state | message.fields
        header.matched = present_in(header.state, header.matched | message.matched)
        if not message.exchange:
            return
        earlier = self.get(HISTORY + node, History) or History(exchanges=[])
        exchanges = [*earlier.exchanges, message.exchange][-message.history_length :]
        while len(exchanges) > 1 and len(encode(exchanges)) > MAX_HISTORY_BYTES:
            del exchanges[0]
        matched = present_in(exchanges, earlier.matched | message.matched)
        self.put(HISTORY + node, History(exchanges=exchanges, matched=matched))
        if node not in header.histories:
            header.histories += (node,)

    def queue(self, since: int = 0) -> Iterator[tuple[int, Arrival]]:
        """Yield the queued events, oldest first, each with its number."""
        for number in range(max(since, self.header.first), self.header.end):
            if arrival := self.get(f"{QUEUE}{number}", Arrival):
                yield number, arrival

    def push(self, arrival: Arrival, *, notes_version: bool = False) -> None:
        header = self.header
        self.put(f"{QUEUE}{header.end}", arrival)
        header.end += 1
        if arrival.context.flow_version not in header.versions and notes_version:
            header.versions += (arrival.context.flow_version,)
        if not arrival.is_repeat:
            header.latest_at = max(header.latest_at, arrival.at)
            header.disorder = max(header.disorder, header.latest_at - arrival.at)
            # An older event shows that not all from before the watermark had come.
            header.watermark = min(header.watermark, arrival.at)
        self._count(arrival, 1)

    def take(self, number: int, arrival: Arrival) -> None:
        """Remove an event that goes to a run."""
        self.remove(number, arrival)
        self.header.newest_read = max(self.header.newest_read, arrival.read_at)

    def remove(self, number: int, arrival: Arrival) -> None:
        self.put(f"{QUEUE}{number}", None)
        self._count(arrival, -1)

    def _count(self, arrival: Arrival, change: int) -> None:
        header = self.header
        header.queued += change
        header.queued_live += change * arrival.is_live
        header.queued_bytes += change * size_of(arrival) if header.queued else -header.queued_bytes
        if row := arrival.context.origin.row:
            header.queued_rows = counted(header.queued_rows, row.batch, change)


def size_of(arrival: Arrival) -> int:
    return len(encode([arrival.event, arrival.context.upstream, arrival.restart]))


def counted(counts: dict[str, int], name: str, change: int) -> dict[str, int]:
    """Return the counts with one changed, and without it if that makes it zero."""
    changed = counts | {name: counts.get(name, 0) + change}
    return {each: count for each, count in changed.items() if count}
