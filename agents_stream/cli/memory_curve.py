"""Prints what `memory curve` has found, for people or as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from agents_stream.cli.terminal import one_line, say, say_json, say_table, tell
from agents_stream.core.jsonio import Json
from agents_stream.grounding.memory.fitting import Fit
from agents_stream.grounding.memory.review import confusions, saved_at, suspects
from agents_stream.nodes.agent_memory import AgentMemory

PRECISIONS = (0.9, 0.95, 0.97, 0.98, 0.99)
LISTED = 10
_DRAWN = [round(0.8 + step * 0.005, 3) for step in range(40)]
_HEIGHT = 10


def print_curve(fit: Fit, chosen: float | None, *, as_json: bool) -> None:
    """Prints the share of calls saved at each precision. `chosen` is the flow's own."""
    saved = {precision: round(saved_at(fit, precision), 3) for precision in PRECISIONS}
    if as_json:
        for precision, share in saved.items():
            say_json({"precision": precision, "saved": share})
        return
    say_table([("precision", "saved"), *((str(p), f"{s:.0%}") for p, s in saved.items())])
    if any(shares := [saved_at(fit, precision) for precision in _DRAWN]):
        say("\n".join(["", "Calls saved, by precision:", *_drawing(shares)]))
        if chosen:
            say(f"At the flow's precision of {chosen}, memory saves {saved_at(fit, chosen):.0%}.")
    elif fit.vote.confidence is None:
        tell("Memory can't answer. That takes a `precision`, and over 15 examples with two labels.")


def print_confusions(fit: Fit, *, as_json: bool, every: bool) -> None:
    found = confusions(fit)
    if as_json:
        for each in found:
            say_json(asdict(each))
    elif fit.head:
        rows = [
            (_words(each.label), _words(each.taken_for), each.count, f"{each.share:.0%}")
            for each in found
        ]
        header = ("label", "taken for", "examples", "of the label")
        _print_list("Labels that it confuses", header, rows, None if every else "confusions")


async def print_mislabelled(fit: Fit, opened: AgentMemory, *, as_json: bool, every: bool) -> None:
    found = suspects(fit)
    texts = [(await opened.shown(opened.memory.examples[each.id])).text for each in found]
    if as_json:
        for each, text in zip(found, texts, strict=True):
            say_json(asdict(each) | {"text": text})
    elif fit.head:
        rows = [
            (_words(e.label), _words(e.looks_like), f"{e.confidence:.2f}", one_line(text, 80))
            for e, text in zip(found, texts, strict=True)
        ]
        header = ("label", "looks like", "confidence", "text")
        _print_list(
            "Examples that look mislabelled", header, rows, None if every else "mislabelled"
        )


def _print_list(
    title: str, header: Sequence[str], rows: Sequence[Sequence[object]], rest_in: str | None
) -> None:
    """Prints the rows. With `rest_in`, it prints the first and names that part for the others."""
    gap = "\n" if rest_in else ""
    say(f"{gap}{title}:" if rows else f"{gap}{title}: none.")
    if rows:
        say_table([header, *(rows[:LISTED] if rest_in else rows)])
    if rest_in and len(rows) > LISTED:
        say(f"`--only {rest_in}` lists all {len(rows):,}.")


def _drawing(shares: Sequence[float]) -> list[str]:
    """Returns the lines of a bar chart, with one column for each of the drawn precisions."""
    blocks = " ▁▂▃▄▅▆▇█"
    lines = []
    for level in reversed(range(_HEIGHT)):
        eighths = [min(max(round((share * _HEIGHT - level) * 8), 0), 8) for share in shares]
        bars = "".join(blocks[count] for count in eighths)
        lines.append(f"{(level + 1) / _HEIGHT:>5.0%} ┤{bars}".rstrip())
    ticks = "".join(f"{precision:<10.2f}" for precision in _DRAWN[::10])
    return [*lines, f"      └{('┬' + '─' * 9) * 4}┬", f"      {ticks} 1"]


def _words(outputs: Mapping[str, Json]) -> str:
    if len(outputs) == 1:
        return one_line(next(iter(outputs.values())))
    return ", ".join(f"{name}={one_line(value)}" for name, value in outputs.items())
