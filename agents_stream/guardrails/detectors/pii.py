"""The `pii` check."""

from collections.abc import Awaitable
from functools import partial
from math import inf
from pathlib import Path
from typing import Annotated, Literal, Protocol, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from agents_stream.guardrails.detectors.base import (
    Detector,
    Finding,
    Match,
    Threshold,
    without_stalling,
)

EntityName = Literal[
    "PERSON",
    "ADDRESS",
    "EMAIL",
    "PHONE",
    "CREDIT_CARD",
    "IBAN",
    "SWIFT",
    "ROUTING_NUMBER",
    "BANK_ACCOUNT",
    "SSN",
    "ITIN",
    "PASSPORT",
    "DRIVING_LICENCE",
    "ID_NUMBER",
    "BIRTH_DATE",
    "IP_ADDRESS",
    "COORDINATES",
    "SECRET",
    "DATE",
    "URL",
]
Entity = Annotated[EntityName, BeforeValidator(lambda name: str(name).upper())]
DEFAULT_ENTITIES = [name for name in get_args(EntityName) if name not in ("DATE", "URL")]


class CuedScanner(Protocol):
    def __call__(self, text: str, cue: str = "") -> Awaitable[Finding]:
        """Scans a text. `cue` is what its JSON key says that it is: see keys.py."""


class Pii(Detector):
    """Personal data and secrets."""

    entities: Annotated[list[Entity], Field(min_length=1)] = DEFAULT_ENTITIES
    """What to look for: all but DATE and URL if not set. Only PERSON and ADDRESS need a model."""
    threshold: Threshold = 0.5
    """The score, above 0 and up to 1, from which a match counts."""
    thresholds: dict[Entity, Threshold] = {}
    """Replaces `threshold` for single entities."""

    @model_validator(mode="after")
    def _thresholds_take_effect(self) -> Self:
        for name in self.thresholds:
            if name not in self.entities:
                raise ValueError(
                    f"{name} has a threshold, but is not looked for. Add it to `entities`"
                )
        return self

    def counted_at(self, score: float) -> set[str]:
        """Returns the entities whose threshold this score reaches."""
        return {
            each for each in self.entities if score >= self.thresholds.get(each, self.threshold)
        }

    async def open(self, folder: Path) -> CuedScanner:
        from agents_stream.guardrails.detectors.patterns import PatternScan

        limits: dict[str, float] = {
            name: self.thresholds.get(name, self.threshold) for name in self.entities
        }
        tag = None
        if modelled := [limits[name] for name in ("PERSON", "ADDRESS") if name in limits]:
            from agents_stream.guardrails.detectors.trained import open_taggers

            tag = await open_taggers(min(modelled))

        def counts(match: Match) -> bool:
            return match.score >= limits.get(match.type, inf)

        async def scan(text: str, cue: str = "") -> Finding:
            read = partial(PatternScan, requested=self.entities, cue=cue)
            patterns = await without_stalling(read, text)
            tagged = Finding.of([])
            if tag:
                # Fold full stops as the other checks do, so that all share one encoder pass.
                tagged = await tag(patterns.plain.replace("。", "."), patterns.taken())
            matches = [*patterns.candidates, *tagged.matches]
            located = await without_stalling(lambda _: patterns.locate(matches, counts), text)
            return Finding.of(located, warning=tagged.warning)

        return scan
