"""`forget`: finds all that a flow keeps of one key or event, and erases what can be erased."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from agents_stream.client.controls import Applied, as_name, check_node, give_cancel, signed
from agents_stream.client.conversations import read_headers
from agents_stream.client.history import RunHistory, read_history
from agents_stream.client.unfinished import identify_record, unfinished_runs
from agents_stream.core.data import Stored
from agents_stream.core.errors import ControlError, UnknownTarget
from agents_stream.core.http import Http
from agents_stream.core.jsonio import encode
from agents_stream.core.tenants import scoped, unscoped
from agents_stream.core.wording import clip
from agents_stream.engine.conversations.messages import Forget
from agents_stream.engine.conversations.state import HEADER, ConversationHeader
from agents_stream.engine.identity import RUN, event_label, key_label, labels_of
from agents_stream.engine.packing import load, load_readable
from agents_stream.engine.records import DeadLetter, Escalation, Result
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Offsets, Outgoing, Record, Remains, Runtime
from agents_stream.runtime.decoding import EventDecoder
from agents_stream.runtime.topics import Topics
from agents_stream.steps.examples import Example

ENDING_SECONDS = 10
_RUNS_PER_CONTROL = 10_000


class Erasure(Applied):
    """What `forget` has erased or, in a dry run, would."""

    runs: list[str]
    """The IDs of the runs, finished or not, and of their child runs. Monitors erase their rows."""
    flows: list[str]
    """The flow, and those that it calls."""
    cancelled: int
    """How many were unfinished."""
    forgotten_before: int
    """How many an earlier `forget` has named. They are found until their results expire."""
    conversations: list[str]
    """The keys whose state and history go."""
    examples: int
    escalations: int
    dead_letters: int
    pending: int
    """How many of those runs and conversations a worker has yet to end or erase."""
    remains: list[Remains]
    """What Kafka still holds, and until when."""


@dataclass
class _Found:
    """What a search has found. The records are those that a tombstone deletes."""

    runs: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    """The runs that those conversations list. One that still lists any is not erased yet."""
    flows: set[str] = field(default_factory=set)
    examples: list[Record] = field(default_factory=list)
    escalations: list[Record] = field(default_factory=list)
    dead_letters: list[Record] = field(default_factory=list)

    @property
    def records(self) -> list[Record]:
        return [*self.examples, *self.escalations, *self.dead_letters]


class Eraser:
    """Erases one key or one event. Raises ControlError unless just one of them is given."""

    def __init__(
        self,
        runtime: Runtime,
        flow: Outline,
        key: str | int | None,
        event: str | int | None,
        tenant: str | None,
    ) -> None:
        if (key is None) == (event is None):
            raise ControlError("Say what to forget with just one of `key` and `event`.")
        self._runtime, self._flow, self._topics = runtime, flow, Topics(flow.name)
        self._kind, label_of = ("key", key_label) if event is None else ("event", event_label)
        self._name = as_name(self._kind, event if key is None else key)
        self._label = label_of(flow.name, self._name, tenant)
        self._tenant = tenant
        self._found = _Found()
        self._results_read: Offsets = {}

    async def forget(self, fields: dict[str, Any] | None) -> Erasure:
        """With no `fields` for its control, it is a dry run. Raises UnknownTarget."""
        runtime, found = self._runtime, self._found
        await self._search()
        before = len(found.runs & (await runtime.controls(self._flow.name)).forgotten)
        cancelled, applied, pending = len(found.unfinished), Applied(), 0
        if fields:
            # First, so that nothing of theirs is written once the rest has been looked for.
            known = set(found.runs)
            applied = await self._cancel([self._label], known, fields)
            await self._find_conversations()  # an unread event may have run meanwhile
            owner = self._topics.node(CONVERSATIONS)
            await runtime.publish(
                [Outgoing(owner, k.encode(), encode(Forget(key=k))) for k in found.keys]
            )
            pending = await self._wait_for_workers(ENDING_SECONDS if applied.workers else 0)
            withdrawn = {each.key: each for each in found.escalations}  # workers erase open ones
            await self._find_stored()
            found.escalations = [*(withdrawn | {e.key: e for e in found.escalations}).values()]
            if found.runs - known:
                await self._cancel([], found.runs - known, fields)
            await runtime.erase(found.records)
        return Erasure(
            **vars(applied),
            runs=sorted(found.runs),
            flows=sorted({self._flow.name, *found.flows}),
            cancelled=cancelled,
            forgotten_before=before,
            conversations=sorted(unscoped(self._tenant, key) for key in found.keys),
            examples=len(found.examples),
            escalations=len(found.escalations),
            dead_letters=len(found.dead_letters),
            pending=pending,
            remains=await runtime.remains(self._flow, found.flows, hasten=bool(fields)),
        )

    async def _search(self) -> None:
        runtime, flow, found = self._runtime, self._flow, self._found
        await check_node(runtime, flow.name)
        async with aclosing(unfinished_runs(runtime, flow, self._label)) as runs:
            found.unfinished = {run.run_id async for run in runs}
        found.runs |= found.unfinished
        await self._find_conversations()
        await self._find_stored()
        if not (found.runs or found.keys or found.records):
            whose = f" of tenant '{clip(self._tenant, 100)}'" if self._tenant else ""
            raise UnknownTarget(
                f"'{flow.name}' has no run, conversation or example with the {self._kind} "
                f"'{clip(self._name, 100)}'{whose}, so nothing was changed. Check the spelling. "
                "Its records may have expired."
            )

    async def _find_conversations(self) -> None:
        """Find the finished runs, and the keys that have something stored."""
        runtime, flow, found = self._runtime, self._flow.name, self._found
        await self._find_results()
        if self._kind == "key":
            found.keys.add(scoped(self._tenant, self._name))
        elif found.unfinished:
            async for value in runtime.stored(flow, f"/{HEADER}"):
                for header in load_readable([value], ConversationHeader):
                    if found.unfinished & {run.run_id for run in header.runs}:
                        found.keys.add(header.key)
        headers = await read_headers(runtime, flow, found.keys)
        found.keys = set(headers)
        found.listed = {run.run_id for header in headers.values() for run in header.runs}
        if self._kind == "key":
            found.runs |= found.listed

    async def _find_results(self) -> None:
        """Read the results that are new since the last time."""
        topic, found, name = self._topics.results, self._found, encode(self._name)[1:-1]
        ends = await self._runtime.end_offsets(topic)
        async with aclosing(self._runtime.read(topic, self._results_read)) as batches:
            async for records in batches:
                found.unfinished -= {(each.key or b"").decode("latin-1") for each in records}
                likely = (each.value for each in records if name in (each.value or b""))
                for result in filter(self._is_ours, load_readable(likely, Result)):
                    found.runs.add(result.run_id)
                    if key := result.conversation_key:
                        found.keys.add(scoped(result.tenant, key))
        self._results_read = ends

    def _is_ours(self, result: Result | DeadLetter) -> bool:
        if isinstance(result, Result):
            key, events = result.conversation_key, result.event_ids or [result.event_id]
        else:
            key, events = result.key, [result.event_id]
        flow, origin = self._flow.name, result.origin
        return any(self._label in labels_of(flow, result.run_id, origin, e, key) for e in events)

    async def _find_stored(self) -> None:
        """Find the dead letters, the child runs, and then the escalations and examples of all."""
        found, flow = self._found, self._flow.name
        await self._find_invalid_events()
        found.dead_letters = await self._latest(
            [self._topics.dead], DeadLetter, lambda e: e.run_id in found.runs or self._is_ours(e)
        )
        found.runs |= {(each.key or b"").decode() for each in found.dead_letters}
        found.flows = await self._runtime.called_by(flow)
        histories = (read_history(self._runtime, flow, run_id) for run_id in found.runs)
        for history in await asyncio.gather(*histories):
            for child_flow, run_id in _children(history):
                found.flows.add(child_flow)
                found.runs.add(run_id)

        def is_ours(stored: Escalation | Example) -> bool:
            run_id = stored.root_run_id if isinstance(stored, Escalation) else stored.run_id
            return self._label in stored.labels or run_id in found.runs

        found.escalations = await self._latest([self._topics.escalations], Escalation, is_ours)
        memories = [Topics(name).memory for name in {flow, *found.flows}]
        found.examples = await self._latest(memories, Example, is_ours)

    async def _find_invalid_events(self) -> None:
        """Find the runs that failed before they were given their key, by their dead letters."""
        flow = self._flow
        async with aclosing(Http()) as http:
            decoder = EventDecoder(flow.events, http)
            async for record in self._records([self._topics.dead] * bool(flow.key_source)):
                for letter in load_readable([record.value], DeadLetter):
                    if event := _event_of(letter):
                        run_id, origin = letter.run_id, letter.origin
                        run = await identify_record(flow, event, decoder, run_id, origin)
                        self._found.runs |= {run_id} if run and self._label in run.labels else set()

    async def _latest(
        self, topics: Sequence[str], kind: type[Stored], is_ours: Callable[[Stored], bool]
    ) -> list[Record]:
        """Return the records that are ours, unless a later one has replaced or deleted them."""
        latest: dict[tuple[str, bytes | None], Record] = {}
        async for record in self._records(topics):
            latest.pop((record.topic, record.key), None)
            with suppress(ValueError):
                if is_ours(load(record.value or b"", kind)):
                    latest[record.topic, record.key] = record
        return list(latest.values())

    async def _records(self, topics: Sequence[str]) -> AsyncGenerator[Record, None]:
        for topic in topics:
            async with aclosing(self._runtime.read(topic)) as batches:
                async for records in batches:
                    for record in records:
                        yield record

    async def _cancel(
        self, labels: list[str], runs: Collection[str], fields: dict[str, Any]
    ) -> Applied:
        labels = [*labels, *(RUN + run_id for run_id in sorted(runs))]
        given = [
            await give_cancel(
                self._runtime,
                self._flow,
                labels[first : first + _RUNS_PER_CONTROL],
                signed(fields["by"], fields["reason"]) | {"forgets": True, "tenant": self._tenant},
            )
            for first in range(0, len(labels), _RUNS_PER_CONTROL)
        ]
        return given[0]

    async def _wait_for_workers(self, seconds: float) -> int:
        """Return how many runs and conversations are left after that long."""
        found, deadline, keys = self._found, time.monotonic() + seconds, set(self._found.keys)
        while True:
            await self._find_results()
            headers = await read_headers(self._runtime, self._flow.name, keys)
            left = [h for h in headers.values() if found.listed & {run.run_id for run in h.runs}]
            if not (found.unfinished or left) or time.monotonic() >= deadline:
                found.keys = keys
                return len(found.unfinished) + len(left)
            await asyncio.sleep(0.1)


def _event_of(letter: DeadLetter) -> Record | None:
    """Rebuild the record of an event that has no conversation key."""
    if letter.key or not (letter.original and (source := letter.source)):
        return None
    headers = [(name, kept.open()) for name, kept in letter.headers.items()]
    key = letter.origin.key.encode() if letter.origin.key else None
    value = letter.original.open()
    return Record(source.topic, source.partition, source.offset, 0, key, value, headers)


def _children(history: RunHistory) -> Iterator[tuple[str, str]]:
    """Yield the flow and the ID of each child run, at any depth."""
    for step in history.steps:
        yield from ((child["flow"], child["run_id"]) for child in step.children)
    for child in history.children.values():
        yield from _children(child)
