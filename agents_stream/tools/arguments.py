"""Checks a tool's arguments, and decides what a null or a missing one means."""

from collections.abc import Iterable
from copy import deepcopy
from functools import cached_property, reduce
from operator import getitem

import jsonschema_rs

from agents_stream.core.fields import Schema, Shape
from agents_stream.core.jsonio import Json

_TYPING = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


class Arguments:
    """A null is kept where the schema allows one. Elsewhere it means "not given"."""

    def __init__(self, schema: Schema, *, fills_defaults: bool) -> None:
        self._shape = Shape(schema, fills_defaults=False)
        self.fields = self._shape.fields
        self.required: list[str] = schema.get("required", [])
        self._defaults = {
            name: field["default"]
            for name, field in self.fields.items()
            if fills_defaults and isinstance(field, dict) and "default" in field
        }

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for(self._shape.schema, offline=True)

    def accept(self, given: Json) -> dict[str, Json]:
        """Raises ValueError with what doesn't fit."""
        accepted = self._shape.accept(self.without_unset(given))
        return accepted | {k: v for k, v in self._defaults.items() if k not in accepted}

    def without_unset(self, given: Json) -> Json:
        """Without the nulls that mean "not given", at any depth."""
        if not (isinstance(given, dict) and _holds_null(given)):
            return given
        given = deepcopy(given)
        for name in self._defaults:
            # A field of no declared type doesn't ask for a null in place of its default.
            if given.get(name) is None and not _TYPING & self.fields[name].keys():
                given.pop(name, None)
        for *within, name in _refused_nulls(self._validator.iter_errors(given))[1]:
            if within or name not in self.required:
                reduce(getitem, within, given).pop(name, None)
        return given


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
