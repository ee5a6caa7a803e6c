"""Checks a tool's arguments, and decides what a null or a missing one means."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import TypeAlias

import jsonschema_rs

from agents_stream.core.fields import Schema, Shape
from agents_stream.core.jsonio import Json
from agents_stream.core.schema_refs import RefResolver

MERGE_PATCH = "merge-patch+json"
_TYPING = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_EXACT = 2**53
"""From this size on, a float may differ from the integer that was written."""
_Parts: TypeAlias = list[tuple[Schema, RefResolver]]
"""The schemas that may apply to a value, each with the resolver for its `$ref`."""


@dataclass(frozen=True)
class Patch:
    """The arguments that make up the body of a PATCH, where a null may be a request to clear."""

    names: frozenset[str] = frozenset()
    merges: bool = False
    """Whether it is a JSON merge patch, in which a null deletes a field."""

    @property
    def note(self) -> str:
        """A warning for the model, which might otherwise send null for fields it leaves alone."""
        return " A null deletes a field. Leave out what is to stay." * self.merges


class Arguments:
    """Validates a tool's arguments. A null that the schema doesn't allow means "not given"."""

    def __init__(self, schema: Schema, *, fills_defaults: bool) -> None:
        self._shape = Shape(schema)
        self.fields = self._shape.fields
        self._parts = _parts_of(schema, RefResolver(schema))
        self.required: list[str] = schema.get("required", [])
        self._defaults = self._shape.defaults if fills_defaults else {}

    def accept(self, given: Json) -> dict[str, Json]:
        """Returns the arguments with defaults filled in. Raises ValueError if they don't fit."""
        checked = self._shape.check(self.without_unset(given))
        accepted: dict[str, Json] = _with_integers(checked, self._parts)
        return accepted | {k: v for k, v in self._defaults.items() if k not in accepted}

    def check_patch(self, given: dict[str, Json], names: Collection[str]) -> None:
        """Raises ValueError if dropping a null would silently drop a requested change."""
        kept = self._defaults | self.without_unset(given)
        asked = {name: value for name, value in given.items() if name in names}
        if lost := [".".join(path) for path in _lost_nulls(asked, kept, self._parts)]:
            raise ValueError(
                f"{', '.join(map(repr, lost))} can't be null, so this call can't clear it. Give a "
                "value, or leave it out to keep it as it is"
            )

    def without_unset(self, given: Json) -> Json:
        """Returns the arguments without the nulls that mean "not given", at any depth."""
        if not (isinstance(given, dict) and _holds_null(given)):
            return given
        given = deepcopy(given)
        for name in self._defaults:
            # A field of no declared type doesn't ask for a null in place of its default.
            if given.get(name) is None and not _TYPING & self.fields[name].keys():
                given.pop(name, None)
        for *within, name in _refused_nulls(self._shape.validator.iter_errors(given))[1]:
            if within or name not in self.required:
                reduce(getitem, within, given).pop(name, None)
        return given


def _parts_of(schema: Json, resolver: RefResolver, seen: tuple[int, ...] = ()) -> _Parts:
    if not isinstance(schema, dict) or id(schema) in seen:
        return []
    resolver, seen = resolver.inside(schema), (*seen, id(schema))
    inner = [(p, resolver) for key in ("allOf", "anyOf", "oneOf") for p in schema.get(key, ())]
    if "$ref" in schema:
        with suppress(LookupError):  # the validator also knows the metaschemas
            inner.append(resolver.lookup(schema["$ref"]))
    return [(schema, resolver), *(part for each in inner for part in _parts_of(*each, seen))]


def _within(parts: _Parts, key: str | int) -> _Parts:
    """Returns the schemas that may apply to one field or item of the value."""
    found = []
    for schema, resolver in parts:
        if isinstance(key, str):
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        else:
            inner = next(iter(schema.get("prefixItems", ())[key:]), schema.get("items"))
        found += _parts_of(inner, resolver)
    return found


def _with_integers(value: Json, parts: _Parts) -> Json:
    """Turns 5.0 into 5 where an integer is expected. JSON Schema takes both; servers don't."""
    if parts and isinstance(value, dict):
        return {key: _with_integers(item, _within(parts, key)) for key, item in value.items()}
    if parts and isinstance(value, list):
        return [_with_integers(item, _within(parts, index)) for index, item in enumerate(value)]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < _EXACT
    if is_whole and any(
        "integer" in schema.get("type", ()) or any(type(n) is int for n in schema.get("enum", ()))
        for schema, _ in parts
    ):
        return int(value)
    return value


def _lost_nulls(
    given: dict[str, Json], kept: dict[str, Json], parts: _Parts
) -> Iterator[list[str]]:
    """Yields the paths of dropped nulls that may have been meant to clear a field.

    A null may stand for "not given" only in a declared field, beside one that is given.
    """
    for name, value in given.items():
        if name not in kept:
            is_declared = any(name in schema.get("properties", ()) for schema, _ in parts)
            if not (is_declared and given.keys() & kept.keys()):
                yield [name]
        elif isinstance(value, dict):
            yield from ([name, *p] for p in _lost_nulls(value, kept[name], _within(parts, name)))


def _holds_null(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_null, value.values() if isinstance(value, dict) else value))
    return value is None


def _refused_nulls(errors: Iterable[jsonschema_rs.ValidationError]) -> tuple[int, list[Json]]:
    """Returns the number of errors with another cause, and the paths of the refused nulls."""
    others, paths = 0, []
    for error in errors:
        path = error.instance_path
        if error.instance is None and path and isinstance(path[-1], str):
            paths.append(path)
        elif branches := getattr(error.kind, "context", None):
            # Of the branches of `anyOf` or `oneOf`, the one that fits best.
            more, found = min(map(_refused_nulls, branches), key=lambda r: (r[0], len(r[1])))
            others, paths = others + more, paths + found
        else:
            others += 1
    return others, paths
