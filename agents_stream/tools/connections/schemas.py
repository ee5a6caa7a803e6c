"""Turns an OpenAPI document's schemas into the JSON Schema of what a request may hold."""

from typing import TypeAlias

from agents_stream.core.fields import HOLD_LIST, HOLD_MAP, HOLD_ONE, Schema
from agents_stream.core.jsonio import Json
from agents_stream.core.schema_refs import RefResolver

_MAX_REFERENCE_DEPTH = 5
_COMBINING = {"allOf", "anyOf", "oneOf", "not", "const", "$ref"}
_ANNOTATIONS = ("description", "default", "readOnly")
_Trail: TypeAlias = tuple[str, ...]


class SchemaConverter:
    """Follows one document's `$ref`s, and converts its schemas."""

    def __init__(self, document: dict[str, Json]) -> None:
        self._resolver = RefResolver(document)
        self._is_3_0 = str(document["openapi"]).startswith("3.0")
        self._loosened = 0
        """Counts the conversions so far that made a schema accept more values."""

    def resolve(self, node: Json) -> Json:
        """Returns a path item, parameter or body, with its `$ref` followed if it has one."""
        seen = []
        while isinstance(node, dict) and "$ref" in node:
            if (reference := node["$ref"]) in seen:
                raise ValueError(f"{reference} refers to itself")
            seen.append(reference)
            node = self._target(reference) | {k: v for k, v in node.items() if k != "$ref"}
        return node

    def for_request(self, schema: Json) -> Schema:
        """Returns plain JSON Schema, with no `$ref`, `nullable` or read-only property."""
        converted = self._convert(schema or {}, ())
        return converted if isinstance(converted, dict) else {}

    def _target(self, reference: str) -> Json:
        if not reference.startswith("#/"):
            raise ValueError(f"it refers to another file, {reference}. Bundle the document")
        return self._resolver.lookup(reference)[0]

    def _convert(self, node: Json, trail: _Trail, inherited: frozenset[str] = frozenset()) -> Json:
        """`inherited` names the read-only properties that other parts of the object declare."""
        schema, trail = self._inlined(node, trail)
        if not isinstance(schema, dict):
            return schema
        read_only = inherited | self._read_only(schema, trail)
        before = self._loosened
        if "properties" in schema:
            fields = schema["properties"].items()
            schema["properties"] = {k: v for k, v in fields if k not in read_only}
        if isinstance(schema.get("required"), list):
            schema["required"] = [name for name in schema["required"] if name not in read_only]
        is_nullable = schema.pop("nullable", None) is True or any(
            isinstance(part, dict) and part.get("nullable") is True and "type" not in part
            for part in schema.get("allOf", ())
        )
        for key, part in schema.items():
            if key in HOLD_ONE:
                schema[key] = self._convert(part, trail)
            elif key in HOLD_MAP:
                schema[key] = {name: self._convert(each, trail) for name, each in part.items()}
            elif key in HOLD_LIST:
                shared = frozenset() if key == "prefixItems" else read_only
                schema[key] = [self._convert(each, trail, shared) for each in part]
        if "oneOf" in schema and (self._loosened > before or "discriminator" in schema):
            # A valid value may now fit two of the branches.
            _allow_several(schema)
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
                schema[flag] = schema.pop(bound)
        self._loosened += is_nullable or bool(read_only)
        return _or_null(schema) if is_nullable else schema

    def _inlined(self, node: Json, trail: _Trail) -> tuple[Json, _Trail]:
        """Returns a copy with its `$ref` inlined, and the references followed so far."""
        if not isinstance(node, dict):
            return node, trail
        own = dict(node)
        if not isinstance(reference := own.pop("$ref", None), str):
            return own, trail
        if self._is_3_0:
            # OpenAPI 3.0 ignores a `$ref`'s siblings, but real documents rely on these few.
            own = {key: own[key] for key in ("nullable", *_ANNOTATIONS) if key in own}
        if reference in trail or len(trail) > _MAX_REFERENCE_DEPTH:
            self._loosened += 1
            return own, trail  # a recursive schema: the server checks the rest
        target, trail = self._inlined(self._target(reference), (*trail, reference))
        if not isinstance(target, dict):
            return target, trail
        if "properties" in own:
            own["properties"] = target.get("properties", {}) | own["properties"]
        if "required" in own:
            own["required"] = list(dict.fromkeys([*target.get("required", ()), *own["required"]]))
        return target | own, trail

    def _parts(self, node: Json, trail: _Trail) -> list[Schema]:
        """Returns the schema and everything that its `allOf` includes."""
        schema, trail = self._inlined(node, trail)
        if not isinstance(schema, dict):
            return []
        return [schema, *(p for each in schema.get("allOf", ()) for p in self._parts(each, trail))]

    def _read_only(self, schema: Schema, trail: _Trail) -> frozenset[str]:
        return frozenset(
            name
            for part in self._parts(schema, trail)
            for name, field in part.get("properties", {}).items()
            if any(each.get("readOnly") is True for each in self._parts(field, ()))
        )


def deletable(schema: Json) -> Json:
    """Returns the schema of a merge patch's field (RFC 7396): null is allowed at any depth."""
    return _or_null(as_merge_patch(schema)) if isinstance(schema, dict) else schema


def as_merge_patch(schema: Json) -> Json:
    """Makes an object's fields nullable. Arrays stay as they are: a patch replaces them whole."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for key, part in schema.items():
        if key in ("properties", "patternProperties"):
            schema[key] = {name: deletable(each) for name, each in part.items()}
        elif key in ("additionalProperties", "unevaluatedProperties"):
            schema[key] = deletable(part)
        elif key in ("allOf", "anyOf", "oneOf"):
            schema[key] = list(map(as_merge_patch, part))
        elif key in ("$defs", "definitions"):
            schema[key] = {name: as_merge_patch(each) for name, each in part.items()}
    if "oneOf" in schema:
        _allow_several(schema)
    return schema


def _allow_several(schema: Schema) -> None:
    """Replaces the schema's `oneOf` by `anyOf`, in place."""
    choice = {"anyOf": schema.pop("oneOf")}
    schema |= {"allOf": [*schema.get("allOf", ()), choice]} if "anyOf" in schema else choice


def _or_null(schema: Schema) -> Schema:
    if _COMBINING & schema.keys():
        notes = {key: schema.pop(key) for key in _ANNOTATIONS if key in schema}
        return notes | {"anyOf": [schema, {"type": "null"}]}
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = list(dict.fromkeys([*types, "null"]))
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema
