"""Turns a cell's text into the type that its field declares. What is ambiguous is not guessed."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache

from agents_stream.core.fields import Schema, as_reference, is_file
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.schema_refs import RefResolver
from agents_stream.core.wording import clip

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1", "wahr", "vrai"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "falsch", "faux"), False
)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[+-]?\d[\d. ]*,(?:\d{1,2}|\d{4,})")
_NUMERAL = re.compile(r"-?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[.,]\d{3})+)(?:[.,]\d+)?", re.ASCII)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00(?::00(?:\.0+)?)?")
_SEPARATORS = re.compile(r"[\W_]+")
_SPACERS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")


def folded(name: str) -> str:
    """Drops case and punctuation, so `Ticket ID`, `ticket-id` and `ticketId` compare equal."""
    return _SEPARATORS.sub("", name.casefold())


class FieldNames:
    """Matches the column names in a file to the flow's field names."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = list(known)
        self._by_folded = {folded(name): name for name in self.known if folded(name)}

    def match(self, written: list[str]) -> list[str]:
        """Returns each name as the flow spells it, unless another already has that spelling."""
        matched = []
        for name in written:
            meant = name if name in self.known else self._by_folded.get(folded(name), name)
            matched.append(name if meant in written else meant)
        return matched


def types_of(schema: Schema) -> list[str]:
    """Returns the JSON types that a field allows, or `string` if it declares none."""
    return _own_types(schema) or list(_combined_types(encode(schema)))


def _own_types(schema: Schema) -> list[str]:
    if declared := schema.get("type"):
        return declared if isinstance(declared, list) else [declared]
    kinds = {bool: "boolean", int: "integer", float: "number"}
    return [kinds.get(type(choice), "string") for choice in schema.get("enum", ())]


@lru_cache(maxsize=1024)  # called for every cell, and looking up a `$ref` is slow
def _combined_types(encoded: bytes) -> tuple[str, ...]:
    root = decode(encoded)
    parts = [part for part, _ in _alternatives(root, RefResolver(root))] or [{}]
    return tuple(name for part in parts for name in _own_types(part) or ["string"])


def items_of(schema: Schema) -> Schema:
    """Returns the schema of an array field's items, with its `$ref`s looked up."""
    items = [
        item
        for array, resolver in _alternatives(schema, RefResolver(schema))
        for item, _ in _alternatives(array.get("items"), resolver)
    ]
    return items[0] if len(items) == 1 else {"anyOf": items}


def _alternatives(
    schema: Json, resolver: RefResolver, seen: tuple[int, ...] = ()
) -> list[tuple[Schema, RefResolver]]:
    """Follows `anyOf`, `oneOf`, `allOf` and `$ref` to the schemas that they end in."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return []
    resolver = resolver.inside(schema)
    parts = [(p, resolver) for key in ("anyOf", "oneOf", "allOf") for p in schema.get(key, ())]
    if "$ref" in schema:
        with suppress(LookupError):  # the event's validation reports it
            parts.append(resolver.lookup(schema["$ref"]))
    if _own_types(schema) or not parts:
        return [(schema, resolver)]
    return [found for part in parts for found in _alternatives(*part, (*seen, id(schema)))]


def is_date(schema: Schema) -> bool:
    parts = (schema, *schema.get("anyOf", ()))
    return any(isinstance(part, dict) and part.get("format") == "date" for part in parts)


def parse_cell(text: str, schema: Schema, decimal: str | None = None, commas: bool = False) -> Json:
    """Returns the cell's value in the type that the schema declares. Raises ValueError.

    `decimal` is the decimal mark, if it is known. `commas` says that the file may use decimal
    commas, which makes `1.234` ambiguous.
    """
    types = types_of(schema)
    if "string" in types:
        # A spreadsheet has no type for a date alone.
        if is_date(schema) and (midnight := _MIDNIGHT.fullmatch(text)):
            return midnight[1]
        if "enum" not in schema or text in schema["enum"]:
            return text
        by_case = {c.casefold(): c for c in schema["enum"] if isinstance(c, str)}
        return by_case.get(text.strip().casefold(), text)
    text = text.strip()
    if "boolean" in types and text.casefold() in _BOOLEANS:
        return _BOOLEANS[text.casefold()]
    if "number" in types or "integer" in types:
        return _parse_number(text, decimal, commas, whole="number" not in types)
    if "boolean" in types:
        raise ValueError(f"'{clip(text, 60)}' is not a boolean. Write true or false")
    if is_file(schema) and not text.startswith("{"):
        return as_reference(text)
    if is_file(schema.get("items")) and not text.startswith("["):
        return [as_reference(text)]
    try:
        return decode(text)
    except ValueError as error:
        raise ValueError(f"an {types[0]} must be written as JSON ({error})") from None


def infer_cell(text: str, decimal: str | None = None, commas: bool = False) -> Json:
    """Reads a cell with no declared type as a boolean, a number, other JSON, or else text."""
    bare = text.strip()
    if bare.casefold() in ("true", "false"):
        return _BOOLEANS[bare.casefold()]
    if (decimal or commas) and _NUMERAL.fullmatch(bare):
        return _parse_number(bare, decimal, commas, whole=False)
    with suppress(ValueError):
        return decode(bare)
    return text


def has_decimal_comma(text: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(text.strip()))


def duration_text(duration: timedelta) -> str:
    """Formats a duration as a spreadsheet does: `26:30:00`."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    return f"{'-' * (duration < timedelta())}{hours}{str(rest).removeprefix('0')}"


def _parse_number(written: str, decimal: str | None, commas: bool, *, whole: bool) -> int | float:
    if any(mark.isdigit() and not mark.isdecimal() for mark in written):
        raise ValueError(f"'{clip(written, 60)}' has a raised digit. Write plain digits")
    text = _SPACERS.sub("", unicodedata.normalize("NFKC", written).replace("\u2212", "-"))
    if decimal is None:
        if _EITHER_WAY.fullmatch(text) and ("," in text or commas):
            raise ValueError(
                f"'{written}' may be about {text[:-4]} or about {text[:-4]} thousand. "
                "Say which mark is the decimal one, with --decimal"
            )
        marks = re.findall("[.,]", text)
        repeated = len(marks) > 1 and len(set(marks)) == 1
        decimal = ".,".replace(marks[0], "") if repeated else marks[-1] if marks else "."
    group = re.escape(".,".replace(decimal, ""))
    digits = rf"(?:\d+|\d{{1,3}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    pattern = rf"[+-]?(?=.?\d){digits}?(?:{re.escape(decimal)}\d*)?(?:[eE][+-]?\d{{1,3}})?"
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(f"'{clip(written, 60)}' is not a number. Write digits only, with no unit")
    number = Decimal(re.sub(group, "", text).replace(decimal, "."))
    if not math.isfinite(float(number)):
        raise ValueError(f"'{clip(written, 60)}' is too large a number")
    if whole and number != number.to_integral_value():
        raise ValueError(f"'{written}' is not a whole number")
    return int(number) if whole or text.lstrip("+-").isdigit() else float(number)
