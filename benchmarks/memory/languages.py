"""Examples in one language, and requests in five. No request's translation is an example."""

from collections import defaultdict
from pathlib import Path

from benchmarks.guardrails.data import read
from benchmarks.guardrails.figure import Figure
from benchmarks.memory.trials import answered_and_right, folds, memory_of, outcomes

FOLDS = 5
PRECISION = 0.97
EXAMPLES_IN = ("en", "de")


async def figures(folder: Path) -> list[Figure]:
    # Each language has the same requests, in the same order.
    requests = defaultdict(list)
    for row in read(folder, "requests.jsonl"):
        requests[row["language"]].append((row["text"], row["category"]))
    found = []
    for source in EXAMPLES_IN:
        results = defaultdict(list)
        for fold, (examples, _) in enumerate(folds(requests[source], FOLDS)):
            memory = await memory_of(examples, PRECISION)
            for language, rows in requests.items():
                results[language] += await outcomes(memory, rows[fold::FOLDS])
        for language, each in results.items():
            name = f"memory, {language} from {source} examples at {PRECISION}"
            found += answered_and_right(name, each)
    return found
