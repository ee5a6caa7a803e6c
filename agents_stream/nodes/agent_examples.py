"""How memory's examples relate to an agent's prompt, and how they are shown to its model."""

from collections.abc import Mapping, Sequence

from agents_stream.core.fields import Schema, Shape, object_of
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.wording import clip
from agents_stream.expressions.templates import Template
from agents_stream.models.chat import Message
from agents_stream.steps.examples import Example

SHOWN_CHARS = 1500
_PARTIAL = "For reference, similar past cases, each with part of its answer:"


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


class FewShot:
    """Turns examples into earlier turns, for a model that is asked for `outputs`."""

    def __init__(self, boilerplate: PromptBoilerplate, outputs: Mapping[str, Schema]) -> None:
        self._boilerplate = boilerplate
        self._shape = Shape(object_of(outputs)) if outputs else None

    def turns(self, examples: Sequence[Example]) -> list[Message]:
        """Returns two turns for each example whose answer fits the model's schema."""
        return [
            turn
            for example in examples
            if (answer := self._answer_in(example)) is not None
            for turn in (
                Message("user", self._boilerplate.around(clip(example.text, SHOWN_CHARS))),
                Message("assistant", answer),
            )
        ]

    def preface(self, examples: Sequence[Example]) -> list[Message]:
        """Returns a message that lists the other examples. As turns, a model would copy them."""
        lines = [
            f"- {as_text([clip(example.text, SHOWN_CHARS)])[1:-1]} had {_in_words(example.outputs)}"
            for example in examples
            if self._answer_in(example) is None
        ]
        text = "\n".join([_PARTIAL, *lines, "", "Now answer this one in full."])
        return [Message("user", text)] if lines else []

    def _answer_in(self, example: Example) -> str | None:
        if not self._shape:
            return as_text(example.outputs["content"])
        given = {name: v for name, v in example.outputs.items() if name in self._shape.fields}
        try:
            return as_text(self._shape.accept(given)) if given else None
        except ValueError:
            return None


def _in_words(outputs: Mapping[str, Json]) -> str:
    return ", ".join(f"{name}: {clip(as_text(v), SHOWN_CHARS)}" for name, v in outputs.items())
