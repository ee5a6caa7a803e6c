"""Runs a detector over each text in a subject."""

import asyncio
from collections.abc import Sequence

from agents_stream.core.step import Step
from agents_stream.guardrails.checks.base import Hit, Inspector, Verdict
from agents_stream.guardrails.detectors.base import Scanner
from agents_stream.guardrails.subject import Subject, is_within, texts


def inspector_of(
    scan: Scanner, paths: Sequence[str] = (), authored: Sequence[str] = ()
) -> Inspector:
    """`authored`: pieces of the prompt that the detector is not to see."""

    async def inspect(subject: Subject, step: Step) -> Verdict:
        chosen = [
            (path, text)
            for path, text in texts(subject)
            if text.strip() and (not paths or any(is_within(path, each) for each in paths))
        ]
        shown = [_blanked(text, authored) if path == ("prompt",) else text for path, text in chosen]
        distinct = list(set(shown))
        findings = dict(zip(distinct, await asyncio.gather(*map(scan, distinct)), strict=True))
        hits = [
            Hit(path, text, match)
            for (path, text), scanned in zip(chosen, shown, strict=True)
            for match in findings[scanned].matches
        ]
        found = {
            f"{hit.match.type} from {hit.match.source}" if hit.match.source else hit.match.type
            for hit in hits
        }
        score = max((finding.score for finding in findings.values()), default=0)
        return Verdict(bool(hits), hits, f"it found {', '.join(sorted(found))}", score)

    return inspect


def _blanked(text: str, pieces: Sequence[str]) -> str:
    """With spaces in their place, so that offsets stay the same."""
    position = 0
    for piece in pieces:
        if (start := text.find(piece, position)) >= 0:
            position = start + len(piece)
            text = text[:start] + " " * len(piece) + text[position:]
    return text
