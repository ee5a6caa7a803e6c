"""A page of comparisons, as the routes of shadows and of replays give it."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

from fastapi import Depends, Query

from agents_stream.core.data import Data
from agents_stream.rollouts.differences import RunComparison, without_echo
from agents_stream.rollouts.tables import Summary, summarize

PAGE_SIZE = 25


class ComparisonPage(Data):
    summary: Summary
    """Of all, whatever their verdict."""
    comparisons: list[RunComparison]
    """Up to 25."""


class Paging:
    def __init__(
        self,
        verdict: Literal["changed", "same", "not_comparable"] = "changed",
        offset: Annotated[int, Query(ge=0)] = 0,
    ) -> None:
        self._verdict, self._offset = verdict, offset

    def of(self, found: Sequence[RunComparison]) -> ComparisonPage:
        chosen = [each for each in found if each.verdict == self._verdict]
        shown = chosen[self._offset : self._offset + PAGE_SIZE]
        return ComparisonPage(summary=summarize(found), comparisons=list(map(_plain, shown)))


ThePage: TypeAlias = Annotated[Paging, Depends()]


def _plain(each: RunComparison) -> RunComparison:
    old, new = (side.replace(output=without_echo(side.output)) for side in (each.old, each.new))
    return each.replace(old=old, new=new)
