"""Small helpers for messages that people read."""

import difflib
from collections.abc import Iterable


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest choice to an unknown name, or lists them all."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"Did you mean '{match}'?"
    return f"Use one of: {', '.join(choices)}." if choices else "None is defined."


def clip(text: str, limit: int) -> str:
    """Shorten text by cutting its middle, since the end of a message often holds its point."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    return f"{text[: limit - tail]} […{len(text) - limit:,} characters…] {text[-tail:]}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe(error: BaseException) -> str:
    """Format an exception as its type's name and its message."""
    name, message = type(error).__name__, str(error)
    return message if name in message else f"{name}: {message}" if message else name
