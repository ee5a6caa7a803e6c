"""Which guardrails stand between a file and a model."""

from collections.abc import Sequence
from dataclasses import replace

from agents_stream.guardrails.checks.python import PythonCheck
from agents_stream.guardrails.checks.rule import Rule
from agents_stream.guardrails.guardrail import Guardrail, Stage
from agents_stream.guardrails.screen import Rail, Screen


class Gate:
    """`rails` are the tool's own, and its agent's for tools and for model calls."""

    def __init__(self, rails: Sequence[Rail]) -> None:
        self.instruction = Screen.of(rails, "llm", "pre", "tool")
        self.answer = Screen.of(rails, "llm", "post", "tool")
        # A file is an argument by reference, and a written cell is a result by reference.
        self.content = _widened(self.instruction, rails, "pre")
        self.cells = _widened(self.answer, rails, "post")
        masking = [rail for rail in self.content.rails if rail.declared.action == "mask"]
        self.quotes = replace(self.content, rails=masking)

    @property
    def protects_content(self) -> bool:
        return any(rail.declared.action != "log" for rail in self.content.rails)


def _widened(screen: Screen, rails: Sequence[Rail], stage: Stage) -> Screen:
    chosen = [
        rail
        for rail in rails
        if rail.declared.applies("llm", stage, "tool")
        or (rail.declared.applies("tool", stage, "tool") and _reads_any_text(rail.declared))
    ]
    return replace(screen, rails=chosen)


def _reads_any_text(guardrail: Guardrail) -> bool:
    """Others are written for certain fields. A function is taken to be."""
    check = guardrail.settings
    if isinstance(check, Rule) and any(each.field for each in check.all_conditions):
        return False
    return not (guardrail.paths or guardrail.drop or isinstance(check, PythonCheck))
