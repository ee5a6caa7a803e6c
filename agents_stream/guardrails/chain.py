"""Runs the guardrails of one scope and stage in order, and carries out their actions."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agents_stream.core import clock
from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.fields import Schema
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.log import log
from agents_stream.core.resources import Resources
from agents_stream.core.wording import describe
from agents_stream.guardrails import masks
from agents_stream.guardrails.checks.base import Inspector, Verdict
from agents_stream.guardrails.checks.detection import open_inspector
from agents_stream.guardrails.checks.judge import Judge
from agents_stream.guardrails.detectors.base import Detector
from agents_stream.guardrails.detectors.prompt_attack import PromptAttack
from agents_stream.guardrails.guardrail import Guardrail, Scope, Stage
from agents_stream.guardrails.subject import Subject, dotted, is_within, walk, without
from agents_stream.steps.context import Held
from agents_stream.steps.outcomes import Hold, Question
from agents_stream.steps.spans import Span
from agents_stream.steps.step import Step

_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
}
_NOT_EDITABLE = ("inputs", "system")
_HELD = {
    ("agent", "pre"): "the input of",
    ("agent", "post"): "the answer of",
    ("llm", "pre"): "a request to the model in",
    ("llm", "post"): "a reply of the model in",
    ("tool", "pre"): "a call of '{tool}' in",
    ("tool", "post"): "a result of '{tool}' in",
}


@dataclass(frozen=True)
class LoadedGuardrail:
    """A guardrail's declaration, and its check, loaded and ready to run."""

    declared: Guardrail
    inspect: Inspector

    @classmethod
    async def open(
        cls, declared: Guardrail, resources: Resources, authored: Sequence[str] = ()
    ) -> "LoadedGuardrail":
        """Loads the check. Raises SetupError.

        `authored` is the prompt's fixed text, which `prompt_attack` would mistake for an attack.
        """
        if not isinstance(check := declared.settings, Detector):
            return cls(declared, await check.open(resources))
        hidden = authored if isinstance(check, PromptAttack) else ()
        inspect = await open_inspector(
            check, resources.folder, declared.paths, hidden, masks=declared.action == "mask"
        )
        return cls(declared, inspect)


@dataclass(frozen=True)
class GuardrailChain:
    """The guardrails that apply at one scope and stage, such as before each model call."""

    scope: Scope
    stage: Stage
    guardrails: Sequence[LoadedGuardrail] = ()
    before_models: Sequence[LoadedGuardrail] = ()
    """The masks for every model call. They also apply to what a `judge` is sent."""
    tool: str = ""
    """The name of the action that it guards, for the person who is asked."""

    @classmethod
    def of(
        cls,
        guardrails: Sequence[LoadedGuardrail],
        scope: Scope,
        stage: Stage,
        default: Scope = "agent",
    ) -> "GuardrailChain":
        """Selects the guardrails that apply. `default` is the scope of those that name none."""
        masking = [each for each in guardrails if each.declared.action == "mask"]
        return cls(
            scope,
            stage,
            [each for each in guardrails if each.declared.applies(scope, stage, default)],
            [each for each in masking if each.declared.applies("llm", "pre", default)],
        )

    def holds(self, step: Step, point: Json) -> bool:
        """Whether the subject at `point` was saved for a person, and need not be made again."""
        return bool(step.held) and self._slot(point) in step.held

    async def apply(
        self,
        step: Step,
        point: Json,
        subject: Subject,
        declared: Mapping[str, Schema] | None = None,
    ) -> Subject:
        """Returns the subject after every guardrail has checked, masked or filtered it.

        `point` identifies this use of the chain within the step, so that it can resume after a
        person's decision. That person's edit must fit the `declared` fields.

        Raises RunBlocked on a block, Hold to ask a person, or RunError if a check fails.
        """
        if not (self.guardrails or step.held):
            return subject
        slot, first = self._slot(point), 0
        if held := step.held.get(slot):
            # No answer means that a crash came before the question was sent, so that guardrail runs
            # again.
            subject, first = _after_decision(held), held.index + (held.answer is not None)
        for index, guardrail in list(enumerate(self.guardrails))[first:]:
            label = guardrail.declared.label
            subject = (await step.show("guardrail", "before", label, subject)).value
            verdict = await self._inspect(guardrail, subject, step)
            found = {"triggered": verdict.triggered, "reason": verdict.reason * verdict.triggered}
            if not (await step.show("guardrail", "after", label, found)).value["triggered"]:
                continue
            match guardrail.declared.action:
                case "block":
                    raise RunBlocked(
                        "guardrail", f"{self._name(guardrail)} blocked the run: {verdict.reason}"
                    )
                case "mask":
                    subject = self._masked(guardrail, subject, verdict, step)
                case "filter":
                    subject = self._filtered(guardrail, subject, verdict)
                case "escalate":
                    step.held[slot] = Held(index=index, subject=subject)
                    question = self._question(guardrail, subject, verdict, declared or {}, step)
                    raise Hold(slot, question)
                case "log":
                    where = {"node": step.node, "scope": self.scope, "stage": self.stage}
                    log.info(
                        "guardrail matched", guardrail=label, run_id=step.context.run_id, **where
                    )
        if held:
            step.held[slot] = Held(index=len(self.guardrails), subject=subject)
        return subject

    async def _inspect(self, guardrail: LoadedGuardrail, subject: Subject, step: Step) -> Verdict:
        """Runs one check, and records a span if it triggers or has a warning."""
        if isinstance(guardrail.declared.settings, Judge) and self.before_models:
            subject = await GuardrailChain("llm", "pre", self.before_models).apply(
                step, "judge", subject
            )
        started_at, began = clock.now(), time.perf_counter()
        try:
            verdict = await guardrail.inspect(subject, step)
        except RunBlocked:
            raise
        except (Exception, SystemExit) as error:
            raise self._check_failed(
                guardrail, getattr(error, "message", None) or describe(error)
            ) from error
        attributes: dict[str, Json] = {}
        if verdict.triggered:
            removes = guardrail.declared.action in ("mask", "filter")
            hits = [hit for hit in verdict.hits if removes or not hit.is_label]
            note_matches(step, replace(verdict, hits=hits))
            attributes = {
                "agents_stream.guardrail.check": guardrail.declared.check,
                "agents_stream.guardrail.scope": self.scope,
                "agents_stream.guardrail.stage": self.stage,
                "agents_stream.guardrail.action": guardrail.declared.action,
                "agents_stream.guardrail.score": round(verdict.score, 3),
                "agents_stream.guardrail.types": sorted({hit.match.type for hit in verdict.hits}),
                "agents_stream.guardrail.fields": sorted(
                    {dotted(hit.path) for hit in verdict.hits}
                )[:20],
                "agents_stream.guardrail.reason": verdict.reason,
            }
        if verdict.warning:
            attributes["agents_stream.warning"] = verdict.warning
        if attributes:
            took = round((time.perf_counter() - began) * 1000, 3)
            name = f"guardrail {guardrail.declared.label}"
            step.spans.append(
                Span(name=name, started_at=started_at, duration_ms=took, attributes=attributes)
            )
        return verdict

    def _masked(
        self, guardrail: LoadedGuardrail, subject: Subject, verdict: Verdict, step: Step
    ) -> Subject:
        if not verdict.hits:
            raise self._check_failed(
                guardrail,
                "it did not say what to mask. Return a list of strings, or from a plugin `hits`",
            )
        return masks.mask(subject, verdict.hits, step)

    def _filtered(self, guardrail: LoadedGuardrail, subject: Subject, verdict: Verdict) -> Subject:
        paths = {hit.path for hit in verdict.hits}
        if drop := guardrail.declared.drop:
            paths = {
                path for path, _ in walk(subject) if any(is_within(path, each) for each in drop)
            }
        elif not paths:
            raise self._check_failed(guardrail, "it did not say what to drop. Add `drop`")
        return without(subject, paths)  # type: ignore[no-any-return]

    def _question(
        self,
        guardrail: LoadedGuardrail,
        subject: Subject,
        verdict: Verdict,
        fields: Mapping[str, Schema],
        step: Step,
    ) -> Question:
        declared = guardrail.declared
        held = f"{_HELD[self.scope, self.stage].format(tool=self.tool)} '{step.node}'"
        editable = {
            name: _edit_schema(fields.get(name), value)
            for name, value in subject.items()
            if value is not None
            and not (self.scope != "tool" and self.stage == "pre" and name in _NOT_EDITABLE)
        }
        return Question(
            deadline=clock.time() + declared.timeout if declared.timeout else None,
            name=declared.label,
            description="Let the content go on, as it is or with other values, or reject it.",
            details={
                "question": f"The guardrail '{declared.label}' holds {held}: {verdict.reason}",
                "content": subject,
            },
            outcomes={"approve": "continue", "edit": "continue", "reject": "end"},
            fields=editable,
            assignee=declared.assignee,
            priority="normal",
        )

    def _slot(self, point: Json) -> str:
        return f"g{stable_id(self.scope, self.stage, point)[:10]}"

    def _name(self, guardrail: LoadedGuardrail) -> str:
        return f"The guardrail '{guardrail.declared.label}' ({self.scope}, {self.stage})"

    def _check_failed(self, guardrail: LoadedGuardrail, cause: str) -> RunError:
        return RunError(
            "guardrail_error", f"{self._name(guardrail)} failed, so nothing passed it: {cause}"
        )


def _edit_schema(declared: Schema | None, value: Json) -> Schema:
    # A `$ref` would point outside this field's schema.
    usable = declared and '"$ref"' not in as_text(declared)
    return (declared if declared and usable else {"type": _JSON_TYPES[type(value)]}) | {
        "default": value
    }


def _after_decision(held: Held) -> Subject:
    """Returns a held subject with the person's edits. Raises RunBlocked if it may not go on."""
    if held.answer is None:
        return held.subject
    if held.answer.status != "succeeded":
        raise RunBlocked("escalation_timeout", "Nobody decided in time on what a guardrail held.")
    decision = held.answer.output
    if decision["outcome"] == "reject":
        raise RunBlocked(
            "rejected", f"{decision['by'] or 'A person'} rejected what a guardrail held."
        )
    return held.subject | dict(decision["fields"])


def note_matches(step: Step, verdict: Verdict) -> None:
    """Records matches for the run's traces and errors to hide, but not booleans or amounts."""
    for hit in verdict.hits:
        plain = hit.value in ("true", "false") or (
            len(hit.value) < 7 and hit.value.replace(".", "").isdigit()
        )
        if hit.value.strip() and not plain:
            step.matched[hit.value] = hit.match.type
            if hit.match.decoded:
                step.matched[hit.match.decoded] = hit.match.type
