"""Lists a flow's dead letters, and asks for them to be retried."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import encode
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
    async with aclosing(runtime.read(topics.dead)) as batches:
        async for records in batches:
            for record in records:
                try:
                    letter = load(record.value or b"", DeadLetter)
                except ValueError:
                    continue  # not ours
                if letter.run_id not in retried and letter in selection:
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


async def request_retries(
    runtime: Runtime, topics: Topics, letters: Sequence[DeadLetter]
) -> list[str]:
    """Return the IDs that the new runs will have."""
    for letter in letters:
        if not isinstance(letter, DeadLetter):
            raise AgentsStreamError(
                f"`retry` takes DeadLetters, not a {type(letter).__name__}. Get them from "
                "`dead_letters`, and pass a list as `retry(*letters)`."
            )
        if not letter.can_retry:
            raise AgentsStreamError(
                f"Run {letter.run_id} can't be retried: its data could not be kept. "
                "Send its event again."
            )
    topic = topics.node(START)
    for start in range(0, len(letters), _AT_ONCE):
        await runtime.publish(
            [
                Outgoing(topic, letter.run_id.encode(), pack(encode(RetryRequest(letter=letter))))
                for letter in letters[start : start + _AT_ONCE]
            ]
        )
    return [retry_id(letter.run_id) for letter in letters]
