"""Lists a flow's dead letters, and asks for them to be retried."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from agents_stream.client.conversations import read_headers
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import encode
from agents_stream.engine.conversations.runs import STALE_RETRY
from agents_stream.engine.conversations.state import ConversationHeader
from agents_stream.engine.messages import RetryRequest
from agents_stream.engine.packing import load, pack
from agents_stream.engine.records import DeadLetter
from agents_stream.engine.start import retry_id
from agents_stream.flow.graph import START
from agents_stream.runtime.base import Outgoing, Runtime
from agents_stream.runtime.topics import Topics

_AT_ONCE = 200


@dataclass(frozen=True)
class Selection:
    """Filters dead letters. A filter that is None matches any."""

    causes: Collection[str] | None = None
    nodes: Collection[str] | None = None
    runs: Collection[str] | None = None

    def __contains__(self, letter: DeadLetter) -> bool:
        given = (letter.error.code, letter.error.node, letter.run_id)
        wanted = (
            [some] if isinstance(some, str) else some
            for some in (self.causes, self.nodes, self.runs)
        )
        return all(some is None or value in some for value, some in zip(given, wanted, strict=True))


async def open_letters(
    runtime: Runtime, topics: Topics, selection: Selection
) -> AsyncIterator[DeadLetter]:
    """Yield the selected letters for which no retry has been asked."""
    retried = await runtime.retried_runs(topics.flow)
    passed_over = retried | (await runtime.controls(topics.flow)).forgotten
    async with aclosing(runtime.read(topics.dead)) as batches:
        async for records in batches:
            for record in records:
                try:
                    letter = load(record.value or b"", DeadLetter)
                except ValueError:
                    continue  # not ours
                if letter.run_id not in passed_over and letter in selection:
                    yield letter


async def in_chunks(letters: AsyncIterator[DeadLetter]) -> AsyncIterator[list[DeadLetter]]:
    """Group letters for `Client.retry`, since all of a flow's may not fit in memory."""
    chunk = []
    async for letter in letters:
        chunk.append(letter)
        if len(chunk) == _AT_ONCE:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


async def stale_among(
    runtime: Runtime, topics: Topics, letters: Sequence[DeadLetter]
) -> list[DeadLetter]:
    """Return the letters whose conversation has had another run since, or has expired."""
    keys = [letter.key for letter in letters]
    headers = await read_headers(runtime, topics.flow, set(filter(None, keys)))

    def is_stale(letter: DeadLetter, header: ConversationHeader | None) -> bool:
        if header is None:
            return bool(letter.restart)
        is_retried = any(run.run_id == retry_id(letter.run_id) for run in header.runs)
        return not is_retried and header.has_moved_on(letter.deliveries(), letter.read_at)

    pairs = zip(letters, keys, strict=True)
    return [letter for letter, key in pairs if key and is_stale(letter, headers.get(key))]


async def request_retries(
    runtime: Runtime,
    topics: Topics,
    letters: Sequence[DeadLetter],
    *,
    force: bool,
    version: str | None,
) -> list[str]:
    """Return the IDs that the new runs will have."""
    forgotten = (await runtime.controls(topics.flow)).forgotten
    for letter in letters:
        if not isinstance(letter, DeadLetter):
            raise AgentsStreamError(
                f"`retry` takes DeadLetters, not a {type(letter).__name__}. Get them from "
                "`dead_letters`, and pass a list as `retry(*letters)`."
            )
        if not letter.can_retry or letter.run_id in forgotten:
            raise AgentsStreamError(
                f"Run {letter.run_id} can't be retried: its data could not be kept, or has "
                "been erased. "
                "Send its event again."
            )
    if not force and (stale := await stale_among(runtime, topics, letters)):
        raise AgentsStreamError(f"Run {stale[0].run_id} was not retried. {STALE_RETRY}")
    topic = topics.node(START)
    requests = [
        RetryRequest(letter=letter, forced=force, flow_version=version) for letter in letters
    ]
    for start in range(0, len(letters), _AT_ONCE):
        chunk = requests[start : start + _AT_ONCE]
        await runtime.publish(
            [Outgoing(topic, each.letter.run_id.encode(), pack(encode(each))) for each in chunk]
        )
    return [retry_id(letter.run_id) for letter in letters]
