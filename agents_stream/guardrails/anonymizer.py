"""Masks text that outlives its run, such as a memory's examples. Nothing can restore it."""

from collections.abc import Iterable
from typing import TypeVar, cast

from agents_stream.core import clock
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.secrets import secrets
from agents_stream.guardrails.chain import GuardrailChain, LoadedGuardrail
from agents_stream.guardrails.guardrail import Guardrail
from agents_stream.guardrails.masks import PLACEHOLDER
from agents_stream.guardrails.subject import map_texts
from agents_stream.steps.context import Origin, RunContext, Usage
from agents_stream.steps.step import Driver, Step

Value = TypeVar("Value")


class Anonymizer:
    """Applies an agent's masking guardrails, with placeholders that have no number."""

    def __init__(self, chain: GuardrailChain, resources: Resources) -> None:
        self._chain = chain
        self._resources = resources

    @classmethod
    async def open(cls, guardrails: Iterable[Guardrail], resources: Resources) -> "Anonymizer":
        """Loads every guardrail that masks, and ignores its scope, stage and paths."""
        masking = [g.model_copy(update={"paths": []}) for g in guardrails if g.action == "mask"]
        loaded = [await LoadedGuardrail.open(declared, resources) for declared in masking]
        return cls(GuardrailChain("llm", "pre", loaded), resources)

    async def mask(self, value: Value) -> Value:
        """Returns the value with matches and secrets replaced. Raises RunError if a check fails."""
        # Use a throwaway run context, so that no real run's placeholders stand for these values.
        scratch = RunContext(
            run_id="",
            flow_version="",
            started_at=clock.now(),
            origin=Origin(),
            vars={},
            usage=Usage(),
        )
        step = Step("", "", "agent", scratch, self._resources, Driver())
        masked = await self._chain.apply(step, "example", {"prompt": secrets.hide_within(value)})
        return cast(Value, unnumbered(masked["prompt"]))


def unnumbered(value: Json) -> Json:
    """`<EMAIL_1>` becomes `<EMAIL>`, which stands for nothing in any run."""
    return map_texts(value, lambda text: PLACEHOLDER.sub(r"<\1>", text))
