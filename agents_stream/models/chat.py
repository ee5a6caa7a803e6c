"""Provider-neutral requests, messages and replies, and the interface that a provider implements."""

import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import SecretStr

from agents_stream.core.errors import ModelError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, as_text, decode_mended, kind_of
from agents_stream.core.wording import clip
from agents_stream.models.finish import Finish
from agents_stream.steps.context import Usage

# Providers scale an image down until it costs about this much at most.
IMAGE_TOKENS = 1600
_OUTER_FENCE = re.compile(r"\A\s*```[\w-]*\s*(.*?)\s*```\s*\Z", re.DOTALL)

on_resend = ContextVar[Callable[[ModelError], None]]("on_resend", default=lambda _: None)
"""A provider calls it with the refusal after which it sends a changed request, for the trace."""


@dataclass(slots=True)
class Call:
    """A tool call that a model asked for."""

    id: str
    name: str
    arguments: dict[str, Json]
    flaw: str | None = None
    """Why the arguments could not be parsed. They are then empty, so the history stays valid."""
    native: dict[str, Json] = field(default_factory=dict)

    @classmethod
    def read(cls, id: Json, name: Json, arguments: Json, native: dict[str, Json]) -> "Call":
        """Build a call. Servers send its arguments as an object, as JSON text, or not at all."""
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
    """One turn of a conversation."""

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    """The call that a tool message answers."""
    failed: bool = False
    author: str = ""
    """The model that wrote it. No other model is sent its native fields."""
    native: dict[str, Json] = field(default_factory=dict)
    """The provider's own fields, such as thought signatures. They are sent back unchanged."""
    flaw: str | None = None
    """Why a reply is neither an answer nor a tool call, worded to be sent back to the model."""


@dataclass(frozen=True, slots=True)
class ToolOffer:
    """A tool's definition, as the model is shown it."""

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
    """Everything that is sent to a model in one call."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolOffer] = ()
    schema: Schema | None = None
    """The JSON Schema that a final answer must fit."""
    must_answer: bool = False
    """Whether the model may not call tools in this turn, though the history has calls to them."""
    images: Sequence[Image] = ()
    """Images for the first message. A Message holds none, since messages are stored in Kafka."""
    varies_from: int | None = None
    """The index in `system` from which it differs between runs. What is before can be cached."""
    has_placeholders: bool = False
    """Whether the text has placeholders for masked values, such as `[email_1]`.

    Schemas then lose their formats and patterns, so that the model may answer with one.
    """
    is_strict: bool = False
    """Whether the server is asked to enforce `schema`."""

    def rewritten(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolOffer],
        schema: Schema | None,
        *,
        is_strict: bool,
    ) -> "Request":
        """Return a copy with what a dialect changes, for half the cost of `replace`."""
        kept = self.must_answer, self.images, self.varies_from, self.has_placeholders
        return Request(self.system, messages, tools, schema, *kept, is_strict)

    @property
    def text(self) -> str:
        texts, arguments = [self.system], []
        for message in self.messages:
            texts.append(message.text)
            for call in message.calls:
                arguments.append(as_text(call.arguments))
        return "\n".join(texts + arguments)

    @property
    def offers_tools(self) -> bool:
        return bool(self.tools) and not self.must_answer

    def estimate_tokens(self) -> int:
        characters = len(self.system) + 4 * IMAGE_TOKENS * len(self.images)
        for message in self.messages:
            characters += len(message.text)
            for call in message.calls:
                characters += len(as_text(call.arguments))
        return characters // 4


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's response to one request."""

    message: Message
    finish: Finish
    usage: Usage
    server: Literal["ollama", "llama.cpp"] | None = None
    """The server software, if it is one that is known to drop parts of a request silently."""
    warning: str = ""
    """A warning for the trace, worded to follow the model's name: "refused a schema, so…"."""
    complaint: str = ""
    """The server's error message behind the warning. It may quote a request."""


class Provider(Protocol):
    """Makes calls to one model. `Model` adds retries, rate limits and the fallback."""

    async def open(self) -> None:
        """Get ready for calls. Raises SetupError."""

    async def complete(self, request: Request) -> Reply:
        """Make one attempt at a call, with no retries. Raises ModelError."""


def read_json(text: str) -> Json:
    """Parse a model's JSON as it is. Only if that fails is an outer code fence removed."""
    try:
        return decode_mended(text)
    except ValueError:
        if fenced := _OUTER_FENCE.match(text):
            return decode_mended(fenced[1])
        raise
