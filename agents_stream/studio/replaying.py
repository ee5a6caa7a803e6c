"""Runs a replay of past events as a background job, whose comparisons are kept in memory."""

import asyncio
from contextlib import aclosing
from datetime import datetime
from typing import Literal, Self

from agents_stream.core.data import Data
from agents_stream.rollouts.differences import RunComparison
from agents_stream.rollouts.replay import Replay
from agents_stream.studio.errors import failure_of


class PastRuns(Data):
    """The finished runs that a window holds."""

    version: str
    """Of the saved flow, which they are run under."""
    since: datetime
    runs: int
    expired: int
    """Others, whose events are gone."""
    beyond_limit: int
    cut_at: datetime | None
    """Set if results from before this time may have expired too."""

    @classmethod
    def of(cls, past: Replay) -> Self:
        return cls(**vars(past) | {"version": past.flow.version, "runs": len(past.runs)})


ReplayState = Literal["running", "finished", "stopped", "over_budget", "failed"]


class ReplayJob:
    """Runs past events as shadows. However it ends, it keeps the comparisons that it has made."""

    def __init__(self, past: Replay, budget: float | None) -> None:
        self.flow = past.flow
        self.past = PastRuns.of(past)
        self.found: list[RunComparison] = []
        self.state: ReplayState = "running"
        self.error: str | None = None
        self.task = asyncio.create_task(self._run(past, budget))

    async def stop(self) -> None:
        if self.task.cancel():
            await asyncio.wait([self.task])
            self.state = "stopped"

    async def _run(self, past: Replay, budget: float | None) -> None:
        try:
            async with aclosing(past.shadow(budget, masked=True)) as comparisons:
                async for each in comparisons:
                    self.found.append(each)
        except Exception as error:
            self.state, self.error = "failed", failure_of("replay", error)
        else:
            self.state = "finished" if len(self.found) == len(past.runs) else "over_budget"
