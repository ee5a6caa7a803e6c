"""Typed fields: a flow's input, an agent's inputs and outputs, a tool's parameters."""

from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any, TypeAlias

import jsonschema_rs
from pydantic import PlainValidator

from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, decode, encode, kind_of
from agents_stream.core.wording import clip, suggest

Schema: TypeAlias = dict[str, Any]

_FILE: Schema = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("uri", "name", "media_type")},
    "required": ["uri"],
}
# The keywords that hold other schemas: one, a list of them, or a map from names.
HOLD_ONE = frozenset(
    {"items", "additionalProperties", "contains", "propertyNames", "contentSchema", "not"}
    | {"if", "then", "else", "unevaluatedProperties", "unevaluatedItems"}
)
HOLD_LIST = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
HOLD_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})
TYPE_NAMES = ("string", "number", "integer", "boolean", "array", "object", "file")


def to_schema(declared: Json) -> Schema:
    """Turns a type name or a JSON Schema into a checked JSON Schema. Raises ValueError."""
    if isinstance(declared, str):
        declared = {"type": declared}
    if not isinstance(declared, dict):
        raise ValueError(f"expected a type name or a JSON Schema, got {kind_of(declared)}")
    schema: Schema = decode(encode(declared))
    name = schema.get("type")
    if isinstance(name, str) and name not in TYPE_NAMES:
        raise ValueError(f"unknown type '{name}'. {suggest(name, TYPE_NAMES)}")
    if name == "file":
        schema |= _FILE
    elif name == "array" and schema.get("items") in ("file", {"type": "file"}):
        schema["items"] = _FILE
    if b'"$ref"' in encode(schema):
        # An `$id` keeps `#/$defs/…` pointing into this schema once it is part of a larger one.
        if "$ref" in schema:  # older drafts ignore an `$id` beside a `$ref`
            schema["allOf"] = [*schema.get("allOf", ()), {"$ref": schema.pop("$ref")}]
        schema = {"$id": f"urn:field:{stable_id(schema)[:12]}"} | schema
    try:
        validator = jsonschema_rs.validator_for(schema, offline=True)
        if "$id" in schema:
            Shape(object_of({"field": schema}))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"not a valid JSON Schema: {str(error).splitlines()[0]}") from None
    if schema.get("default") is not None and not validator.is_valid(schema["default"]):
        raise ValueError(f"the default {schema['default']!r} does not fit the field's own type")
    return schema


Field: TypeAlias = Annotated[Schema, PlainValidator(to_schema)]


def is_file(schema: Json) -> bool:
    return isinstance(schema, dict) and schema.get("properties") == _FILE["properties"]


def as_reference(given: Json) -> Json:
    """Turns a URI or a path, or each one in a list, into a `file` value."""
    if isinstance(given, list):
        return list(map(as_reference, given))
    if not isinstance(given, str):
        return given
    address = given.partition("?")[0] if given.startswith(("http://", "https://")) else given
    return {"uri": given, "name": address.rsplit("/", 1)[-1]}


def object_of(fields: Mapping[str, Schema], *, others: bool = False) -> Schema:
    """Returns the schema of an object with these fields.

    A field is required unless it has a default. `others` allows undeclared fields too.
    """
    required = [name for name, field in fields.items() if "default" not in field]
    schema: Schema = {"type": "object", "properties": dict(fields), "required": required}
    return schema if others else schema | {"additionalProperties": False}


class Shape:
    """Validates values against an object schema, and fills in its defaults."""

    def __init__(self, schema: Schema, *, checks_formats: bool = False) -> None:
        self.schema = schema
        self.fields: Mapping[str, Schema] = schema.get("properties", {})
        self.defaults = {
            name: field["default"]
            for name, field in self.fields.items()
            if isinstance(field, dict) and "default" in field
        }
        self._files = [
            name
            for name, f in self.fields.items()
            if is_file(f) or (isinstance(f, dict) and is_file(f.get("items")))
        ]
        self.validator = jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=checks_formats or None
        )

    def accept(self, value: Json) -> dict[str, Json]:
        """Returns the value with its defaults filled in. Raises ValueError if it doesn't fit."""
        if self.defaults and isinstance(value, dict):
            value = {k: v for k, v in value.items() if v is not None or k not in self.defaults}
        given = self.check(value)
        return given | {name: v for name, v in self.defaults.items() if name not in given}

    def check(self, value: Json) -> dict[str, Json]:
        """Validates like `accept`, but keeps nulls and fills in no defaults."""
        if not isinstance(value, dict):
            raise ValueError(f"expected an object, got {kind_of(value)}")
        given = value
        if self._files:
            given = given | {k: as_reference(given[k]) for k in self._files if k in given}
        if not self.validator.is_valid(given):
            raise ValueError(
                "; ".join(map(_error_message, islice(self.validator.iter_errors(given), 5)))
            )
        return given


def _error_message(error: jsonschema_rs.ValidationError) -> str:
    """Returns a message for a validation error, which names the field."""
    if branches := [each for each in getattr(error.kind, "context", ()) if each]:
        # Report the branch whose error lies deepest, since the value came closest to fitting it.
        best = max(branches, key=lambda found: (len(found[0].instance_path), -len(found)))
        if len(best[0].instance_path) > len(error.instance_path):
            return _error_message(best[0])
    path = ".".join(map(str, error.instance_path))
    message = error.message
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Enum):
        # The library's own message names only the first few choices.
        message = f"{encode(error.instance).decode()} is not one of {error.kind.options}"
    return clip(f"field '{path}': {message}" if path else message, 2000)
