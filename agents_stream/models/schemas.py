"""Rewrites a JSON Schema in a provider's dialect.

The result only steers the model. Answers and arguments are checked against the original.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import count

from agents_stream.core.fields import HOLD_LIST, HOLD_MAP, HOLD_ONE, Schema
from agents_stream.core.jsonio import Json, as_text, decode, encode
from agents_stream.core.schema_refs import RefResolver

# References are inlined, since many servers drop them. This limits how far a schema can grow.
MAX_EXPANSIONS = 300
MAX_KEY_LENGTH = 64
_FOR_VALIDATORS = {"$schema", "$id", "$anchor", "$comment", "$defs", "definitions"}
_ANNOTATIONS = {"description", "title", "default"}
_NO_ARRAYS = [{"type": kind} for kind in ("string", "number", "boolean", "object", "null")]
_ANY_VALUE = {"anyOf": [*_NO_ARRAYS, {"type": "array", "items": {"anyOf": _NO_ARRAYS}}]}


@dataclass(frozen=True)
class Dialect:
    """The part of JSON Schema that a provider accepts."""

    keywords: frozenset[str] | None = None
    """The accepted keywords, or None for all. Others are moved into the `description`."""
    formats: frozenset[str] | None = None
    refused_patterns: str | None = None
    """A regular expression that finds the `pattern` values that the provider refuses."""
    closed: bool = False
    """Every value needs a type, and an object can hold only the keys that it lists."""
    all_required: bool = False
    needs_types: bool = False
    """A value that may be anything is written as a choice of all types."""
    splits_types: bool = False
    """A list of types is written as `anyOf`."""
    max_min_items: int | None = None
    max_length: int | None = None
    """The highest accepted bound on the length of a string or an array."""
    key_characters: str | None = None
    """The characters allowed in a key. Other keys, and overlong ones, get an alias."""

    def takes(self, keyword: str) -> bool:
        return self.keywords is None or keyword in self.keywords


@dataclass(frozen=True)
class Adapted:
    """A schema in a provider's dialect."""

    schema: Schema
    aliases: Mapping[str, str]
    """Maps each key that the provider refuses to the name that is sent in its place."""


class _Inexpressible(Exception):
    """The dialect would keep the model from giving values that the schema allows."""


def adapt(schema: Schema, dialect: Dialect) -> Adapted | None:
    """Rewrites an object's schema. Returns None if a `closed` dialect can't express it."""
    return _adapt(encode(schema), dialect)


@lru_cache(maxsize=1024)
def _adapt(encoded: bytes, dialect: Dialect) -> Adapted | None:
    whole = _RefInliner(decode(encoded), dialect).whole()
    definitions = whole.pop("$defs", {})
    rewriter = _Rewriter(dialect, encoded.decode())
    try:
        adapted = rewriter.rewrite(_one_object(whole))
        if definitions:
            adapted["$defs"] = {name: rewriter.rewrite(each) for name, each in definitions.items()}
    except _Inexpressible:
        return None
    return Adapted(adapted, rewriter.aliases)


def rename_keys(value: Json, names: Mapping[str, str]) -> Json:
    """Returns the value with its keys renamed, at any depth."""
    if isinstance(value, dict):
        return {names.get(key, key): rename_keys(item, names) for key, item in value.items()}
    return [rename_keys(item, names) for item in value] if isinstance(value, list) else value


def _map_parts(node: Schema, change: Callable[[Json], Schema]) -> Schema:
    """Returns a copy of the node, with `change` applied to each direct subschema."""

    def changed(keyword: str, value: Json) -> Json:
        if keyword in HOLD_MAP and isinstance(value, dict):
            return {name: change(part) for name, part in value.items()}
        if keyword in HOLD_LIST | {"items"} and isinstance(value, list):
            return list(map(change, value))
        return change(value) if keyword in HOLD_ONE and isinstance(value, dict) else value

    return {keyword: changed(keyword, value) for keyword, value in node.items()}


class _RefInliner:
    """Inlines references. A recursive one moves to the root's `$defs`, or keeps only its type."""

    def __init__(self, root: Schema, dialect: Dialect) -> None:
        self._root = root
        self._keeps_references = dialect.takes("$ref")
        self._left = MAX_EXPANSIONS
        self._names: dict[int, str] = {}
        self._definitions: dict[str, Schema] = {}

    def whole(self) -> Schema:
        schema = self._expand(self._root, RefResolver(self._root), (id(self._root),))
        return schema | {"$defs": self._definitions}

    def _expand(self, node: Json, resolver: RefResolver, within: tuple[int, ...]) -> Schema:
        if not isinstance(node, dict):
            return {}
        resolver = resolver.inside(node)
        own = {key: value for key, value in node.items() if key not in _FOR_VALIDATORS}
        own = _map_parts(own, lambda part: self._expand(part, resolver, (*within, id(node))))
        if "$ref" not in own:
            return own
        try:
            found, resolver = resolver.lookup(own.pop("$ref"))
        except LookupError:  # a metaschema, which only the validator has
            return own
        target, self._left = id(found), self._left - 1
        if target not in within and self._left > 0:
            return _merge(self._expand(found, resolver, (*within, target)), own)
        if not self._keeps_references:
            kind = found.get("type") if isinstance(found, dict) else None
            return ({"type": kind} if kind else {}) | own
        if target not in self._names:
            name = self._names[target] = f"part_{len(self._names) + 1}"
            self._definitions[name] = self._expand(found, resolver, (target,))
        return {"$ref": f"#/$defs/{self._names[target]}"}


def _merge(first: Schema, second: Schema) -> Schema:
    merged = first | second
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = ours | {k: _merge(ours.get(k, {}), v) for k, v in theirs.items()}
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys([*first["required"], *second["required"]]))
    return merged


def _without_all_of(node: Schema) -> Schema:
    own = {keyword: value for keyword, value in node.items() if keyword != "allOf"}
    return reduce(_merge, [*map(_without_all_of, node.get("allOf", ())), own])


def _one_object(root: Schema) -> Schema:
    """Flattens the root into one object schema, since no provider accepts a choice there.

    The fields of its `anyOf` and `oneOf` branches become optional fields.
    """
    root = _without_all_of(root)
    choices: Schema = {
        key: root.pop(key) for key in ("anyOf", "oneOf", "not", "enum") if key in root
    }
    variants: dict[str, list[Schema]] = {}
    for branch in map(_one_object, [*choices.get("anyOf", ()), *choices.get("oneOf", ())]):
        for name, field in branch["properties"].items():
            if field not in variants.setdefault(name, []):
                variants[name].append(field)
    fields = {
        name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in variants.items()
    }
    fields = root.get("properties", {}) | {
        name: field for name, field in fields.items() if name not in root.get("properties", ())
    }
    return _with_note(root | {"type": "object", "properties": fields}, choices)


def _with_note(node: Schema, left_out: Schema) -> Schema:
    """Returns the node with the keywords that were left out appended to its description."""
    if not left_out:
        return node
    return node | {"description": f"{node.get('description', '')} {as_text(left_out)}".strip()}


class _Rewriter:
    """Replaces or removes the keywords and keys that a dialect doesn't accept."""

    def __init__(self, dialect: Dialect, source: str) -> None:
        self.aliases: dict[str, str] = {}
        self._dialect = dialect
        self._source = source

    def rewrite(self, node: Schema) -> Schema:
        dialect = self._dialect
        node = _without_all_of(node)
        if "oneOf" in node and not dialect.takes("oneOf"):
            node.setdefault("anyOf", node.pop("oneOf"))
        if "const" in node and not dialect.takes("const"):
            node["enum"] = [node.pop("const")]
        if dialect.splits_types and len(_types(node)) > 1 and "enum" not in node:
            node = {"anyOf": [node | {"type": kind} for kind in _types(node)]}
        if isinstance(node.get("items"), list):  # a tuple, as drafts before 2020 wrote it
            node["prefixItems"] = node.pop("items")
        if "array" in _types(node) and not isinstance(node.get("items"), dict):
            node["items"] = {}
        left_out = {key: value for key, value in node.items() if not self._takes(key, node)}
        node = {key: value for key, value in node.items() if key not in left_out}
        if dialect.closed:
            node = self._closed(node, left_out)
        elif "properties" in node:
            unlisted = [key for key in node.get("required", ()) if key not in node["properties"]]
            node["properties"] = node["properties"] | {key: {} for key in unlisted}
        if dialect.needs_types and not node.keys() - _ANNOTATIONS:
            node |= _ANY_VALUE
        left_out = {k: v for k, v in left_out.items() if k not in ("title", "additionalProperties")}
        return _with_note(self._aliased(_map_parts(node, self.rewrite)), left_out)

    def _takes(self, keyword: str, node: Schema) -> bool:
        dialect, value = self._dialect, node[keyword]
        match keyword:
            case _ if not dialect.takes(keyword):
                return False
            case "format" if dialect.formats is not None:
                return value in dialect.formats
            case "pattern" if dialect.refused_patterns:
                return not re.search(dialect.refused_patterns, value)
            case "minItems" if dialect.max_min_items is not None:
                return bool(value <= dialect.max_min_items)
            case "minLength" | "maxLength" | "minItems" | "maxItems" if dialect.max_length:
                return bool(value <= dialect.max_length)
            case "anyOf" if dialect.keywords is not None:
                return "type" not in node or ("properties" not in node and _all_typed(value))
        return True

    def _closed(self, node: Schema, left_out: Schema) -> Schema:
        """Returns the node as a `closed` dialect needs it. Raises _Inexpressible."""
        if "anyOf" in node:
            return {key: node[key] for key in ("anyOf", "description") if key in node}
        choices = node.get("enum", [node["const"]] if "const" in node else [])
        if any(isinstance(each, dict | list) for each in choices):
            raise _Inexpressible
        if not (node.keys() & {"type", "$ref"} or (choices and not self._dialect.all_required)):
            raise _Inexpressible
        if choices and len(_types(node)) > 1 and not self._dialect.all_required:
            return {key: value for key, value in node.items() if key != "type"}
        if "object" not in _types(node):
            return node
        fields, required = node.get("properties", {}).keys(), set(node.get("required", ()))
        is_open = node.get("additionalProperties", not fields) is not False
        lost = left_out.keys() & {"patternProperties", "anyOf", "if", "dependentSchemas"}
        if (
            is_open
            or lost
            or required - fields
            or (self._dialect.all_required and fields - required)
        ):
            raise _Inexpressible
        return node | {"additionalProperties": False}

    def _aliased(self, node: Schema) -> Schema:
        if not (self._dialect.key_characters and "properties" in node):
            return node
        fields = {
            self._alias(key): _with_note(field, {"name": key} if self._alias(key) != key else {})
            for key, field in node["properties"].items()
        }
        required = {"required": list(map(self._alias, node.get("required", ())))}
        return node | {"properties": fields} | (required if "required" in node else {})

    def _alias(self, key: str) -> str:
        safe = re.sub(f"[^{self._dialect.key_characters}]", "_", key)[:MAX_KEY_LENGTH] or "_"
        if safe == key:
            return key
        if key not in self.aliases:
            names = (f"{safe[: MAX_KEY_LENGTH - 4]}{number or ''}" for number in count())
            self.aliases[key] = next(
                name
                for name in names
                if f'"{name}"' not in self._source and name not in self.aliases.values()
            )
        return self.aliases[key]


def _types(node: Schema) -> Sequence[str]:
    kind = node.get("type", ())
    return [kind] if isinstance(kind, str) else list(kind)


def _all_typed(branches: Sequence[Schema]) -> bool:
    return all("type" in branch or "$ref" in branch for branch in branches)
