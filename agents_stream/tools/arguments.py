"""Checks a tool's arguments, and decides what a null or a missing one means."""

from collections.abc import Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import TypeAlias

import jsonschema_rs

from agents_stream.core.fields import Schema, Shape
from agents_stream.core.jsonio import Json

MERGE_PATCH = "merge-patch+json"
_TYPING = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_EXACT = 2**53
"""From here on, a float may not be the integer that was written."""
_Parts: TypeAlias = list[tuple[Schema, Schema]]
"""The schemas that may apply to a value, each with the one in which its `$ref` is looked up."""


@dataclass(frozen=True)
class Patch:
    """The arguments that make up the body of a PATCH, where a null may be a request to clear."""

    names: frozenset[str] = frozenset()
    merges: bool = False
    """It is a merge patch, so a null deletes."""

    @property
    def note(self) -> str:
        """For the model, which might else write null for what it has nothing to say about."""
        return " A null deletes a field. Leave out what is to stay." * self.merges


class Arguments:
    """A null is kept where the schema allows one. Elsewhere it means "not given"."""

    def __init__(self, schema: Schema, *, fills_defaults: bool) -> None:
        self._shape = Shape(schema)
        self.fields = self._shape.fields
        self._parts = _parts_of(schema, schema)
        self.required: list[str] = schema.get("required", [])
        self._defaults = self._shape.defaults if fills_defaults else {}

    def accept(self, given: Json) -> dict[str, Json]:
        """Raises ValueError with what doesn't fit."""
        checked = self._shape.check(self.without_unset(given))
        accepted: dict[str, Json] = _with_integers(checked, self._parts)
        return accepted | {k: v for k, v in self._defaults.items() if k not in accepted}

    def check_patch(self, given: dict[str, Json], names: Collection[str]) -> None:
        """Raises ValueError where leaving out a null would leave out the change that was asked."""
        kept = self._defaults | self.without_unset(given)
        asked = {name: value for name, value in given.items() if name in names}
        if lost := [".".join(path) for path in _lost_nulls(asked, kept, self._parts)]:
            raise ValueError(
                f"{', '.join(map(repr, lost))} can't be null, so this call can't clear it. Give a "
                "value, or leave it out to keep it as it is"
            )

    def without_unset(self, given: Json) -> Json:
        """Without the nulls that mean "not given", at any depth."""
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


def _parts_of(schema: Json, root: Schema, seen: tuple[str, ...] = ()) -> _Parts:
    if not isinstance(schema, dict):
        return []
    root = schema if "$id" in schema else root
    inner = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
    if (reference := str(schema.get("$ref"))).startswith("#") and reference not in seen:
        target: Json = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        inner, seen = [*inner, target], (*seen, reference)
    return [(schema, root), *(part for each in inner for part in _parts_of(each, root, seen))]


def _within(parts: _Parts, key: str | int) -> _Parts:
    """Those for a field of the value, or for an item."""
    found = []
    for schema, root in parts:
        if isinstance(key, str):
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        else:
            inner = next(iter(schema.get("prefixItems", ())[key:]), schema.get("items"))
        found += _parts_of(inner, root)
    return found


def _with_integers(value: Json, parts: _Parts) -> Json:
    """JSON Schema takes 5.0 as an integer. Servers and programs don't."""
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
    """A null may stand for "not given" only in a declared field, beside one that is given."""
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
    """How many errors have another cause, and the paths of the fields whose null is refused."""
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
