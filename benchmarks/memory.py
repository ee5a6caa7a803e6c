"""Measures memory on BANKING77: `python -m benchmarks.memory DATA_FOLDER`.

Each fold's tickets are answered from examples drawn from the other folds.
"""

import asyncio
import csv
import json
import random
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from agents_stream.grounding.memory.memory import Memory
from agents_stream.grounding.memory.settings import MemorySettings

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


async def measure(rows, strangers, size):
    outputs = {"category": {"enum": sorted({label for _, label in rows})}}
    counts = defaultdict(Counter)
    for fold in range(FOLDS):
        examples = [row for index, row in enumerate(rows) if index % FOLDS != fold]
        examples = random.Random(fold).sample(examples, size or len(examples))
        # Opened at the lowest precision, so that one recall serves every threshold above it.
        memory = await Memory.open("bench", MemorySettings(precision=0.5), outputs, Path())
        await memory.load([(text, {"category": label}) for text, label in examples])
        thresholds = {p: memory.collection.calibration.threshold(p) for p in PRECISIONS[size]}
        asked = [(text, "answered", label) for text, label in rows[fold::FOLDS]] + strangers
        vectors = await memory.vectors([text for text, *_ in asked])
        for vector, (_, kind, label) in zip(vectors, asked, strict=True):
            found = memory.collection.recall(vector)
            for precision, threshold in thresholds.items():
                if found.answer and found.confidence >= threshold:
                    counts[precision][kind] += 1
                    counts[precision]["right"] += found.answer.outputs["category"] == label
    for precision, count in sorted(counts.items()):
        print(
            f"| {len(examples):,} | {precision} | {count['answered'] / len(rows):.1%} "
            f"| {count['right'] / count['answered']:.1%} "
            f"| {count['off_topic'] / FOLDS:g} | {count['near_miss'] / FOLDS:g} |",
            flush=True,
        )
    return memory


async def main(folder):
    with (folder / "banking77.csv").open(newline="") as file:
        rows = [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]
    random.Random(0).shuffle(rows)
    passages = map(json.loads, (folder / "retrieval.jsonl").read_text().splitlines())
    questions = [question for passage in passages for question in passage["questions"]]
    strangers = [(text, "off_topic", None) for text in questions]
    strangers += [(text, "near_miss", None) for text in NEAR_MISSES]
    print(
        "| Examples | `precision` | Answered from memory | Of those, right "
        f"| Of {len(questions)} off-topic texts | Of {len(NEAR_MISSES)} near misses |"
    )
    print("|--:" * 6 + "|")
    full, *_ = [await measure(rows, strangers, size) for size in PRECISIONS]
    began = time.process_time()
    for text, _ in rows[:500]:
        await full.recall(text)
    print(f"\nOne recall takes {(time.process_time() - began) * 2:.1f} ms of CPU.")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
