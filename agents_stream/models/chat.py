"""A conversation, in terms that every provider can be translated to and from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import SecretStr

from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, as_text, decode_mended, kind_of
from agents_stream.core.wording import clip
from agents_stream.models.finish import Finish
from agents_stream.steps.context import Usage

# Providers scale an image down until it costs about this much at most.
IMAGE_TOKENS = 1600
_OUTER_FENCE = re.compile(r"\A\s*```[\w-]*\s*(.*?)\s*```\s*\Z", re.DOTALL)


@dataclass(slots=True)
class Call:
    """A tool call that a model asked for."""

    id: str
    name: str
    arguments: dict[str, Json]
    flaw: str | None = None
    """Why the arguments could not be read. They are then empty, so the history stays valid."""
    native: dict[str, Json] = field(default_factory=dict)

    @classmethod
    def read(cls, id: Json, name: Json, arguments: Json, native: dict[str, Json]) -> "Call":
        """Servers send arguments as an object, as JSON text, or not at all."""
        call = cls(as_text(id), as_text(name), {}, native=native)
        try:
            if isinstance(arguments, str):
                arguments = read_json(arguments) if arguments.strip() else None
            if not isinstance(arguments, dict | None):
                raise ValueError(f"expected an object, got {kind_of(arguments)}")
            call.arguments = arguments or {}
        except ValueError as error:
            call.flaw = f"{error}. You sent: {clip(as_text(arguments), 300)}"
        return call


@dataclass(slots=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    """The call that a tool message answers."""
    failed: bool = False
    author: str = ""
    """The model that wrote it. No other model is sent its native fields."""
    native: dict[str, Json] = field(default_factory=dict)
    """Fields we don't know, such as thought signatures. They go back unchanged."""
    flaw: str | None = None
    """Why a reply is neither an answer nor a call, in words for the model."""


@dataclass(frozen=True, slots=True)
class ToolOffer:
    name: str
    description: str
    parameters: Schema


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    base64: SecretStr
    """Wrapped, so that whatever prints or stores a request leaves it out."""


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolOffer] = ()
    schema: Schema | None = None
    """What a final answer must fit."""
    must_answer: bool = False
    """The tools appear in the history, but are not on offer this turn."""
    images: Sequence[Image] = ()
    """They open the first message. A Message holds none, since messages are stored in Kafka."""
    varies_from: int | None = None
    """Where the system prompt stops being the same in every run."""
    has_placeholders: bool = False
    """Masks stand in the text, so the model must be free to write one for an address or an ID."""
    is_strict: bool = False
    """Whether the server is asked to enforce `schema`."""

    @property
    def text(self) -> str:
        arguments = (as_text(call.arguments) for each in self.messages for call in each.calls)
        return "\n".join([self.system, *(each.text for each in self.messages), *arguments])

    @property
    def offers_tools(self) -> bool:
        return bool(self.tools) and not self.must_answer

    def estimate_tokens(self) -> int:
        characters = len(self.system) + 4 * IMAGE_TOKENS * len(self.images)
        for message in self.messages:
            characters += len(message.text)
            characters += sum(len(as_text(call.arguments)) for call in message.calls)
        return characters // 4


@dataclass(frozen=True, slots=True)
class Reply:
    message: Message
    finish: Finish
    usage: Usage
    server: Literal["ollama", "llama.cpp"] | None = None
    """If it is one that is known to leave out parts of a request."""
    warning: str = ""
    """Follows the model's name."""
    complaint: str = ""
    """The server's own words behind the warning. They may quote a request."""


class Provider(Protocol):
    async def open(self) -> None:
        """Get ready for calls. Raises SetupError."""

    async def complete(self, request: Request) -> Reply:
        """One attempt, with no retries. Raises ModelError."""


def read_json(text: str) -> Json:
    """Parse a model's JSON as it is. Only if that fails is an outer code fence removed."""
    try:
        return decode_mended(text)
    except ValueError:
        if fenced := _OUTER_FENCE.match(text):
            return decode_mended(fenced[1])
        raise
