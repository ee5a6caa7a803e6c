"""Guards the code of check plugins, so that a fault in one names it and lets nothing pass."""

from collections.abc import Awaitable
from copy import deepcopy
from typing import Any

from agents_stream.core.plugins import Plugin, expect
from agents_stream.guardrails.checks.base import Check, Inspector, Verdict
from agents_stream.guardrails.detectors.base import Detector, Finding, Match, Scanner
from agents_stream.guardrails.subject import Subject, texts
from agents_stream.steps.step import Step


async def guard_check(
    plugin: Plugin, check: Check | Detector, opening: Awaitable[Inspector | Scanner]
) -> Inspector | Scanner:
    opened: Any = await plugin.open(opening)

    async def scan(text: str) -> Finding:
        with plugin.running():
            finding = expect(await opened(text), Finding, "a Finding")
            for match in finding.matches:
                _check_span(match, text)
            return finding

    async def inspect(subject: Subject, step: Step) -> Verdict:
        async with step.driver.crash_guard():
            with plugin.running():
                verdict = expect(await opened(deepcopy(subject), step), Verdict, "a Verdict")
                present = set(texts(subject)) if verdict.hits else ()
                for hit in verdict.hits:
                    if (tuple(hit.path), hit.text) not in present:  # it would mask nothing
                        raise ValueError(f"a Hit's `text` is not the whole text at {hit.path}")
                    _check_span(hit.match, hit.text)
                return verdict

    return scan if isinstance(check, Detector) else inspect


def _check_span(match: Match, text: str) -> None:
    """A span outside the text would mask nothing, and the text would pass as masked."""
    if not 0 <= match.start < match.end <= len(text):
        raise ValueError(
            f"it matched {match.start} to {match.end} in a text of {len(text)} characters"
        )
