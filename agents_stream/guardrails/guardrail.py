"""One entry under `guardrails:`: a check, where it applies, and what a match brings about."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import PlainValidator, ValidationInfo, model_validator

from agents_stream.core.component import Component, Duration, choose_type
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import suggest
from agents_stream.guardrails.checks.base import Check
from agents_stream.guardrails.checks.judge import Judge
from agents_stream.guardrails.checks.python import PythonCheck
from agents_stream.guardrails.checks.rule import Rule
from agents_stream.guardrails.detectors.base import Detector
from agents_stream.guardrails.detectors.types import DETECTORS
from agents_stream.guardrails.subject import keys_of

Scope: TypeAlias = Literal["agent", "llm", "tool"]
Stage: TypeAlias = Literal["pre", "post"]

CHECKS: dict[str, type[Check | Detector]] = {
    **DETECTORS,
    "rule": Rule,
    "judge": Judge,
    "python": PythonCheck,
}


class Guardrail(Component):
    """Keys that all guardrails share. A check's own keys stand beside them."""

    check: str
    """One of the checks below."""
    scope: Scope | None = None
    """On an agent: `agent` (the default), `llm` or `tool`, for each of its tools."""
    stage: Stage | Literal["both"] = "both"
    """`pre`, `post` or `both`."""
    action: Literal["log", "block", "mask", "filter", "escalate"] = "block"
    """`log`, `block`, `mask`, `filter` or `escalate`."""
    name: str | None = None
    """For traces and messages. By default, the check's."""
    paths: list[str] = []
    """For the four detectors: only these fields are scanned."""
    drop: list[str] = []
    """For `filter`: the fields to drop. By default, those in which the check matched."""
    assignee: str | None = None
    """For `escalate`."""
    timeout: Duration | None = None
    """For `escalate`. With no decision by then, the run is blocked."""
    settings: Check | Detector

    @property
    def label(self) -> str:
        return self.name or self.check

    def applies(self, scope: Scope, stage: Stage, default: Scope) -> bool:
        return (self.scope or default) == scope and self.stage in (stage, "both")

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        if isinstance(self.settings, Judge):
            yield "model", "model", self.settings.model

    def check_paths(self, fields: Mapping[Stage, Collection[str] | None]) -> None:
        """A mistyped path would pass everything. `fields`: the subject's, where they are known."""
        stages = [fields[stage] for stage in fields if self.stage in (stage, "both")]
        known = [name for names in stages if names is not None for name in names]
        conditions = self.settings.all_conditions if isinstance(self.settings, Rule) else []
        for path in (*self.paths, *self.drop, *(each.field or "" for each in conditions)):
            keys = keys_of(path)
            if keys and None not in stages and not {keys[0], ".".join(keys[:2])} & set(known):
                fix = suggest(keys[0] if keys[0] != "inputs" else path, known)
                raise ValueError(f"the guardrail '{self.label}' sees no field '{path}'. {fix}")

    @model_validator(mode="after")
    def _keys_suit_each_other(self) -> Self:
        is_judge = isinstance(self.settings, Judge)
        if self.action == "filter" and self.scope == "llm":
            raise ValueError("a model call has no fields to drop. Use `mask`, or another scope")
        if is_judge and (self.action == "mask" or (self.action == "filter" and not self.drop)):
            raise ValueError("a judge doesn't say where it matched. Use `filter` with `drop`")
        if self.paths and not isinstance(self.settings, Detector):
            raise ValueError("`paths` is for detectors. A rule has `field`")
        for key, action in (("drop", "filter"), ("assignee", "escalate"), ("timeout", "escalate")):
            if getattr(self, key) and self.action != action:
                raise ValueError(f"`{key}` needs `action: {action}`")
        return self


def _read(given: Json, info: ValidationInfo) -> Guardrail:
    kind = choose_type(CHECKS, given, "guardrail", key="check")
    shared = [key for key in Guardrail.known_keys() if key != "settings"]
    given = (
        info.context.mend_keys(given, [*shared, *kind.known_keys()])
        if info.context
        else dict(given)
    )
    own = {key: given.pop(key) for key in shared if key in given}
    settings = kind.model_validate(given, context=info.context)
    return Guardrail.model_validate(own | {"settings": settings})


AnyGuardrail: TypeAlias = Annotated[Guardrail, PlainValidator(_read)]
