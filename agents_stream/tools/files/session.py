"""A file tool's way to its model. Whatever a file holds passes the guardrails here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import TypeVar

from agents_stream.core.errors import RunBlocked, RunError, ToolError
from agents_stream.core.fields import Schema, Shape
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip
from agents_stream.guardrails.chain import GuardrailChain, LoadedGuardrail
from agents_stream.guardrails.checks.python import PythonCheck
from agents_stream.guardrails.checks.rule import Rule
from agents_stream.guardrails.detectors.escapes import unescape
from agents_stream.guardrails.guardrail import Guardrail, Stage
from agents_stream.guardrails.masks import adopt, present_in, unmask
from agents_stream.guardrails.placeholders import Mender
from agents_stream.guardrails.subject import Subject
from agents_stream.models.chat import Image, Message, Request, read_json
from agents_stream.models.model import Model
from agents_stream.models.tracing import traced_call
from agents_stream.steps.context import Held, Usage
from agents_stream.steps.outcomes import Hold
from agents_stream.tools.files.tracing import CallTracer

ATTEMPTS = 3
Answer = TypeVar("Answer")


class FileGuardrails:
    """`guardrails` are the tool's own, and its agent's for tools and for model calls."""

    def __init__(self, guardrails: Sequence[LoadedGuardrail]) -> None:
        self.instruction = GuardrailChain.of(guardrails, "llm", "pre", "tool")
        self.answer = GuardrailChain.of(guardrails, "llm", "post", "tool")
        # A file is an argument by reference, and a written cell is a result by reference.
        self.content = _widened(self.instruction, guardrails, "pre")
        self.cells = _widened(self.answer, guardrails, "post")
        masking = [each for each in self.content.guardrails if each.declared.action == "mask"]
        self.quotes = replace(self.content, guardrails=masking)

    @property
    def protects_content(self) -> bool:
        return any(each.declared.action != "log" for each in self.content.guardrails)


def _widened(
    chain: GuardrailChain, guardrails: Sequence[LoadedGuardrail], stage: Stage
) -> GuardrailChain:
    chosen = [
        each
        for each in guardrails
        if each.declared.applies("llm", stage, "tool")
        or (each.declared.applies("tool", stage, "tool") and _reads_any_text(each.declared))
    ]
    return replace(chain, guardrails=chosen)


def _reads_any_text(guardrail: Guardrail) -> bool:
    """Others are written for certain fields. A function is taken to be."""
    check = guardrail.settings
    if isinstance(check, Rule) and any(each.field for each in check.all_conditions):
        return False
    return not (guardrail.paths or guardrail.drop or isinstance(check, PythonCheck))


class Session:
    """A file's placeholders and matches stay here. The run gets only those in the result."""

    def __init__(
        self,
        model: Model,
        guardrails: FileGuardrails,
        tracer: CallTracer,
        key: str,
        restores: bool | list[str],
    ) -> None:
        self.model = model
        self.guardrails = guardrails
        self.tracer = tracer
        self.usage = Usage()
        self._step = tracer.step
        self._key = key
        self._restores = restores
        self._masks = dict(self._step.masks)
        self._matched: dict[str, str] = {}
        self._held = self._step.held

    def for_row(self) -> "Session":
        """With placeholders of its own, and nothing kept for a person to decide on."""
        row = copy(self)
        row.usage, row._masks, row._matched, row._held = Usage(), dict(self._masks), {}, {}
        return row

    async def admit_instruction(self, text: str) -> str:
        subject = await self._check(self.guardrails.instruction, "instruction", {"system": [text]})
        self._step.matched |= present_in(text, self._matched)  # the trace shows arguments
        return "".join(subject["system"])

    async def admit(self, point: Json, text: str) -> str:
        """A piece of a file as the model may see it. It is empty if a filter drops it."""
        subject = await self._check(self.guardrails.content, point, {"prompt": secrets.hide(text)})
        return as_text(subject.get("prompt"))

    async def quote(self, text: str) -> str:
        """An admitted passage, with what the model didn't see masked."""
        return as_text(
            (await self._check(self.guardrails.quotes, "quote", {"prompt": text}))["prompt"]
        )

    @property
    def has_answer(self) -> bool:
        """A person has looked at it, so `release` needs no new one."""
        return self.guardrails.answer.holds(self._step, [self._key, "answer"])

    async def release(self, answer: Json, chain: GuardrailChain | None = None) -> Json:
        subject = await self._check(chain or self.guardrails.answer, "answer", {"content": answer})
        return subject.get("content")

    def restored(self, value: Json) -> Json:
        return unmask(value, self._masks, self._restores)

    def hand_over(self, result: Json) -> Json:
        """The result as the run gets it. An agent masks again what is restored here."""
        step = self._step
        masks = present_in(result, self._masks)
        result = adopt(result, masks, step.masks, in_use="")
        result = unmask(result, step.masks, self._restores)
        step.matched |= present_in(result, self._matched)
        return result

    async def ask(
        self,
        system: str,
        prompt: str,
        read: Callable[[str], Answer],
        schema: Schema | None = None,
        images: Sequence[Image] = (),
    ) -> Answer:
        """`prompt` is admitted text, or the model's own. `read` raises what the model must mend."""
        if schema:
            system += f"\n\nAnswer with one JSON object that fits this schema:\n{as_text(schema)}"
        messages = [Message("user", prompt)]
        for _ in range(ATTEMPTS):
            reply = await self._call(Request(system, messages, schema=schema, images=images))
            try:
                return read(self._mended(reply.text, f"{system}\n{prompt}", bool(schema)))
            except ValueError as error:
                flaw = clip(str(error), 500)
            feedback = Message("user", f"Your answer is not valid: {flaw}. Answer again.")
            messages = [*messages, *[reply] * bool(reply.text.strip()), feedback]
        raise ToolError(
            f"Model '{self.model.name}' gave no valid answer in {ATTEMPTS} tries: {flaw}."
        )

    def _mended(self, text: str, shown: str, is_json: bool) -> str:
        """Raises ValueError for a placeholder that can't be told."""
        if not self._masks:
            return text
        written: Json = text
        if is_json:
            with suppress(ValueError):
                written = read_json(text)
        mended = Mender(self._masks, shown).mend(written)
        return text if mended == written else as_text(mended)

    async def _call(self, request: Request) -> Message:
        with self.tracer.aside({}, {}) as aside:
            try:
                return await traced_call(self.model, request, aside)
            except RunBlocked:
                raise
            except RunError as error:
                refused = request.images and error.code in ("model_rejected", "model_error")
                fix = " Images were sent: set the tool's `model` to one that takes them."
                raise ToolError(error.message + fix * bool(refused)) from None
            finally:
                self.usage += aside.usage
                self._step.driver.note_progress()

    async def _check(self, chain: GuardrailChain, point: Json, subject: Subject) -> Subject:
        point = [self._key, point]
        if not (chain.guardrails or chain.holds(self._step, point)):
            return subject
        # Masking takes time for each known value, so a piece is given only those that it holds.
        text, slot = as_text(subject), f"m{stable_id(chain.stage, point)[:10]}"
        either = f"{text}\n{unescape(text).text}"
        masks = {k: v for k, v in self._masks.items() if k in text or as_text([v])[2:-2] in either}
        known = dict(masks)
        if slot in self._held:
            masks = self._held[slot].subject
        with self.tracer.aside(masks, self._matched) as aside:
            aside.held = self._held
            try:
                subject = await chain.apply(aside, point, subject)
            except Hold:
                # What is held has placeholders, whose values must outlast the wait.
                self._held[slot] = Held(index=0, subject=masks)
                raise
            except RunError as error:
                if self._held is self._step.held:
                    self._step.matched |= present_in(error.message, self._matched)
                raise
            finally:
                self.usage += aside.usage
        new = {name: value for name, value in masks.items() if known.get(name) != value}
        in_use = text + as_text(self._step.context.vars) if new else ""
        return adopt(subject, new, self._masks, in_use)  # type: ignore[no-any-return]


def read_text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def reader_of(shape: Shape) -> Callable[[str], dict[str, Json]]:
    def read(text: str) -> dict[str, Json]:
        try:
            given = read_json(text)
        except ValueError as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if isinstance(given, dict):
            given = {name: value for name, value in given.items() if name in shape.fields}
        return shape.accept(given)

    return read
