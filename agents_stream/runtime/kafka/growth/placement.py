"""Which partition a state record or a node's record belongs on."""

from collections.abc import Mapping
from enum import Enum, auto

from agents_stream.engine.conversations import state as conversation
from agents_stream.engine.start import RETRIED, SEEN
from agents_stream.engine.wait_state import ANSWER, PARKED, WAIT
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.runtime.base import Outgoing, Record
from agents_stream.runtime.events import FIRST_PLACE_HEADER, HEADER_PREFIX, first_place
from agents_stream.runtime.handlers import SAVED
from agents_stream.runtime.kafka.cluster import partition_of
from agents_stream.runtime.kafka.records import CHECKPOINT, MOVED
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.tenant_queues import QUEUED
from agents_stream.runtime.tenant_usage import USAGE

_CONVERSATION_PARTS = (
    *(conversation.HEADER, conversation.QUEUE, conversation.HISTORY, conversation.SCOPE),
    *(conversation.SLOTS, conversation.CANCEL, conversation.TIMEOUT, SEEN),
)


class Unkeyed(Enum):
    """Why no key places a state record."""

    OFFSETS = auto()
    """It is about its task's offsets."""
    EXPIRED = auto()
    """It has outlived its conversation's header, which alone has the key."""
    SUMMED = auto()
    """Readers add it to the others of its kind, wherever they are."""
    UNKNOWN = auto()


def placing_key(node: str, state_key: str, conversations: Mapping[str, bytes]) -> bytes | Unkeyed:
    """Return the key of the messages that read this state record, which must be on their partition.

    `conversations` has each conversation's key, by the prefix of its records.
    """
    if state_key == CHECKPOINT or state_key.startswith(SAVED):
        return Unkeyed.OFFSETS
    if state_key.startswith(USAGE):
        return Unkeyed.SUMMED
    if node == CONVERSATIONS:
        if (part := conversation.part_of(state_key)).startswith(_CONVERSATION_PARTS):
            return conversations.get(state_key.removesuffix(part), Unkeyed.EXPIRED)
    elif state_key.startswith((WAIT, PARKED, ANSWER)):
        return state_key.split("/")[1].encode()  # the run's ID
    elif state_key.startswith(QUEUED):
        return state_key.rpartition("/")[2].encode()  # the run's ID
    elif state_key.startswith((SEEN, RETRIED)):
        return state_key.partition("/")[2].encode()  # the event's ID, or the failed run's
    return Unkeyed.UNKNOWN


def placed(record: Record, partitions: int) -> Outgoing:
    """Return a copy of a node's record for its key's partition, with only our own headers."""
    partition = partition_of(record.key, partitions) if record.key else record.partition
    headers = {name: value for name, value in record.headers if name.startswith(HEADER_PREFIX)}
    headers.pop(MOVED, None)
    # A cancel tells by their offsets which retries were asked for before it.
    headers[FIRST_PLACE_HEADER] = b"%d:%d:%d" % first_place(record)
    return Outgoing(record.topic, record.key, record.value, list(headers.items()), partition)


def fits(record: Outgoing, limits: SizeLimits) -> bool:
    """Whether its topic would take it now. The limit for a value has room for a key of ours."""
    most = limits.of(record.topic)
    return len(record.value or b"") + max(len(record.key or b"") - min(1024, most // 16), 0) <= most
