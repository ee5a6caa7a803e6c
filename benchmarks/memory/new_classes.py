"""A flow whose examples lack a fifth of its traffic's classes. Its model is always right."""

import csv
import random
import tempfile
from pathlib import Path

from agents_stream.testing import FlowTester, ScriptedModel
from benchmarks.guardrails.figure import Figure
from benchmarks.memory.trials import Labelled, tickets

DRAWS = 3
TRAFFIC = 3080
MISSING_LABELS = 15
EARLY, LATE = 700, 2400


async def figures(folder: Path) -> list[Figure]:
    draws = [await _run(tickets(folder), seed) for seed in range(DRAWS)]
    right = [is_right for draw in draws for is_right, _ in draw]
    early = [is_right for draw in draws for is_right, _ in draw[:EARLY]]
    saved = [is_saved for draw in draws for _, is_saved in draw[LATE:]]
    right_anyway, saved_anyway = zip(*await _run(tickets(folder), 0, lacking=0), strict=True)
    return [
        Figure.share("memory, new classes: right overall", right, at_least=0.96),
        Figure.share(f"memory, new classes: right in the first {EARLY}", early, at_least=0.93),
        Figure.share(f"memory, new classes: calls saved after {LATE:,}", saved, at_least=0.75),
        Figure.share("memory, the same with no class lacking: right", right_anyway),
        Figure.share("memory, the same with no class lacking: saved", saved_anyway),
    ]


async def _run(
    rows: list[Labelled], seed: int, lacking: int = MISSING_LABELS
) -> list[tuple[bool, bool]]:
    """Returns whether each ticket's answer was right, and whether it took no model call."""
    chance, labels = random.Random(seed), sorted({label for _, label in rows})
    missing = set(chance.sample(labels, lacking))
    chance.shuffle(rows)
    traffic, truth = rows[:TRAFFIC], dict(rows)
    model = ScriptedModel(lambda call: {"category": truth[call.request.messages[-1].text]})
    with tempfile.TemporaryDirectory() as temporary:
        past = Path(temporary) / "past.csv"
        with past.open("w", encoding="utf-8", newline="") as file:
            examples = [row for row in rows[TRAFFIC:] if row[1] not in missing]
            csv.writer(file).writerows([("text", "category"), *examples])
        async with FlowTester(_flow(past, labels), model=model) as tester:
            results = [await tester.run({"text": text}) for text, _ in traffic]
    return [
        (result.output["category"] == label, not result.usage.model_calls)
        for result, (_, label) in zip(results, traffic, strict=True)
    ]


def _flow(past: Path, labels: list[str]) -> dict:
    memory = {"examples": str(past), "precision": 0.97, "audit": 0.05, "learn_from_model": True}
    agent = {
        "type": "agent",
        "prompt": "{{ $vars.start.output.text }}",
        "outputs": {"category": {"type": "string", "enum": labels}},
        "memory": memory,
    }
    models = {"default": {"provider": "openai", "model": "any"}}
    return {"name": "new_classes", "models": models, "nodes": {"classify": agent}}
