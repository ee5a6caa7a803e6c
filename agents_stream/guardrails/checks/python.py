"""The `python` check."""

import asyncio
from copy import deepcopy

from agents_stream.core.resources import Resources
from agents_stream.functions.function import Function
from agents_stream.guardrails.checks.base import Check, Hit, Inspector, Verdict
from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.subject import Subject, texts
from agents_stream.steps.step import Step

SECONDS = 60


class PythonCheck(Check):
    """Your function, sync or async, which is given the content as a dict.

    It returns `False` or `None` to pass. To trigger, it returns `True`, a reason, or a list of
    the strings that it objects to, which `mask` and `filter` then act on.
    """

    function: Function
    """`module:name`, from the flow's folder."""

    async def open(self, resources: Resources) -> Inspector:
        return self._inspect

    async def _inspect(self, subject: Subject, step: Step) -> Verdict:
        async with step.driver.crash_guard(), asyncio.timeout(SECONDS):
            said = await self.function(deepcopy(subject))
        default = f"{self.function.reference} objected"
        if isinstance(said, bool | str | None):
            return Verdict(bool(said), reason=said if isinstance(said, str) else default)
        if not (isinstance(said, list) and all(isinstance(each, str) for each in said)):
            raise TypeError(f"it returned a {type(said).__name__}, not a bool, str or list of str")
        hits = [
            Hit(path, text, Match(start, start + len(part), "MATCH"))
            for path, text in texts(subject)
            for part in filter(None, said)
            if (start := text.find(part)) >= 0
        ]
        return Verdict(bool(said), hits, default)
