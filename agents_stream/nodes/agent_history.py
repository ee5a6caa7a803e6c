"""An agent's `history`: its earlier exchanges under the run's conversation key."""

from dataclasses import dataclass

from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import secrets
from agents_stream.guardrails.masks import placeholders_in
from agents_stream.models.chat import Message
from agents_stream.steps.context import Exchange
from agents_stream.steps.step import Step

MAX_EXCHANGES = 100
MAX_TEXT_CHARS = 16_000


@dataclass(frozen=True)
class Unmasking:
    """Says whether any node of the flow restores placeholders."""

    is_used: bool


@dataclass(frozen=True)
class AgentHistory:
    length: int
    unmasking: Unmasking

    def turns(self, step: Step) -> list[Message]:
        snapshot = step.context.conversation
        exchanges = snapshot.history.get(step.node, []) if snapshot else []
        return [
            message
            for each in exchanges[-self.length :]
            for message in (Message("user", each.prompt), Message("assistant", each.answer))
        ]

    def add(self, step: Step, prompt: str, answer: str) -> None:
        if prompt.strip() and answer.strip():  # providers refuse an empty turn
            step.exchange = Exchange(prompt=_stored(prompt), answer=_stored(answer))

    def check_placeholders(self, step: Step, written: Json, turns: list[Message]) -> None:
        """Raises ValueError if the model uses an earlier run's, which nothing could restore."""
        if turns and self.unmasking.is_used:
            earlier = placeholders_in([turn.text for turn in turns]) - step.masks.keys()
            if used := earlier & placeholders_in(written):
                raise ValueError(
                    f"{min(used)} is from an earlier message, and its value is no longer known. "
                    "Leave it out, or ask for the value again"
                )


def _stored(text: str) -> str:
    if len(text := secrets.hide(text)) <= MAX_TEXT_CHARS:
        return text
    half = MAX_TEXT_CHARS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out.]\n{text[-half:]}"
