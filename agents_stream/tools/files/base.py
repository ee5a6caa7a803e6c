"""The base class of the file tools, and how they fetch a file and split its text."""

import asyncio
import mimetypes
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import model_validator

from agents_stream.core.errors import FileError, ToolError
from agents_stream.core.fields import Schema, as_reference, object_of, to_schema
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.wording import suggest
from agents_stream.expressions.templates import expressions_in
from agents_stream.files.access import FileAccess
from agents_stream.files.store import InputStore, in_file_thread
from agents_stream.guardrails.masks import unmask
from agents_stream.models.pool import Models
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import Tool
from agents_stream.tools.files.session import FileGuardrails, ModelSession
from agents_stream.tools.files.tracing import CallTracer

if TYPE_CHECKING:
    from agents_stream.files.documents import Page

ADDRESS: Schema = {"type": "string", "description": "The file's URI or path."}


@dataclass(frozen=True)
class File:
    """A fetched file."""

    name: str
    data: bytes
    format_name: str
    """The name, with a suffix for its format if the URI or the media type gives one."""


@dataclass(frozen=True)
class Job:
    """One call of a file tool."""

    call: Invocation
    sources: InputStore
    session: ModelSession

    async def fetch(self, given: Json) -> File:
        """Reads the file at a URI, path or reference. Raises FileError."""
        # Always unmask: the path goes to no model, and a placeholder in it would name no file.
        reference = as_reference(unmask(given, self.call.step.masks, True))
        own_name = as_reference(reference["uri"])["name"]
        name = reference.get("name") or own_name
        media_type = reference.get("media_type", "").partition(";")[0]
        suffixes = (PurePosixPath(each).suffix for each in (own_name, name))
        suffix = next(filter(None, suffixes), None) or mimetypes.guess_extension(media_type) or ""
        format_name = name if name.endswith(suffix) else name + suffix
        return File(name, await self.sources.read(reference["uri"]), format_name)


Work = Callable[[Job], Awaitable[Json]]


class FileTool(Tool):
    """Reads files under `files.roots`, and asks a model about them."""

    model: str = "default"
    """A name under `models`."""

    calls_models: ClassVar[bool] = True
    purpose: ClassVar[str]
    """The description that a model gets, if the flow gives none."""
    repeatable: ClassVar[bool] = True
    calls_at_once: ClassVar[int | None] = None

    @abstractmethod
    def parameters(self) -> dict[str, Schema]:
        """Returns the schema of each argument, by name."""

    @abstractmethod
    async def prepare(self, name: str, resources: Resources) -> Work:
        """Returns the function that handles one call. Runs once, when the tool opens."""

    @model_validator(mode="after")
    def _takes_its_arguments(self) -> Self:
        for name in self.args:
            if name not in (names := self.parameters()):
                raise ValueError(f"it takes no argument '{name}'. {suggest(name, names)}")
        return self

    def declared_arguments(self) -> Schema:
        return object_of(self.parameters())

    def file_parameter(self, name: str) -> Schema:
        """Returns a file argument's schema: a URI or path, or under `args` a reference too."""
        return to_schema("file") if name in self.args else ADDRESS

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        yield "model", "model", self.model
        yield "type", "files", "roots"

    async def instruction(self, job: Job, name: str) -> str:
        """Returns the argument `name`, after guardrails unless it is the flow's fixed text."""
        text: str = job.call.arguments[name]
        if not text or (name in self.args and not any(expressions_in(self.args[name], name))):
            return text
        return await job.session.check_instruction(text)

    async def open(self, name: str, resources: Resources) -> list[Action]:
        models = resources[Models]
        sources = await in_file_thread(InputStore, resources[FileAccess], resources.folder)
        work = await self.prepare(name, resources)

        async def run(call: Invocation) -> Json:
            tracer = CallTracer(call.step)
            session = ModelSession(
                models[self.model], FileGuardrails(call.guardrails), tracer, call.key, self.unmask
            )
            try:
                return await work(Job(call, sources, session))
            except FileError as error:
                raise ToolError(str(error)) from None
            finally:
                tracer.close()

        description, schema = self.description or self.purpose, self.declared_arguments()
        turns = asyncio.Semaphore(self.calls_at_once) if self.calls_at_once else None
        return [Action(self, name, description, schema, run, self.repeatable, turns=turns)]


async def passages_of(file: File, passage_chars: int, max_chars: int | None = None) -> list["Page"]:
    """Returns the file's text in passages of up to `passage_chars`.

    Raises FileError, which is a TextTooLong if the whole text passes `max_chars`.
    """

    def read() -> list["Page"]:
        from agents_stream.files.documents import read_document, split

        return split(read_document(file.data, file.format_name, max_chars), passage_chars)

    passages = await in_file_thread(read)
    if not passages:
        raise FileError(f"{file.name} holds no text. If it is a scan, run it through OCR first.")
    return passages


def pack(sizes: Iterable[int], max_chars: int, fewest: int = 1) -> Iterator[slice]:
    """Groups consecutive items into slices of up to `max_chars`.

    Each slice but the last has at least `fewest` items, even if it is then too long.
    """
    start = end = total = 0
    for size in sizes:
        if total + size > max_chars and end - start >= fewest:
            yield slice(start, end)
            start, total = end, 0
        end, total = end + 1, total + size
    if end > start:
        yield slice(start, end)
