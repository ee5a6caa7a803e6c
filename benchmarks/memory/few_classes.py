"""Memory on long or noisy texts in a few classes. These sets stand in for a real bug tracker."""

import random
from pathlib import Path

from benchmarks.guardrails.data import read, sections
from benchmarks.guardrails.figure import Figure
from benchmarks.memory.trials import (
    Labelled,
    answered_and_right,
    folds,
    memory_of,
    outcomes,
    tickets,
)

FOLDS = 5
MAX_CHARS = 700
PRECISION = 0.9
# The targets are for this many real issues.
ISSUES = 1500
TARGETS = (0.35, 0.88)


async def figures(folder: Path) -> list[Figure]:
    sets = {
        "model-written issues": _issues(),
        "moderated posts": _posts(folder),
        "mislabelled tickets": _noisy_tickets(folder),
    }
    found = []
    for name, rows in sets.items():
        rows = [(text[:MAX_CHARS], label) for text, label in rows]
        random.Random(0).shuffle(rows)
        results = []
        for examples, asked in folds(rows, FOLDS):
            results += await outcomes(await memory_of(examples, PRECISION), asked)
        targets = TARGETS if len(rows) == ISSUES else (None, None)
        found += answered_and_right(f"memory, {name} at {PRECISION}", results, targets)
    return found


def _issues() -> list[Labelled]:
    """Model-written and model-labelled. They are few, and cleaner than real ones."""
    written = sections("issues.txt")
    return [(text, kind) for kind in ("bug", "feature", "question") for text in written[kind]]


def _posts(folder: Path) -> list[Labelled]:
    """Real texts on any subject, as harmful or not. Like an issue's kind, that is not its topic."""
    rows = read(folder, "harmful.jsonl")
    return [(r["text"], str(r["label"])) for r in rows if r["source"] == "openai_moderation"]


def _noisy_tickets(folder: Path) -> list[Labelled]:
    """1,500 tickets in three arbitrary groups of labels.

    One in 20 gets a group at random, and so does every ticket of a quarter of the labels.
    """
    chance, rows = random.Random(0), tickets(folder)[:ISSUES]
    labels = sorted({label for _, label in rows})
    groups = {label: chance.choice("abc") for label in labels}
    vague = set(chance.sample(labels, len(labels) // 4))
    return [
        (text, chance.choice("abc") if label in vague or chance.random() < 0.05 else groups[label])
        for text, label in rows
    ]
