"""How an agent uses its memory: to answer, to prompt its model, and to learn."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agents_stream.core.errors import RunError
from agents_stream.core.fields import Shape, object_of
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.wording import clip
from agents_stream.expressions.templates import Template
from agents_stream.grounding.memory.settings import is_label
from agents_stream.guardrails.anonymizer import Anonymizer, unnumbered
from agents_stream.guardrails.masks import mask_known
from agents_stream.models.chat import Message, Request, read_json
from agents_stream.models.model import Model
from agents_stream.models.tracing import traced_call
from agents_stream.steps.context import Usage
from agents_stream.steps.examples import MAX_EXAMPLE_CHARS, Example, Source
from agents_stream.steps.step import Step

if TYPE_CHECKING:
    from agents_stream.grounding.memory.memory import Memory

SHOWN_CHARS = 1500
TRACED_EXAMPLES = 3
_ATTRIBUTE = "agents_stream.memory."


class Memories(dict[str, "Memory"]):
    """A flow's open memories, by node. The runtime adds newly learnt examples to them."""


class PromptBoilerplate:
    """The fixed text around a prompt's data. Left in, it would make all prompts look alike."""

    def __init__(self, prompt: Template) -> None:
        has_data = any(not isinstance(part, str) for part in prompt.parts)
        self._before = prompt.prefix if has_data else ""
        self._after = last if has_data and isinstance(last := prompt.parts[-1], str) else ""

    def strip(self, text: str) -> str:
        bare = text.strip().removeprefix(self._before.strip()).removesuffix(self._after.strip())
        return bare.strip()

    def around(self, text: str) -> str:
        return f"{self._before}{text}{self._after}"


class AgentMemory:
    """Connects one agent to its memory, and masks the examples that it stores or shows."""

    def __init__(self, memory: "Memory", prompt: Template, anonymizer: Anonymizer) -> None:
        self.memory = memory
        self._settings = memory.settings
        self._outputs = memory.outputs
        self._boilerplate = PromptBoilerplate(prompt)
        self._anonymizer = anonymizer
        self._masked: dict[str, Example] = {}

    async def load_file(self) -> None:
        """Loads the examples in the memory's file, if it has one. Raises FileError."""
        if self.memory.file:
            await self.memory.load(await self._rows_of(self.memory.file))

    async def lessons_in(self, path: Path) -> list[Example]:
        """Returns a file's rows as examples that a person answered. Raises FileError."""
        return [await self._example(*row, "person", None) for row in await self._rows_of(path)]

    async def recall(self, step: Step, prompt: str) -> tuple[Message | None, list[Message]]:
        """Returns an answer from memory, or else None and the nearest examples as few-shot
        turns."""
        if not (text := self._text_of(prompt)):
            return None, []
        with step.spans.record("recall", {}) as span:
            found = await self.memory.recall(text)
            answer, used = found.answer, found.neighbours[: self._settings.in_prompt]
            if answer:
                agreeing = [each for each in found.neighbours if each[0].outputs == answer.outputs]
                used = agreeing[:TRACED_EXAMPLES]
            shown = [(await self._shown(example), near) for example, near in used]
            facts = {
                "source": "memory" if answer else "model",
                "doubt": found.doubt,
                "confidence": round(found.confidence, 3),
                "threshold": round(min(self.memory.collection.threshold, 1), 3),
                "examples": [
                    {"id": e.id, "source": e.source, "similarity": round(near, 3)}
                    | {"text": clip(e.text, 200), "outputs": e.outputs}
                    for e, near in shown
                ],
            }
            span.attributes = {_ATTRIBUTE + key: value for key, value in facts.items()}
        if answer:
            step.usage += Usage(memory_answers=1)
            return Message("assistant", as_text(answer.outputs)), []
        # The nearest comes last, where a model heeds it most.
        return None, [turn for example, _ in reversed(shown) for turn in self._turns(example)]

    async def audit(self, step: Step, model: Model, request: Request, answer: Message) -> None:
        """For a sample of memory's answers, asks the model too and records whether it agrees.

        The model gets no examples and no tools, and memory's answer stands either way.
        """
        if int(step.key("audit")[:8], 16) >= self._settings.audit * 2**32:
            return
        ours = read_json(answer.text)
        with suppress(RunError, ValueError), step.spans.record("audit", {}) as span:
            reply = await traced_call(model, request, step)
            theirs = Shape(object_of(self._outputs, others=True)).accept(read_json(reply.text))
            agrees = all(theirs[name] == value for name, value in ours.items())
            span.attributes[f"{_ATTRIBUTE}agrees"] = agrees
            step.usage += Usage(audits=1, audits_agreed=agrees)

    def outputs_in_decision(self, asked: Mapping[str, Json], decision: Json) -> dict[str, Json]:
        """Returns the outputs that a person gave: as approved arguments, outcome or fields."""
        if decision.get("timed_out", True):
            return {}
        outcome = decision.get("outcome")
        named = [name for name, kind in self._outputs.items() if outcome in kind.get("enum", ())]
        given = [asked] * (outcome == "approve") + [{named[0]: outcome} if len(named) == 1 else {}]
        return {
            name: value
            for values in (*given, decision.get("fields", {}))
            for name, value in values.items()
            if self.memory.fits(name, value)
        }

    async def learn(self, step: Step, prompt: str, output: dict[str, Json], source: Source) -> None:
        """Adds the prompt and its output to `step.learned`, if the settings and sizes allow."""
        has_room = len(self.memory.collection) < self._settings.max_examples
        if source == "model" and not (self._settings.learn_from_model and has_room):
            return
        answers = {name: value for name, value in output.items() if self.memory.fits(name, value)}
        text = self._text_of(mask_known(prompt, step.masks))
        if text and len(as_text(answers)) <= MAX_EXAMPLE_CHARS:
            answers = mask_known(answers, step.masks)
            step.learned.append(await self._example(text, answers, source, step.context.run_id))

    async def _example(
        self, text: str, answers: dict[str, Json], source: Source, run_id: str | None
    ) -> Example:
        text, answers = await self._anonymizer.mask(text), await self._masked_answers(answers)
        return Example.learned(self.memory.node, text, answers, source, run_id)

    async def _masked_answers(self, answers: dict[str, Json]) -> dict[str, Json]:
        free = {name: v for name, v in answers.items() if not is_label(self._outputs.get(name, {}))}
        return answers | await self._anonymizer.mask(free) if free else answers

    async def _rows_of(self, path: Path) -> list[tuple[str, dict[str, Json]]]:
        rows = await asyncio.to_thread(self._settings.usable_rows, path, self._outputs)
        return [(self._boilerplate.strip(text), answers) for text, answers in rows]

    def _text_of(self, prompt: str) -> str:
        """Returns the prompt's data as memory compares it, or "" if it is too long."""
        text = str(unnumbered(self._boilerplate.strip(prompt)))
        return text if len(text) <= MAX_EXAMPLE_CHARS else ""

    async def _shown(self, example: Example) -> Example:
        """Returns an example fit for a prompt or a trace. A file's rows are not masked until
        now."""
        if example.source != "file":
            return example
        if example.id not in self._masked:
            text = await self._anonymizer.mask(example.text)
            changes = {"text": text, "outputs": await self._masked_answers(example.outputs)}
            self._masked[example.id] = example.model_copy(update=changes)
        return self._masked[example.id]

    def _turns(self, example: Example) -> tuple[Message, Message]:
        asked = self._boilerplate.around(clip(example.text, SHOWN_CHARS))
        answer = example.outputs if self._outputs else example.outputs["content"]
        return Message("user", asked), Message("assistant", as_text(answer))
