"""Measures memory on BANKING77: `python -m benchmarks.memory DATA_FOLDER`.

Each fold's tickets are answered from examples drawn from the other folds.
"""

import asyncio
import csv
import json
import random
import sys
import time
from pathlib import Path

from agents_stream.grounding.memory.memory import Memory
from agents_stream.grounding.memory.settings import MemorySettings

FOLDS = 10
CURVE = (0.9, 0.95, 0.97, 0.98, 0.99)
TRIALS = [(None, precision) for precision in CURVE] + [(2000, 0.97), (770, 0.97)]


async def trial(rows, strangers, size, precision):
    outputs = {"category": {"enum": sorted({label for _, label in rows})}}
    answered = right = strays = 0
    for fold in range(FOLDS):
        examples = [row for index, row in enumerate(rows) if index % FOLDS != fold]
        examples = random.Random(fold).sample(examples, size or len(examples))
        memory = await Memory.open("bench", MemorySettings(precision=precision), outputs, Path())
        await memory.load([(text, {"category": label}) for text, label in examples])
        unseen = rows[fold::FOLDS]
        vectors = await memory.vectors([text for text, _ in unseen])
        for vector, (_, label) in zip(vectors, unseen, strict=True):
            if answer := memory.collection.recall(vector).answer:
                answered += 1
                right += answer.outputs["category"] == label
        strays += sum(
            bool(memory.collection.recall(v).answer) for v in await memory.vectors(strangers)
        )
    print(
        f"| {len(examples):,} | {precision} | {answered / len(rows):.1%} | {right / answered:.1%} "
        f"| {strays / FOLDS:g} of {len(strangers)} |",
        flush=True,
    )
    return memory


async def main(folder):
    with (folder / "banking77.csv").open(newline="") as file:
        rows = [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]
    random.Random(0).shuffle(rows)
    passages = map(json.loads, (folder / "retrieval.jsonl").read_text().splitlines())
    strangers = [question for passage in passages for question in passage["questions"]]
    print(
        "| Examples | `precision` | Answered from memory | Of those, right | Off-topic answered |"
    )
    print("|---|---|---|---|---|")
    full, *_ = [await trial(rows, strangers, size, precision) for size, precision in TRIALS]
    began = time.process_time()
    for text, _ in rows[:500]:
        await full.recall(text)
    print(f"\nOne recall takes {(time.process_time() - began) * 2:.1f} ms of CPU.")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
