"""A file tool's model calls, and the guardrails that check what they send and return."""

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
from agents_stream.guardrails.placeholders import PlaceholderRepairer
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
    """The guardrail chain for each kind of text that a file tool handles.

    `guardrails` are the tool's own, and its agent's with the scope `tool` or `llm`.
    """

    def __init__(self, guardrails: Sequence[LoadedGuardrail]) -> None:
        self.instruction = GuardrailChain.of(guardrails, "llm", "pre", "tool")
        self.answer = GuardrailChain.of(guardrails, "llm", "post", "tool")
        # A file's content counts as an argument, and a written cell as a result, so guardrails with
        # `scope: tool` check them too.
        self.content = _with_tool_guardrails(self.instruction, guardrails, "pre")
        self.cells = _with_tool_guardrails(self.answer, guardrails, "post")
        masking = [each for each in self.content.guardrails if each.declared.action == "mask"]
        self.quotes = replace(self.content, guardrails=masking)

    @property
    def protects_content(self) -> bool:
        """Whether any guardrail on file content does more than log."""
        return any(each.declared.action != "log" for each in self.content.guardrails)


def _with_tool_guardrails(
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
    """Whether a guardrail is not tied to certain fields. A `python` check is assumed to be."""
    check = guardrail.settings
    if isinstance(check, Rule) and any(each.field for each in check.all_conditions):
        return False
    return not (guardrail.paths or guardrail.drop or isinstance(check, PythonCheck))


class ModelSession:
    """Makes the model calls of one file tool call, and applies its guardrails.

    It keeps the file's placeholders and matches. Only those in the result join the run context.
    """

    def __init__(
        self,
        model: Model,
        guardrails: FileGuardrails,
        tracer: CallTracer,
        key: str,
        unmask_types: bool | list[str],
    ) -> None:
        self.model = model
        self.guardrails = guardrails
        self.tracer = tracer
        self.usage = Usage()
        self._step = tracer.step
        self._key = key
        self._unmask_types = unmask_types
        self._masks = dict(self._step.masks)
        self._matched: dict[str, str] = {}
        self._held = self._step.held

    def for_row(self) -> "ModelSession":
        """Returns a copy with its own usage and placeholders, whose holds are not saved."""
        row = copy(self)
        row.usage, row._masks, row._matched, row._held = Usage(), dict(self._masks), {}, {}
        return row

    async def check_instruction(self, text: str) -> str:
        """Returns the task or focus as the model may see it."""
        subject = await self._check(self.guardrails.instruction, "instruction", {"system": [text]})
        self._step.matched |= present_in(text, self._matched)  # the trace shows arguments
        return "".join(subject["system"])

    async def check_content(self, point: Json, text: str) -> str:
        """Returns a piece of a file as the model may see it, or "" if a filter drops it."""
        subject = await self._check(self.guardrails.content, point, {"prompt": secrets.hide(text)})
        return as_text(subject.get("prompt"))

    async def mask_quote(self, text: str) -> str:
        """Masks a passage for a citation, as it was masked for the model."""
        return as_text(
            (await self._check(self.guardrails.quotes, "quote", {"prompt": text}))["prompt"]
        )

    @property
    def has_answer(self) -> bool:
        """Whether a guardrail held the answer for a person, so the model need not be asked
        again."""
        return self.guardrails.answer.holds(self._step, [self._key, "answer"])

    async def check_answer(self, answer: Json, chain: GuardrailChain | None = None) -> Json:
        """Returns the model's answer after the `post` guardrails."""
        subject = await self._check(chain or self.guardrails.answer, "answer", {"content": answer})
        return subject.get("content")

    def unmask(self, value: Json) -> Json:
        """Restores the placeholders that the tool's `unmask` allows."""
        return unmask(value, self._masks, self._unmask_types)

    def to_result(self, result: Json) -> Json:
        """Moves the result's placeholders into the run, and applies the tool's `unmask`.

        An agent masks the restored values again before its model sees them.
        """
        step = self._step
        masks = present_in(result, self._masks)
        result = adopt(result, masks, step.masks, in_use="")
        result = unmask(result, step.masks, self._unmask_types)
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
        """Calls the model and returns `read(reply)`. `prompt` must have been checked already.

        If `read` raises ValueError, the model is told why and asked again. Raises ToolError after
        `ATTEMPTS` invalid answers.
        """
        if schema:
            system += f"\n\nAnswer with one JSON object that fits this schema:\n{as_text(schema)}"
        messages = [Message("user", prompt)]
        for _ in range(ATTEMPTS):
            reply = await self._call(Request(system, messages, schema=schema, images=images))
            try:
                return read(self._repaired(reply.text, f"{system}\n{prompt}", bool(schema)))
            except ValueError as error:
                flaw = clip(str(error), 500)
            feedback = Message("user", f"Your answer is not valid: {flaw}. Answer again.")
            messages = [*messages, *[reply] * bool(reply.text.strip()), feedback]
        raise ToolError(
            f"Model '{self.model.name}' gave no valid answer in {ATTEMPTS} tries: {flaw}."
        )

    def _repaired(self, text: str, shown: str, is_json: bool) -> str:
        """Repairs altered placeholders. Raises ValueError for an ambiguous or invented one."""
        if not self._masks:
            return text
        written: Json = text
        if is_json:
            with suppress(ValueError):
                written = read_json(text)
        repaired = PlaceholderRepairer(self._masks, shown).repair(written)
        return text if repaired == written else as_text(repaired)

    async def _call(self, request: Request) -> Message:
        with self.tracer.substep({}, {}) as substep:
            try:
                return await traced_call(self.model, request, substep)
            except RunBlocked:
                raise
            except RunError as error:
                refused = request.images and error.code in ("model_rejected", "model_error")
                fix = " Images were sent: set the tool's `model` to one that takes them."
                raise ToolError(error.message + fix * bool(refused)) from None
            finally:
                self.usage += substep.usage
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
        with self.tracer.substep(masks, self._matched) as substep:
            substep.held = self._held
            try:
                subject = await chain.apply(substep, point, subject)
            except Hold:
                # The held text has placeholders, so their values must be saved through the wait.
                self._held[slot] = Held(index=0, subject=masks)
                raise
            except RunError as error:
                if self._held is self._step.held:
                    self._step.matched |= present_in(error.message, self._matched)
                raise
            finally:
                self.usage += substep.usage
        new = {name: value for name, value in masks.items() if known.get(name) != value}
        in_use = text + as_text(self._step.context.vars) if new else ""
        return adopt(subject, new, self._masks, in_use)  # type: ignore[no-any-return]


def read_text(text: str) -> str:
    """Returns a plain text answer. Raises ValueError if it is empty."""
    if not text.strip():
        raise ValueError("it is empty")
    return text


def reader_of(shape: Shape) -> Callable[[str], dict[str, Json]]:
    """Returns a function that parses a JSON answer, or raises ValueError if it doesn't fit."""

    def read(text: str) -> dict[str, Json]:
        try:
            given = read_json(text)
        except ValueError as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if isinstance(given, dict):
            given = {name: value for name, value in given.items() if name in shape.fields}
        return shape.accept(given)

    return read
