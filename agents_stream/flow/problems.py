"""Turns pydantic's errors into messages with a place and a fix."""

from collections.abc import Iterator

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agents_stream.core.jsonio import kind_of
from agents_stream.core.source import Text
from agents_stream.core.wording import clip, closest
from agents_stream.nodes.base import KeyPath

_EXPECTED = {
    "dict_type": "keys and values",
    "model_type": "keys and values",
    "list_type": "a list",
    "tuple_type": "a name or a list of names",
    "string_type": "text (put it in quotes)",
}


def explain(error: ValueError, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Each problem in the error, with the keys that lead to it, starting with `path`."""
    if not isinstance(error, ValidationError):
        yield path, str(error)
        return
    for details in error.errors():
        yield (*path, *details["loc"]), _word(details)


def _word(details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    if kind == "missing":
        return f"the key '{details['loc'][-1]}' is missing. Add it"
    if kind == "value_error":
        return str(details["ctx"]["error"])
    if kind == "too_short" and not given:
        return "it is empty. Add at least one"
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, got {kind_of(given)}"
    message = details["msg"].replace("Input should be", "expected")
    if isinstance(given, dict | list):
        return message
    message += f", got {clip(repr(given), 80)}"
    if isinstance(given, Text) and given != given.written:
        message += f" from {given.written}"
    if kind == "literal_error":
        choices = details["ctx"]["expected"].split("'")[1::2]
        if meant := closest(str(given), choices):
            message += f". Did you mean '{meant}'?"
    return message
