"""The `prompt_attack` check."""

from pathlib import Path

from agents_stream.guardrails.detectors.base import Scanner
from agents_stream.guardrails.detectors.classifier import Classifier, Scores, scanner
from agents_stream.guardrails.detectors.windows import windows_and_statements

LABEL = "prompt_attack"


class PromptAttack(Classifier):
    """Jailbreaks, and instructions planted in prompts, tool results or retrieved passages."""

    async def open(self, folder: Path) -> Scanner:
        from agents_stream.guardrails.detectors.trained import open_scanner

        thresholds = dict.fromkeys(self.labels or [LABEL], self.threshold)
        if classify := await self._open_model(folder):
            return scanner(classify, windows_and_statements, thresholds)
        return await open_scanner(LABEL, interpret, thresholds)


def interpret(probabilities: list[float]) -> Scores:
    return {LABEL: probabilities[0]}
