"""What the file tools declare in common, and how a call of one begins and ends."""

import asyncio
import mimetypes
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import ClassVar, Self

from pydantic import model_validator

from agents_stream.core.errors import FileError, ToolError
from agents_stream.core.fields import Schema, as_reference, object_of, to_schema
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.wording import suggest
from agents_stream.expressions.templates import expressions_in
from agents_stream.files.access import FileAccess
from agents_stream.files.store import Sources, off_loop
from agents_stream.guardrails.masks import unmask
from agents_stream.models.pool import Models
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import Tool
from agents_stream.tools.files.session import FileGuardrails, Session
from agents_stream.tools.files.tracing import CallTracer

ADDRESS: Schema = {"type": "string", "description": "The file's URI or path."}


@dataclass(frozen=True)
class File:
    name: str
    data: bytes
    format_name: str
    """A name whose suffix tells the format, if anything in the reference does."""


@dataclass(frozen=True)
class Job:
    """One call of a file tool."""

    call: Invocation
    sources: Sources
    session: Session

    async def fetch(self, given: Json) -> File:
        """Raises FileError."""
        # A path never reaches a model from here, and is of no use with a placeholder in it.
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
    def parameters(self) -> dict[str, Schema]: ...

    @abstractmethod
    async def prepare(self, name: str, resources: Resources) -> Work: ...

    @model_validator(mode="after")
    def _takes_its_arguments(self) -> Self:
        for name in self.args:
            if name not in (names := self.parameters()):
                raise ValueError(f"it takes no argument '{name}'. {suggest(name, names)}")
        return self

    def declared_arguments(self) -> Schema:
        return object_of(self.parameters())

    def file_parameter(self, name: str) -> Schema:
        """A model is asked for plain text. `args` may hold a whole reference too."""
        return to_schema("file") if name in self.args else ADDRESS

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        yield "model", "model", self.model
        yield "type", "files", "roots"

    async def instruction(self, job: Job, name: str) -> str:
        """An argument that tells the model what to do. The flow's own words need no check."""
        text: str = job.call.arguments[name]
        if not text or (name in self.args and not any(expressions_in(self.args[name], name))):
            return text
        return await job.session.admit_instruction(text)

    async def open(self, name: str, resources: Resources) -> list[Action]:
        models = resources[Models]
        sources = await off_loop(Sources, resources[FileAccess], resources.folder)
        work = await self.prepare(name, resources)

        async def run(call: Invocation) -> Json:
            tracer = CallTracer(call.step)
            session = Session(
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
