"""Finds personal data before the `pii` guardrail does, so that no earlier trace shows it."""

from collections.abc import Iterable

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.wording import describe
from agents_stream.guardrails.chain import note_matches
from agents_stream.guardrails.checks.base import Hit, Inspector, Verdict
from agents_stream.guardrails.checks.detection import open_inspector
from agents_stream.guardrails.detectors.keys import names_data
from agents_stream.guardrails.detectors.patterns import find_patterns
from agents_stream.guardrails.detectors.pii import Pii
from agents_stream.guardrails.guardrail import Guardrail
from agents_stream.guardrails.subject import cue_at, texts, wrap
from agents_stream.steps.step import Step


class Lookahead:
    """Runs the `pii` checks of later nodes on a value now, only to hide matches in traces."""

    def __init__(self, inspectors: Iterable[Inspector] = ()) -> None:
        self._inspectors = list(inspectors)
        self.is_active = bool(self._inspectors)

    @classmethod
    async def open(cls, ahead: Iterable[Guardrail], resources: Resources) -> "Lookahead":
        """Loads each distinct `pii` check among the guardrails `ahead`."""
        checks = {
            g.settings.model_dump_json(): g.settings for g in ahead if isinstance(g.settings, Pii)
        }
        return cls([await open_inspector(check, resources.folder) for check in checks.values()])

    async def learn(self, step: Step, value: Json) -> None:
        """Records the value's personal data in `step.matched`. Raises RunError if a check fails."""
        for inspect in self._inspectors:
            try:
                note_matches(step, await inspect(wrap(value), step))
            except Exception as error:
                raise RunError(
                    "guardrail_error", f"The pii check failed: {describe(error)}"
                ) from error


def note_named(step: Step, value: Json) -> None:
    """Records values that only their key identifies, to find them later in a prompt without it."""
    hits = [
        Hit(path, text, match)
        for path, text in texts(wrap(value))
        if text != path[-1] and names_data(cue := cue_at(path))
        for match in find_patterns(text, cue)
    ]
    note_matches(step, Verdict(bool(hits), hits))
