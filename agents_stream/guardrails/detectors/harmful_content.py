"""The `harmful_content` check."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from agents_stream.core.wording import suggest
from agents_stream.guardrails.detectors.base import Scanner, Threshold
from agents_stream.guardrails.detectors.classifier import Classifier, Scores, scanner
from agents_stream.guardrails.detectors.windows import windows

Category = Literal["hate", "self_harm", "sexual", "violence"]
CATEGORIES: tuple[Category, ...] = get_args(Category)


class HarmfulContent(Classifier):
    """Hate and harassment, self-harm, sexual content and violence."""

    categories: Annotated[list[Category], Field(min_length=1)] = list(CATEGORIES)
    """The kinds of harm to look for."""
    thresholds: dict[str, Threshold] = {}
    """Replaces `threshold` for single categories, or for single `labels` of a `model`."""

    @model_validator(mode="after")
    def _settings_take_effect(self) -> Self:
        if self.model and "categories" in self.model_fields_set:
            raise ValueError("a `model` has `labels` in place of `categories`. Leave those out")
        known = self.labels or self.categories
        for name in self.thresholds:
            if name not in known:
                fix = suggest(name, known)
                raise ValueError(f"'{name}' has a threshold, but is not looked for. {fix}")
        return self

    async def open(self, folder: Path) -> Scanner:
        from agents_stream.guardrails.detectors.trained import open_scanner

        counted = dict.fromkeys(self.labels or self.categories, self.threshold)
        thresholds = {**counted, **self.thresholds}
        if classify := await self._open_model(folder):
            return scanner(classify, windows, thresholds)
        return await open_scanner("harmful_content", interpret, thresholds)


def interpret(probabilities: list[float]) -> Scores:
    """Turns the head's probabilities (each category, then any harm) into category scores.

    The two estimates of harm are averaged, which ranks better than either. The likeliest category
    gets that score, and the others get it in proportion.
    """
    *each, any_kind = probabilities
    harm = (any_kind + 1 - math.prod(1 - chance for chance in each)) / 2
    top = max(*each, 1e-9)
    return {name: harm * chance / top for name, chance in zip(CATEGORIES, each, strict=True)}
