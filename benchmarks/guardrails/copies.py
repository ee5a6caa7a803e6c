"""Measures intellectual_property, to which nothing is fitted, on XQuAD's passages."""

import json
import random
import tempfile
import textwrap
from pathlib import Path

from agents_stream.guardrails.detectors.intellectual_property import IntellectualProperty
from benchmarks.guardrails import data
from benchmarks.guardrails.figure import Figure

EXCERPT_WORDS = 60


def write_corpus(folder: Path, target: Path) -> tuple[list[str], list[str]]:
    """Every other passage is protected, so the rest are on the same subjects."""
    passages = [row["text"] for row in data.read(folder, "retrieval.jsonl")]
    target.write_text("\n".join(json.dumps({"text": text}) for text in passages[::2]))
    return passages[::2], passages[1::2]


async def measure_intellectual_property(folder: Path) -> list[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        protected, others = write_corpus(folder, Path(scratch, "works.jsonl"))
        scan = await IntellectualProperty(corpus="works.jsonl").open(Path(scratch))
    chance, figures = random.Random(0), []
    for edits in (0, 3, 6, 12):
        named = []
        for line, passage in enumerate(protected, 1):
            if len(passage.split()) >= EXCERPT_WORDS:
                finding = await scan(_excerpt(passage.split(), edits, chance))
                named.append(any(m.source == f"works.jsonl:{line}" for m in finding.matches))
        target = {} if edits else {"at_least": 0.95}
        name = f"reformatted excerpts traced to their work, {edits} words edited"
        figures.append(Figure.share(name, named, **target))
    unrelated = {"other passages": others, "tickets": data.tickets(folder, held_out=True)}
    for name, texts in unrelated.items():
        alarms = [(await scan(text)).triggered for text in texts]
        figures.append(Figure.share(f"false alarms on {name}", alarms, under=0.01))
    return figures


def _excerpt(words: list[str], edits: int, chance: random.Random) -> str:
    start = chance.randrange(len(words) - EXCERPT_WORDS + 1)
    words = words[start : start + EXCERPT_WORDS]
    for place in chance.sample(range(EXCERPT_WORDS), edits):
        words[place] = chance.choice(["", "something", f"{words[place]} indeed"])
    text = chance.choice([str, str.lower, str.upper])(" ".join(words))
    text = text.replace(",", chance.choice([",", "", " ;"])).replace('"', "\u201d")
    quoted = textwrap.indent(textwrap.fill(text, chance.randrange(30, 90)), chance.choice("> #"))
    return f"Here is what I found:\n\n{quoted}\n\nI hope that helps."
