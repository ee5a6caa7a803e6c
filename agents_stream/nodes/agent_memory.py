"""How an agent uses its memory: to answer, to prompt its model, and to learn."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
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
from agents_stream.nodes.agent_examples import FewShot, PromptBoilerplate
from agents_stream.steps.context import Usage
from agents_stream.steps.examples import MAX_EXAMPLE_CHARS, Example, Source
from agents_stream.steps.step import Step

if TYPE_CHECKING:
    from agents_stream.grounding.memory.audits import Guess
    from agents_stream.grounding.memory.collection import Recall
    from agents_stream.grounding.memory.memory import Memory

TRACED_EXAMPLES = 3
_ATTRIBUTE = "agents_stream.memory."


class Memories(dict[str, "Memory"]):
    """A flow's open memories, by node. The runtime adds newly learnt examples to them."""


@dataclass(frozen=True)
class Advice:
    """What memory says about one prompt."""

    settled: dict[str, Json] = field(default_factory=dict)
    """The outputs that it is sure of: none, all, or those that the `writer` doesn't write."""
    examples: list[Message] = field(default_factory=list)
    """Turns to put before the prompt. A last one from the user is a preface to the prompt."""
    guess: "Guess | None" = None
    """Its best guess, sure or not, if audits are to compare that with the model's answer."""


class AgentMemory:
    """Connects one agent to its memory, and masks the examples that it stores or shows."""

    def __init__(self, memory: "Memory", prompt: Template, anonymizer: Anonymizer) -> None:
        from agents_stream.grounding.memory.audits import Audits

        self.memory = memory
        self._settings = memory.settings
        self._outputs = memory.outputs
        self._boilerplate = PromptBoilerplate(prompt)
        self._anonymizer = anonymizer
        self._masked: dict[str, Example] = {}
        precision = self._settings.precision
        self._audits = (
            Audits(memory.node, precision) if precision and self._settings.audit else None
        )
        self.written = {n: kind for n, kind in self._outputs.items() if n not in memory.labels}
        """The outputs that memory leaves to a model."""
        self._for_model = FewShot(self._boilerplate, self._outputs)
        self._for_writer = FewShot(self._boilerplate, self.written)

    async def load_file(self) -> None:
        """Loads the examples in the memory's file, if it has one. Raises FileError."""
        if self.memory.file:
            await self.memory.load(await self._rows_of(self.memory.file))

    async def lessons_in(self, path: Path, tenant: str | None = None) -> list[Example]:
        """Returns a file's rows as examples that a person answered. Raises FileError."""
        rows = await self._rows_of(path)
        return [await self._example(*row, "person", None, tenant) for row in rows]

    async def recall(self, step: Step, prompt: str) -> Advice:
        """Returns the outputs that memory is sure of, and examples for a model that writes any."""
        if not (text := self._text_of(prompt)):
            return Advice()
        with step.spans.record("recall", {}) as span:
            found = await self.memory.recall(text, step.context.origin.tenant)
            found, guess = self._apply_audits(found)
            settled = self._labels_in(found.answer.outputs) if found.answer else {}
            source = ("writer" if self.written else "memory") if settled else "model"
            used = [
                (example, near)
                for example, near in found.neighbours
                if not settled or self._labels_in(example.outputs) == settled
            ][: TRACED_EXAMPLES if source == "memory" else self._settings.in_prompt]
            if found.doubt == "stopped":  # audits dispute these, and the model is to judge them
                used = []
            shown = [(await self.shown(example), near) for example, near in used]
            facts = {
                "source": source,
                "doubt": found.doubt,
                "confidence": round(found.confidence, 3),
                "threshold": round(min(found.threshold, 1), 3),
                "decided_by": found.decided_by,
                "language": found.language,
                "examples": [
                    {"id": e.id, "source": e.source, "similarity": round(near, 3)}
                    | {"text": clip(e.text, 200), "outputs": e.outputs}
                    for e, near in shown
                ],
            }
            span.attributes = {_ATTRIBUTE + key: value for key, value in facts.items()}
        if source == "memory":
            step.usage += Usage(memory_answers=1)
            return Advice(settled, [], guess)
        # The nearest comes last, where a model heeds it most.
        examples = [example for example, _ in reversed(shown)]
        if settled:
            step.usage += Usage(memory_settled=1)
            return Advice(settled, self._for_writer.turns(examples), guess)
        few_shot = self._for_model
        return Advice({}, few_shot.turns(examples) + few_shot.preface(examples), guess)

    async def audit(self, step: Step, model: Model, request: Request, advice: Advice) -> None:
        """For a sample of memory's answers, asks the model too and records whether it agrees.

        The model gets no examples and no tools, and memory's answer stands either way.
        """
        if not self._is_sampled(step):
            return
        theirs = None
        with suppress(RunError, ValueError), step.spans.record("audit", {}) as span:
            reply = await traced_call(model, request, step)
            theirs = Shape(object_of(self._outputs, others=True)).accept(read_json(reply.text))
            agrees = self._labels_in(theirs) == advice.settled
            span.attributes[f"{_ATTRIBUTE}agrees"] = agrees
            if not self.written:  # `audits` is a part of `memory_answers`
                step.usage += Usage(audits=1, audits_agreed=agrees)
        if theirs and advice.guess:
            self.compare(step, advice, theirs)
            # Only the labels, since no guardrail has seen what else it wrote.
            await self.learn(step, request.messages[-1].text, self._labels_in(theirs), "model")

    def compare(self, step: Step, advice: Advice, output: Mapping[str, Json]) -> None:
        """Tells the audits whether the model's output is what memory had guessed."""
        if self._audits and advice.guess and output.keys() >= set(self.memory.labels):
            agreed = as_text(self._labels_in(output)) == advice.guess.label
            self._audits.judge(advice.guess, agreed=agreed, is_sampled=self._is_sampled(step))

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
        has_room = len(self.memory.examples) < self._settings.max_examples
        if source == "model" and not (self._settings.learn_from_model and has_room):
            return
        answers = {name: value for name, value in output.items() if self.memory.fits(name, value)}
        text = self._text_of(mask_known(prompt, step.masks))
        if text and len(as_text(answers)) <= MAX_EXAMPLE_CHARS:
            answers = mask_known(answers, step.masks)
            run_id, tenant = step.context.run_id, step.context.origin.tenant
            step.learned.append(await self._example(text, answers, source, run_id, tenant))

    def _apply_audits(self, found: "Recall") -> "tuple[Recall, Guess | None]":
        """Withholds an answer that the audits speak against. They never overrule a person."""
        from agents_stream.grounding.memory.audits import Guess

        if not (self._audits and found.guess) or found.decided_by == "person":
            return found, None
        label = as_text(self._labels_in(found.guess.outputs))
        self._audits.note(guess := Guess(label, found.confidence, bool(found.answer)))
        if found.answer and label in self._audits.stopped:
            return found.withheld("stopped"), guess
        if found.answer and found.confidence < self._audits.threshold:
            return found.withheld("tightened", self._audits.threshold), guess
        return found, guess

    def _is_sampled(self, step: Step) -> bool:
        return int(step.key("audit")[:8], 16) < self._settings.audit * 2**32

    def _labels_in(self, outputs: Mapping[str, Json]) -> dict[str, Json]:
        return {name: outputs[name] for name in self.memory.labels}

    async def _example(
        self,
        text: str,
        answers: dict[str, Json],
        source: Source,
        run_id: str | None,
        tenant: str | None,
    ) -> Example:
        text, answers = await self._anonymizer.mask(text), await self._masked_answers(answers)
        return Example.learned(self.memory.node, text, answers, source, run_id, tenant)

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

    async def shown(self, example: Example) -> Example:
        """Returns an example fit for a prompt or a trace. A file's rows are masked only here."""
        if example.source != "file":
            return example
        if example.id not in self._masked:
            text = await self._anonymizer.mask(example.text)
            changes = {"text": text, "outputs": await self._masked_answers(example.outputs)}
            self._masked[example.id] = example.model_copy(update=changes)
        return self._masked[example.id]
