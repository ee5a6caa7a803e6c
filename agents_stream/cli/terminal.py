"""Prints for people. Control characters are escaped, so no data can control the terminal."""

import re
from collections.abc import Sequence

import click

from agents_stream.core.jsonio import Json, as_text, encode
from agents_stream.core.wording import clip, plural

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Escapes control characters, except newlines, and those that change the text's direction."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(value: Json, limit: int = 200) -> str:
    """Returns a value as one escaped line, cut to about `limit` characters."""
    return escape_controls(clip(" ".join(as_text(value).split()), limit))


def say(text: str = "", color: str | None = None) -> None:
    """Prints data to stdout."""
    click.secho(escape_controls(text), fg=color)


def tell(text: str, color: str | None = None) -> None:
    """Prints a message that is not data to stderr."""
    click.secho(escape_controls(text), fg=color, err=True)


def say_json(value: Json) -> None:
    click.echo(encode(value))


def say_table(rows: Sequence[Sequence[object]]) -> None:
    """Prints aligned columns. One whose last cell is an integer is aligned to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [isinstance(cell, int) for cell in rows[-1]]
    for row in cells:
        padded = map(
            lambda text, width, right: text.rjust(width) if right else text.ljust(width),
            row,
            widths,
            numeric,
        )
        say("  ".join(padded).rstrip())


def duration(seconds: float) -> str:
    for limit, unit, name in (
        (1, 0.001, "ms"),
        (120, 1, "s"),
        (7200, 60, "min"),
        (172800, 3600, "h"),
    ):
        if seconds < limit:
            amount = seconds / unit
            return f"{amount:.1f} {name}" if amount < 100 else f"{amount:.0f} {name}"
    return f"{seconds / 86400:.1f} days"


def memory_summary(answers: int, audits: int, agreed: int) -> str:
    saved = f"Memory saved {plural(answers - audits, 'model call')}."
    if not audits:
        return saved
    share = f"{agreed:,} of {plural(audits, 'audit')} ({agreed / audits:.1%})"
    return f"{saved} The model agreed in {share}."


def money(amount: float) -> str:
    """Formats an amount with no currency sign, since a flow's prices don't name one."""
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.4f}"


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"
