"""Measures memory on rows that are not its examples: `python -m benchmarks.memory DATA_FOLDER`."""

from pathlib import Path

from benchmarks.guardrails.figure import Figure
from benchmarks.memory import banking, few_classes, languages, new_classes

SPLIT = (
    "Memory: each part of a set is answered from the other parts. BANKING77's training set is cut "
    "into tenths, and the other sets into fifths, with a request's translations in one part. "
    "New classes: 3,080 tickets arrive in turn, and the other tickets, less 15 of the 77 labels, "
    "are the examples; three draws. Real issues are not measured: the rows for few classes stand "
    "in for them."
)


async def figures(folder: Path) -> list[Figure]:
    """Returns memory's figures for the shared data in `folder`, with their targets."""
    return [
        *await banking.figures(folder),
        *await few_classes.figures(folder),
        *await new_classes.figures(folder),
        *await languages.figures(folder),
    ]
