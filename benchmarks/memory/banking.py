"""Memory on BANKING77. Each tenth's tickets are answered from examples drawn from the rest."""

import random
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.guardrails.data import read
from benchmarks.guardrails.figure import Figure
from benchmarks.memory.trials import (
    Labelled,
    Outcome,
    answered_and_right,
    folds,
    memory_of,
    tickets,
)

FOLDS = 10
PRECISIONS = {None: (0.9, 0.95, 0.97, 0.98, 0.99), 2000: (0.97,), 770: (0.97,)}
# Model-written, and meant for businesses other than this bank.
NEAR_MISSES = """Where is my pizza order?
I want to cancel my gym membership
My internet is down since Monday
How do I reset my router password?
My parcel has not arrived yet
Can I change my flight to Friday?
The shoes are too small, can I exchange them?
How do I delete my Facebook account?
My phone screen is cracked
I need a birthday card for my mum
The graphics card is not working
When does the swimming pool open?""".splitlines()


async def figures(folder: Path) -> list[Figure]:
    found = await _measure(tickets(folder), {}, None, [0.97])
    return answered_and_right("memory, BANKING77 at 0.97", found[0.97, "tickets"], (0.925, 0.965))


async def print_table(folder: Path) -> None:
    rows = tickets(folder)
    questions = [q for passage in read(folder, "retrieval.jsonl") for q in passage["questions"]]
    strangers = {"off_topic": questions, "near_miss": NEAR_MISSES}
    print(
        "| Examples | `precision` | Answered from memory | Of those, right "
        f"| Of {len(questions)} off-topic texts | Of {len(NEAR_MISSES)} near misses |"
    )
    print("|--:" * 6 + "|")
    for size, precisions in PRECISIONS.items():
        found = await _measure(rows, strangers, size, precisions)
        for precision in precisions:
            answered, right = answered_and_right("", found[precision, "tickets"])
            fooled = [found[precision, kind].count(False) / FOLDS for kind in strangers]
            print(
                f"| {size or len(rows) - len(rows) // FOLDS:,} | {precision} "
                f"| {answered.value:.1%} | {right.value:.1%} | {fooled[0]:g} | {fooled[1]:g} |",
                flush=True,
            )
    await _print_costs(rows)


async def _measure(
    rows: Sequence[Labelled],
    strangers: dict[str, list[str]],
    size: int | None,
    precisions: Sequence[float],
) -> dict[tuple[float, str], list[Outcome]]:
    """Returns the outcomes by precision and kind of text."""
    outcomes = defaultdict(list)
    for fold, (examples, held_out) in enumerate(folds(rows, FOLDS)):
        # Opened at the lowest precision, so that one look-up serves every threshold above it.
        memory = await memory_of(random.Random(fold).sample(examples, size or len(examples)), 0.5)
        thresholds = {p: memory.collection.fit.head.threshold(p) for p in precisions}
        asked = [(text, label, "tickets") for text, label in held_out]
        asked += [(text, None, kind) for kind, texts in strangers.items() for text in texts]
        vectors = await memory.vectors([text for text, *_ in asked])
        for vector, (text, label, kind) in zip(vectors, asked, strict=True):
            found = memory.collection.recall(vector, text)
            right = found.answer and found.answer.outputs["category"] == label
            for precision, threshold in thresholds.items():
                outcomes[precision, kind].append(right if found.confidence >= threshold else None)
    return outcomes


async def _print_costs(rows: Sequence[Labelled]) -> None:
    began = time.monotonic()
    memory = await memory_of(rows[500:], 0.97)
    print(f"\nOpening {len(rows) - 500:,} cached examples takes {time.monotonic() - began:.1f} s.")
    began = time.process_time()
    for text, _ in rows[:500]:
        await memory.recall(text)
    print(f"One look-up takes {(time.process_time() - began) * 2:.1f} ms of CPU.")
