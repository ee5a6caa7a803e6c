"""What the memory benchmarks share: their rows, their folds, and a memory that holds examples."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents_stream.grounding.memory.memory import Memory
from agents_stream.grounding.memory.settings import MemorySettings
from benchmarks.guardrails.data import read
from benchmarks.guardrails.figure import Figure

Labelled = tuple[str, str]
Outcome = bool | None
"""Whether memory's answer was right, or None if it gave none."""


def tickets(folder: Path) -> list[Labelled]:
    """BANKING77's training set, shuffled."""
    rows = [(row["text"].strip(), row["category"]) for row in read(folder, "banking77.csv")]
    random.Random(0).shuffle(rows)
    return rows


def folds(rows: Sequence, count: int) -> Iterator[tuple[list, Sequence]]:
    """Yields the examples and the rows to ask about, for each fold."""
    for fold in range(count):
        yield [row for index, row in enumerate(rows) if index % count != fold], rows[fold::count]


async def memory_of(examples: Sequence[Labelled], precision: float) -> Memory:
    outputs = {"category": {"enum": sorted({label for _, label in examples})}}
    memory = await Memory.open("bench", MemorySettings(precision=precision), outputs, Path())
    await memory.load([(text, {"category": label}) for text, label in examples])
    return memory


async def outcomes(memory: Memory, rows: Sequence[Labelled]) -> list[Outcome]:
    answers = [(await memory.recall(text)).answer for text, _ in rows]
    return [
        answer and answer.outputs["category"] == label
        for answer, (_, label) in zip(answers, rows, strict=True)
    ]


def answered_and_right(
    name: str, found: Sequence[Outcome], targets: tuple[float | None, float | None] = (None, None)
) -> list[Figure]:
    given = [each for each in found if each is not None]
    return [
        Figure(f"{name}: answered", len(given) / len(found), len(found), targets[0]),
        Figure(f"{name}: right", sum(given) / max(len(given), 1), len(given), targets[1]),
    ]
