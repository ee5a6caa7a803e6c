"""One entry under `guardrails:`: a check, where it applies, and the action on a match."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import PlainValidator, ValidationInfo, model_validator

from agents_stream.core.component import Component, Duration
from agents_stream.core.jsonio import Json
from agents_stream.core.registry import PluginKind, Registry
from agents_stream.core.wording import suggest
from agents_stream.guardrails.checks.base import Check
from agents_stream.guardrails.checks.judge import Judge
from agents_stream.guardrails.checks.plugin import guard_check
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
    """What to look for: one of the checks below, or a plugin's."""
    scope: Scope | None = None
    """On an agent: `agent` (the default), `llm` or `tool`, for each of its tools."""
    stage: Stage | Literal["both"] = "both"
    """`pre`, `post` or `both`."""
    action: Literal["log", "block", "mask", "filter", "escalate"] = "block"
    """`log`, `block`, `mask`, `filter` or `escalate`."""
    name: str | None = None
    """What traces and messages call it. By default, the name of the check."""
    paths: list[str] = []
    """For detectors, such as `pii`: only these fields are scanned."""
    drop: list[str] = []
    """For `filter`: the fields to drop. By default, those in which the check matched."""
    assignee: str | None = None
    """For `escalate`: who is asked to decide."""
    timeout: Duration | None = None
    """For `escalate`: with no decision in this time, the run is blocked."""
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
        """Raise ValueError for a path that names no field, since it would let everything pass.

        `fields` holds the names of the content's fields at each stage, or None if they are unknown.
        """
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


_SHARED_KEYS = tuple(key for key in Guardrail.known_keys() if key != "settings")
GUARDRAIL_CHECKS: Registry[Check | Detector] = Registry(
    "guardrail",
    CHECKS,
    PluginKind("check", (Check, Detector), guard_check, reserved_keys=_SHARED_KEYS),
    key="check",
)


def _read(given: Json, info: ValidationInfo) -> Guardrail:
    kind = GUARDRAIL_CHECKS.choose(given, _SHARED_KEYS)
    given = (
        info.context.mend_keys(given, [*_SHARED_KEYS, *kind.known_keys()])
        if info.context
        else dict(given)
    )
    own = {key: given.pop(key) for key in _SHARED_KEYS if key in given}
    settings = kind.model_validate(given, context=info.context)
    return Guardrail.model_validate(own | {"settings": settings})


AnyGuardrail: TypeAlias = Annotated[Guardrail, PlainValidator(_read)]
