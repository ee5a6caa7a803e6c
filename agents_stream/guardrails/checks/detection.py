"""Runs a detector over each text in a subject."""

import asyncio
from collections.abc import Sequence

from agents_stream.core.step import Step
from agents_stream.guardrails.checks.base import Hit, Inspector, Verdict
from agents_stream.guardrails.detectors.base import Match, Scanner
from agents_stream.guardrails.subject import Subject, is_within, texts


def inspector_of(scan: Scanner, paths: Sequence[str] = ()) -> Inspector:
    async def inspect(subject: Subject, step: Step) -> Verdict:
        chosen = [
            (path, text)
            for path, text in texts(subject)
            if text.strip() and (not paths or any(is_within(path, each) for each in paths))
        ]
        distinct = list({text for _, text in chosen})
        findings = dict(zip(distinct, await asyncio.gather(*map(scan, distinct)), strict=True))
        hits = [
            Hit(path, text, match)
            for path, text in chosen
            if (finding := findings[text]).triggered
            for match in finding.matches or [Match(0, len(text), "MATCH")]
        ]
        found = {
            f"{hit.match.type} from {hit.match.source}" if hit.match.source else hit.match.type
            for hit in hits
        }
        score = max((finding.score for finding in findings.values()), default=0)
        return Verdict(bool(hits), hits, f"it found {', '.join(sorted(found))}", score)

    return inspect
