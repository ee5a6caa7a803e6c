"""Gives a local run's conversations their earlier state, and notes the state that they reach."""

from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.conversations.messages import (
    OWNER_MESSAGE,
    Arrival,
    KeyMessage,
    Remembered,
)
from agents_stream.engine.conversations.state import HEADER, ConversationHeader, prefix_of
from agents_stream.engine.packing import unpack
from agents_stream.evaluation.scenario import GivenConversation
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.runtime.base import Outgoing, Record
from agents_stream.runtime.local.runtime import LocalRuntime
from agents_stream.runtime.topics import Topics


class LocalConversations:
    def __init__(self, runtime: LocalRuntime, flow: str, given: GivenConversation) -> None:
        self.topic = Topics(flow).node(CONVERSATIONS)
        self._runtime = runtime
        self._given = given
        self._key: str | None = None
        self._states: dict[str, dict[str, Json]] = {}

    @property
    def state(self) -> dict[str, Json] | None:
        """That of the key which had the latest event, as it was before any expiry."""
        return None if self._key is None else self._states[self._key]

    @property
    def has_deadline(self) -> bool:
        """Whether a burst will close, or a `wait` time out."""
        return any(header and header.due for header in map(self._header, self._states))

    def send(self, message: KeyMessage) -> None:
        self._runtime.append([Outgoing(self.topic, message.key.encode(), encode(message))])

    async def deliver(self, record: Record) -> None:
        """Deliver a message to the keys' owner. A key's first event finds the given state."""
        message = OWNER_MESSAGE.validate_json(unpack(record.value or b""))
        if isinstance(message, Arrival):
            if message.key not in self._states:
                await self._seed(message.key)
            self._key = message.key
        await self._runtime.deliver(record)
        if header := self._header(message.key):
            self._states[message.key] = header.state

    async def _seed(self, key: str) -> None:
        self._states[key] = {}
        state = Remembered(key=key, node="", fields=self._given.state)
        exchanges = [
            Remembered(key=key, node=node, fields={}, exchange=each, history_length=len(history))
            for node, history in self._given.history.items()
            for each in history
        ]
        for message in (state, *exchanges):
            self.send(message)
            await self._runtime.deliver(self._runtime.pending.pop())

    def _header(self, key: str) -> ConversationHeader | None:
        owner = self._runtime.node_for(self.topic)
        assert owner
        return owner.store.get(prefix_of(key) + HEADER, ConversationHeader)
