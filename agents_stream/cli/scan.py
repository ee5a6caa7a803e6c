"""The `scan` command, which runs one guardrail's detector over lines of text."""

import asyncio
import sys
from collections.abc import Iterable
from pathlib import Path

import click
from pydantic import ValidationError

from agents_stream.cli.options import verbose_option
from agents_stream.cli.terminal import say_json
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, decode_mended, kind_of
from agents_stream.guardrails.detectors.base import Detector, Finding
from agents_stream.guardrails.detectors.types import DETECTORS


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def _pairs(context: click.Context, option: click.Parameter, text: str | None) -> Json:
    pairs = [pair.split("=") for pair in _names(context, option, text) or []]
    if any(len(pair) != 2 for pair in pairs):
        raise click.BadParameter("write it like hate=0.3,violence=0.8")
    return dict(pairs) or None


@click.command()
@click.option("--check", required=True, type=click.Choice(list(DETECTORS)), help="What to find.")
@click.option("--threshold", type=float, help="The score from which it triggers. Default: 0.5.")
@click.option(
    "--thresholds", metavar="NAME=N,...", callback=_pairs, help="Thresholds for single kinds."
)
@click.option("--entities", metavar="NAME,...", callback=_names, help="pii: such as EMAIL,PHONE.")
@click.option("--categories", metavar="NAME,...", callback=_names, help="harmful_content: kinds.")
@click.option("--model", metavar="NAME", help="An ONNX text classifier, by hub name or folder.")
@click.option(
    "--labels", metavar="NAME,...", callback=_names, help="The labels of --model that trigger."
)
@click.option("--corpus", metavar="PATH", help="intellectual_property: the protected works.")
@click.option("--min-words", type=int, help="intellectual_property: the shortest copy that counts.")
@click.option("--licences/--no-licences", default=None, help="Whether licence texts count.")
@click.option("--notices/--no-notices", default=None, help="Whether copyright notices count.")
@verbose_option
def scan(check: str, **options: Json) -> None:
    """Run one guardrail over JSON Lines of {"text": ...} on stdin, and print a finding for each."""
    settings = {key: value for key, value in options.items() if value is not None}
    asyncio.run(_scan(_detector(check, settings), sys.stdin.buffer))


def _detector(check: str, settings: dict[str, Json]) -> Detector:
    keys = DETECTORS[check].known_keys()
    for key in settings:
        if key not in keys:
            allowed = ", ".join(map(_flag, keys))
            raise click.UsageError(f"{check} takes no {_flag(key)}. It takes: {allowed}.")
    try:
        return DETECTORS[check].model_validate(settings)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        cause = error["msg"].removeprefix("Value error, ")
        place = (
            f"Invalid {_flag(str(error['loc'][0]))} {error['input']!r}: " if error["loc"] else ""
        )
        raise click.UsageError(place + cause) from None


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


async def _scan(detector: Detector, lines: Iterable[bytes]) -> None:
    scanner = await detector.open(Path.cwd())
    # Each line is answered before the next is read, so a program can drive it through a pipe.
    for number, line in enumerate(lines, 1):
        if line.strip():
            say_json(_record(await scanner(_text(line, number))))


def _text(line: bytes, number: int) -> str:
    try:
        row = decode_mended(line.decode("utf-8-sig").strip())
    except UnicodeDecodeError:
        cause = "it is not UTF-8"
    except ValueError as error:
        cause = f"it is not JSON: {str(error).replace('line 1 ', '')}"
    else:
        if not isinstance(row, dict):
            cause = f"it is {kind_of(row)}, not an object"
        elif not isinstance(text := row.get("text"), str):
            cause = f"its text is {kind_of(text)}" if "text" in row else "it has no key 'text'"
        else:
            return text
    raise FileError(f'stdin, line {number}: {cause}. Write each line like {{"text": "Hello"}}.')


def _record(finding: Finding) -> Json:
    spans = [
        {"start": match.start, "end": match.end, "type": match.type, "score": round(match.score, 6)}
        | ({"source": match.source} if match.source else {})
        for match in finding.matches
    ]
    record = {"triggered": finding.triggered, "score": round(finding.score, 6), "spans": spans}
    return record | ({"warning": finding.warning} if finding.warning else {})
