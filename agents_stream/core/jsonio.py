"""Encodes and decodes the JSON that travels between nodes."""

import json
from typing import Any, TypeAlias

from pydantic_core import from_json, to_json

Json: TypeAlias = Any

# Leaves room under the parser's own limit of 200 for the records that wrap a value.
MAX_DEPTH = 64
MAX_EVENT_BYTES = 8 * 1024 * 1024


def encode(value: Json) -> bytes:
    return to_json(value, inf_nan_mode="null")


def decode(data: bytes | str) -> Json:
    """Parse strict JSON. Raises ValueError with the cause and its position."""
    try:
        value = from_json(data, allow_inf_nan=False)
    except TypeError:
        raise ValueError("the text holds a lone surrogate, which is not Unicode") from None
    except ValueError as error:
        raise ValueError(_explain(str(error))) from None
    if len(data) < 2 * MAX_DEPTH:
        return value
    raw = data if isinstance(data, bytes) else data.encode()
    if raw.count(b"[") + raw.count(b"{") > MAX_DEPTH and _nests_deeper(value, MAX_DEPTH):
        raise ValueError(_explain("recursion limit"))
    return value


def decode_mended(data: bytes | str) -> Json:
    """Parse JSON like `decode`, but replace a lone surrogate, such as half an emoji, by U+FFFD."""
    try:
        return decode(data)
    except ValueError as error:
        if "surrogate" not in str(error):
            raise
    return decode(well_formed(json.dumps(json.loads(data), ensure_ascii=False)))


def well_formed(text: str) -> str:
    """Replace each lone surrogate by U+FFFD, so that the text can be encoded as UTF-8."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_text(value: Json) -> str:
    """Return text as it is, null as an empty string, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else encode(value).decode()


def kind_of(value: Json) -> str:
    """Name a value's type for an error message, such as "a list"."""
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a boolean"}
    for kind, name in kinds.items():
        if isinstance(value, kind):
            return name
    return "null" if value is None else "a number"


def _explain(cause: str) -> str:
    if "recursion limit" in cause:
        return f"values nest deeper than the limit of {MAX_DEPTH} levels"
    if "surrogate" in cause or "unexpected end of hex escape" in cause:
        return f"a \\u escape is a lone surrogate, which is not Unicode ({cause})"
    return cause


def _nests_deeper(value: Json, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(child, levels - 1) for child in children)
