"""Reads the operations of an OpenAPI 3 document as flat, typed arguments."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from agents_stream.core.fields import Schema, Shape
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.wording import describe

FORM = "application/x-www-form-urlencoded"
_METHODS = ("get", "head", "post", "put", "patch", "delete")
_OUR_HEADERS = {"accept", "authorization", "content-length", "content-type", "cookie", "host"}
_MAX_REFERENCE_DEPTH = 5


@dataclass
class Operation:
    name: str
    method: str
    path: str
    description: str
    schema: Schema = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    """Where each argument goes: path, query, joined (by commas), header, field or whole body."""
    media_type: str | None = None


class OpenApi:
    def __init__(self, document: dict[str, Json]) -> None:
        self._document = document
        self._entries = {
            str(entry.get("operationId") or f"{method.upper()} {path}"): (method, path, item)
            for path, item in document["paths"].items()
            for method, entry in (item or {}).items()
            if method in _METHODS
        }
        self.names = list(self._entries)
        server = (document.get("servers") or [{}])[0]
        self.server: str = server.get("url", "")
        for name, variable in server.get("variables", {}).items():
            self.server = self.server.replace(f"{{{name}}}", str(variable["default"]))

    def operation(self, name: str) -> Operation:
        """Raises ValueError for one that can't be called."""
        method, path, item = self._entries[name]
        entry = item[method]
        said = " ".join(filter(None, (entry.get("summary"), entry.get("description"))))
        # Providers take only ASCII names.
        usable = name if name.isascii() else f"{method} {path}"
        tool_name = re.sub(r"[^A-Za-z0-9_-]+", "_", usable).strip("_")[:64]
        operation = Operation(tool_name, method.upper(), path, said)
        operation.schema = {
            "type": "object",
            "properties": {},
            "required": [],
            "additionalProperties": False,
        }
        try:
            for parameter in self._resolve(
                [*item.get("parameters", ()), *entry.get("parameters", ())]
            ):
                _add_parameter(operation, parameter)
            if body := self._resolve(entry.get("requestBody")):
                _add_body(operation, body)
            Shape(operation.schema)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"its description is malformed ({describe(error)})") from None
        return operation

    def _resolve(self, node: Json, trail: tuple[str, ...] = ()) -> Json:
        if isinstance(node, list):
            return [self._resolve(item, trail) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            if not reference.startswith("#/"):
                raise ValueError(f"it refers to another file, {reference}. Bundle the document")
            if reference in trail or len(trail) > _MAX_REFERENCE_DEPTH:
                return {}  # a recursive schema: the server checks the rest
            target: Json = self._document
            for key in reference[2:].split("/"):
                target = target[unquote(key).replace("~1", "/").replace("~0", "~")]
            return self._resolve(target, (*trail, reference))
        return _as_json_schema({key: self._resolve(item, trail) for key, item in node.items()})

    @classmethod
    def __get_pydantic_core_schema__(
        cls, _source: Any, _handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_after_validator_function(cls._read, core_schema.str_schema())

    @classmethod
    def _read(cls, name: str, info: core_schema.ValidationInfo) -> Self:
        path = (info.context.folder if info.context else Path.cwd()) / name
        try:
            text = path.read_text("utf-8-sig")
            document = decode(
                text if text.lstrip()[:1] == "{" else encode(YAML(typ="safe").load(text))
            )
            if not str(document["openapi"]).startswith("3"):
                raise KeyError("openapi")
            return cls(document)
        except OSError as error:
            raise ValueError(
                f"can't read {path}: {error.strerror}. Save the document there"
            ) from None
        except (YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
            cause = " ".join(describe(error).split())[:200]
            raise ValueError(f"{name} is not an OpenAPI 3 document ({cause})") from None


def _as_json_schema(schema: dict[str, Json]) -> dict[str, Json]:
    """OpenAPI 3.0 has its own words for a few things."""
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
        del schema["nullable"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    return schema


def _add(operation: Operation, name: str, place: str, schema: Schema, required: bool) -> None:
    operation.places[name] = place
    operation.schema["properties"][name] = schema
    others = [other for other in operation.schema["required"] if other != name]
    operation.schema["required"] = others + [name] * required


def _add_parameter(operation: Operation, parameter: Json) -> None:
    name, place = parameter["name"], parameter["in"]
    ours = place == "header" and name.lower() in {*_OUR_HEADERS, "idempotency-key"}
    if place == "cookie" or ours:
        return
    schema = dict(parameter.get("schema") or {})
    if "description" in parameter:
        schema["description"] = parameter["description"]
    joined = place == "query" and parameter.get("explode") is False
    required = place == "path" or bool(parameter.get("required"))
    _add(operation, name, "joined" if joined else place, schema, required)


def _add_body(operation: Operation, body: Json) -> None:
    usable = [kind for kind in body["content"] if "json" in kind] or {FORM} & body["content"].keys()
    if not usable:
        raise ValueError(f"its body is {', '.join(body['content'])}, and not JSON or a form")
    operation.media_type = next(iter(usable))
    schema = body["content"][operation.media_type].get("schema") or {}
    fields = {k: v for k, v in schema.get("properties", {}).items() if not v.get("readOnly")}
    # As arguments of their own, the body's fields can be fixed one by one.
    if fields and not fields.keys() & operation.places.keys() and "allOf" not in schema:
        for name, described in fields.items():
            _add(operation, name, "field", described, name in schema.get("required", ()))
    else:
        _add(operation, "body", "body", schema, bool(body.get("required")))
