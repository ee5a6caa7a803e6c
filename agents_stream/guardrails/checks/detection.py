"""Runs a detector over each text in the content that a guardrail checks."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path as Folder

from agents_stream.guardrails.checks.base import Hit, Inspector, Verdict
from agents_stream.guardrails.detectors.base import Detector, Finding
from agents_stream.guardrails.detectors.pii import Pii
from agents_stream.guardrails.detectors.recognizer import NAMED
from agents_stream.guardrails.masks import KnownValues
from agents_stream.guardrails.subject import ERROR, WRAPPER, Path, Subject, cue_at, is_within, texts
from agents_stream.steps.step import Step

# Entity types that may be recognisable only by a nearby word or key.
_BY_CUE = {"BANK_ACCOUNT", "ROUTING_NUMBER", "SWIFT", "SSN", "ITIN", "PASSPORT", "DRIVING_LICENCE"}
_BY_CUE |= {"ID_NUMBER", "BIRTH_DATE", "PHONE", "SECRET"}


async def open_inspector(
    detector: Detector,
    folder: Folder,
    paths: Sequence[str] = (),
    authored: Sequence[str] = (),
    *,
    masks: bool = False,
) -> Inspector:
    """Open a detector, and return a function that scans each text under `paths`.

    `authored` holds the flow author's own pieces of the prompt, which are not scanned.
    """
    scan: Callable[..., Awaitable[Finding]] = await detector.open(folder)
    is_pii = isinstance(detector, Pii)
    recalled = _BY_CUE & detector.counted_at(NAMED) if isinstance(detector, Pii) else set()

    def is_chosen(path: Path) -> bool:
        # An error or a result that is only a text has no fields, but may well quote one.
        is_whole = not paths or (masks and path in ((ERROR,), (WRAPPER,)))
        return is_whole or any(is_within(path, each) for each in paths)

    def shown_as(path: Path, text: str) -> tuple[str, ...]:
        if is_pii:
            return text, "" if text == path[-1] else cue_at(path)
        return (_blanked(text, authored) if path == ("prompt",) else text,)

    async def inspect(subject: Subject, step: Step) -> Verdict:
        chosen = [(path, text) for path, text in texts(subject) if text.strip() and is_chosen(path)]
        shown = [shown_as(path, text) for path, text in chosen]
        distinct = list(set(shown))
        scans = await asyncio.gather(*(scan(*each) for each in distinct))
        findings = dict(zip(distinct, scans, strict=True))
        hits = [
            Hit(path, text, match)
            for (path, text), scanned in zip(chosen, shown, strict=True)
            for match in findings[scanned].matches
        ]
        if known := {value: kind for value, kind in step.matched.items() if kind in recalled}:
            hits += _in_prompts(chosen, KnownValues(known, whole_words=True))
        found = {
            f"{hit.match.type} from {hit.match.source}" if hit.match.source else hit.match.type
            for hit in hits
        }
        score = max([0, *(each.score for each in scans), *(hit.match.score for hit in hits)])
        warning = " ".join(sorted({each.warning for each in scans if each.warning})) or None
        return Verdict(bool(hits), hits, f"it found {', '.join(sorted(found))}", score, warning)

    return inspect


def _in_prompts(chosen: Sequence[tuple[Path, str]], known: KnownValues) -> Iterator[Hit]:
    """Find known values in prompts, where they lack the key that first identified them."""
    for path, text in chosen:
        if path[0] in ("prompt", "system"):
            yield from (Hit(path, text, replace(m, score=NAMED)) for m in known.find(text))


def _blanked(text: str, pieces: Sequence[str]) -> str:
    """The text with these pieces replaced by spaces, so that offsets stay the same."""
    position = 0
    for piece in pieces:
        if (start := text.find(piece, position)) >= 0:
            position = start + len(piece)
            text = text[:start] + " " * len(piece) + text[position:]
    return text
