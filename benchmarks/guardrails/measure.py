"""Prints the detectors' figures beside their targets."""

import asyncio
import inspect
import sys
from pathlib import Path

import click

from benchmarks.guardrails import classifiers, copies, everyday, personal_data, real_text

PARTS = {
    "cost": everyday.measure_cost,
    "pii": personal_data.measure_pii,
    "presidio": personal_data.measure_presidio,
    "harmful_content": classifiers.measure_harmful_content,
    "prompt_attack": classifiers.measure_prompt_attack,
    "alarms": everyday.measure_alarms,
    "harmless": real_text.measure_harmless,
    "hate": real_text.measure_hate,
    "foreign_attacks": real_text.measure_foreign_attacks,
    "personal_data": real_text.measure_personal_data,
    "intellectual_property": copies.measure_intellectual_property,
}


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)), help="Run just this part.")
def measure(folder: Path, only: tuple[str, ...]) -> None:
    """Measure the detectors on the data in FOLDER. Exits with 1 if a target is missed."""
    missed = False
    for name in only or PARTS:
        click.echo(name)
        figures = PARTS[name](folder)
        for figure in asyncio.run(figures) if inspect.iscoroutine(figures) else figures:
            click.echo(figure)
            missed |= figure.missed
    sys.exit(int(missed))


if __name__ == "__main__":
    measure()
