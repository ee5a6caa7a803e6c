"""One measured figure, and its target."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    count: int
    """How many rows or spans it rests on."""
    at_least: float | None = None
    under: float | None = None

    @classmethod
    def share(cls, name: str, outcomes: Collection[bool], **target: float) -> "Figure":
        return cls(name, sum(outcomes) / len(outcomes), len(outcomes), **target)

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.under is not None and self.value >= self.under)

    def __str__(self) -> str:
        target = f"at least {self.at_least}" if self.at_least else ""
        target = f"under {self.under}" if self.under else target
        verdict = "MISSED" if self.missed else ""
        line = f"  {self.name:<58}{self.value:>9.4f}  n={self.count:<6} {target} {verdict}"
        return line.rstrip()
