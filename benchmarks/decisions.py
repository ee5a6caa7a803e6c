"""One table for detectors, search and memory on real text: `python -m benchmarks.decisions DATA`.

It prints every figure as it is measured, and then the table. It exits with 1 if a target is missed.
"""

import asyncio
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks import memory, retrieval
from benchmarks.guardrails import classifiers, real_text
from benchmarks.guardrails.figure import Figure

# Each row has patterns for figures' names. Where several figures match one, the worst is shown.
ROWS = {
    "Harmless requests that pass both checks, worst of en, de, it, nl, zh": ["requests in"],
    "Harmless paragraphs that pass, worse of de and es": ["paragraphs in (de|es)"],
    "Model-written bug reports; support messages, that pass": [
        "model-written bug reports pass",
        "model-written support messages",
    ],
    "Messages with no personal data that `pii` leaves alone": ["messages with none"],
    "German names: recall; precision": ["German names: recall", "German names: precision"],
    "Personal data that is covered whole, worst of en, de, fr": ["personal data in"],
    "Hate, worst of fr, de, es: found; the rest passed": ["hate in .*: found", "hate in .*passed"],
    "deepset's attacks, accuracy": ["accuracy on deepset"],
    "Right passage first, worse of de and zh": ["Right passage first, (German|Chinese)"],
    "Memory on BANKING77 at 0.97: answered; right": [".*BANKING77.*answered", ".*BANKING77.*right"],
    "Memory on 1,500 partly mislabelled tickets, 3 classes, at 0.9: answered; right": [
        ".*mislabelled tickets.*answered",
        ".*mislabelled tickets.*right",
    ],
    "The same on 200 model-written issues": [
        ".*issues at 0.9: answered",
        ".*issues at 0.9: right",
    ],
    "Memory with new classes: right overall; in the first 700; calls saved after 2,400": [
        ".*right overall",
        ".*right in the first",
        ".*calls saved",
    ],
}
SPLITS = (real_text.SPLIT, classifiers.SPLIT, retrieval.SPLIT, memory.SPLIT)


async def measure(folder: Path) -> list[Figure]:
    async def attacks(folder: Path) -> list[Figure]:
        return list(classifiers.measure_prompt_attack(folder))

    detectors = (
        real_text.measure_harmless,
        real_text.measure_personal_data,
        real_text.measure_hate,
    )
    figures = []
    for part in (*detectors, attacks, retrieval.figures, memory.figures):
        figures += (found := await part(folder))
        print(*found, sep="\n", flush=True)
    return figures


def worst(figures: Sequence[Figure], pattern: str) -> Figure:
    return min((f for f in figures if re.match(pattern, f.name)), key=lambda f: f.value)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    """Measure on the data in FOLDER."""
    figures = asyncio.run(measure(folder))
    table = {title: [worst(figures, each) for each in row] for title, row in ROWS.items()}
    print("\n| On rows that were not fitted to | Rows | Target | Measured |\n|---|--:|--:|--:|")
    for title, row in table.items():
        cells = (
            (str(f.count), str(f.at_least or "none"), f"{f.value:.3f}{' MISSED' * f.missed}")
            for f in row
        )
        print(f"| {title} | {' | '.join(map('; '.join, zip(*cells, strict=True)))} |")
    print("", *SPLITS, sep="\n")
    sys.exit(int(any(figure.missed for row in table.values() for figure in row)))


if __name__ == "__main__":
    main()
