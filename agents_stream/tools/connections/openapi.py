"""Reads the operations of an OpenAPI 3 document as flat, typed arguments."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import jsonschema_rs
from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from agents_stream.core.fields import Schema, Shape, object_of
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.wording import describe
from agents_stream.tools.arguments import MERGE_PATCH
from agents_stream.tools.connections.schemas import SchemaConverter, as_merge_patch

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
_METHODS = ("get", "head", "post", "put", "patch", "delete")
_OUR_HEADERS = {"accept", "authorization", "content-length", "content-type", "cookie", "host"}
# Each location's default is first.
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}


@dataclass(frozen=True)
class Parameter:
    """Where a value goes in a request, and how it is written."""

    name: str
    location: str
    """`path`, `query`, `header`, `cookie`, a `field` of the body, or the whole `body`."""
    style: str = ""
    explode: bool = False
    allow_reserved: bool = False
    media_type: str = ""
    """If set, the value is serialized in this media type, and `style` doesn't apply."""
    is_file: bool = False


@dataclass
class Operation:
    """One callable operation of an API, with the JSON Schema of its arguments."""

    name: str
    method: str
    path: str
    description: str
    servers: list[str]
    """The servers of the operation or its path. If empty, the document's apply."""
    schema: Schema = field(default_factory=lambda: object_of({}))
    parameters: dict[str, Parameter] = field(default_factory=dict)
    """Where each argument goes, by the argument's name."""
    media_type: str = ""
    takes_empty_body: bool = False
    encodings: dict[str, Parameter] = field(default_factory=dict)
    """How each field is written, if the body is a form."""


class OpenApi:
    """An OpenAPI 3 document. As a setting, it is loaded from the path that the flow gives."""

    def __init__(self, document: dict[str, Json]) -> None:
        self._schemas = SchemaConverter(document)
        items = {
            path: self._schemas.resolve(item) if _is_local(item) else item
            for path, item in document["paths"].items()
            if item and not path.startswith("x-")
        }
        self._entries = {
            str(entry.get("operationId") or f"{method.upper()} {path}"): (method, path, item)
            for path, item in items.items()
            for method, entry in item.items()
            if method in _METHODS
        }
        self.names = list(self._entries)
        self.server = next(iter(_servers_of(document)), "")
        self.has_other_servers = any(
            item.get("servers") or item[method].get("servers")
            for method, _, item in self._entries.values()
        )

    def operation(self, name: str) -> Operation:
        """Returns the named operation. Raises ValueError if it can't be called."""
        method, path, item = self._entries[name]
        entry = item[method]
        said = " ".join(filter(None, (entry.get("summary"), entry.get("description"))))
        # Providers take only ASCII names.
        usable = name if name.isascii() else f"{method} {path}"
        tool_name = re.sub(r"[^A-Za-z0-9_-]+", "_", usable).strip("_")[:64]
        try:
            servers = _servers_of(entry) or _servers_of(item)
            # Some documents tell apart the operations of one path by a fragment.
            operation = Operation(tool_name, method.upper(), path.partition("#")[0], said, servers)
            declared = self._parameters(
                path, [*item.get("parameters", ()), *entry.get("parameters", ())]
            )
            if body := self._schemas.resolve(entry.get("requestBody")):
                taken = {each["name"] for each in declared if each["in"] != "cookie"}
                self._add_body(operation, body, taken)
            self._add_parameters(operation, declared)
            Shape(operation.schema)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"its description is malformed ({describe(error)})") from None
        return operation

    def _parameters(self, path: str, declared: list[Json]) -> list[Json]:
        """Returns one parameter per name and location. An operation's replaces its path's."""
        implied = [{"name": name, "in": "path"} for name in re.findall(r"\{([^{}]+)\}", path)]
        found = {}
        for each in map(self._schemas.resolve, implied + declared):
            name = each["name"].lower() if each["in"] == "header" else each["name"]
            if not (each["in"] == "header" and name in {*_OUR_HEADERS, "idempotency-key"}):
                found[each["in"], name] = each
        return list(found.values())

    def _add_parameters(self, operation: Operation, declared: list[Json]) -> None:
        """Adds an argument for each parameter.

        If several share a name, the path parameter keeps it, or else the last one. The others are
        prefixed with their location.
        """
        ranked = sorted(declared, key=lambda each: (each["in"] == "path", each["in"] != "cookie"))
        keepers = {each["name"]: each for each in ranked}
        for each in declared:
            name, location = each["name"], each["in"]
            if each.get("content"):
                media_type, described = next(iter(each["content"].items()))
                parameter = Parameter(name, location, media_type=media_type)
            else:
                parameter, described = _styled(name, location, each), each
            schema = self._schemas.for_request(described.get("schema"))
            if "description" in each:
                schema["description"] = each["description"]
            if keepers[name] is not each or name in operation.parameters:
                said = f"The {location} parameter '{name}'. {schema.get('description', '')}"
                schema["description"] = said.strip()
                while name in keepers or name in operation.parameters:
                    name = f"{location}_{name}"
            # A required cookie is most often the session's, which `auth` supplies.
            required = location == "path" or (bool(each.get("required")) and location != "cookie")
            _add(operation, name, parameter, schema, required)

    def _add_body(self, operation: Operation, body: Json, taken: set[str]) -> None:
        """Adds an argument for each field of the body, or else one named `body`."""
        kinds = body["content"]
        usable = [kind for mark in ("json", FORM, MULTIPART) for kind in kinds if mark in kind]
        if not usable:
            raise ValueError(f"its body is {', '.join(kinds)}, and not JSON or a form")
        operation.media_type, described = usable[0], kinds[usable[0]] or {}
        schema = self._schemas.for_request(described.get("schema"))
        if MERGE_PATCH in operation.media_type:
            schema = as_merge_patch(schema)
        elif "json" not in operation.media_type:
            operation.encodings = _encodings(described.get("encoding") or {}, schema)
        fields = schema.get("properties", {})
        # Separate arguments let the flow's `args` set some fields and leave others to the model.
        if fields and not fields.keys() & taken and "allOf" not in schema:
            operation.takes_empty_body = True
            for name, each in fields.items():
                required = name in schema.get("required", ())
                _add(operation, name, Parameter(name, "field"), each, required)
        else:
            _add(operation, "body", Parameter("body", "body"), schema, bool(body.get("required")))
            operation.takes_empty_body = jsonschema_rs.is_valid(schema, {}, offline=True)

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


def _is_local(item: Json) -> bool:
    """Returns whether a path item is a `$ref` into this document.

    One that points to another file is skipped, so that the other paths still work.
    """
    return str(item.get("$ref")).startswith("#/")


def _servers_of(node: Json) -> list[str]:
    urls = []
    for server in node.get("servers") or ():
        url = server.get("url", "")
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable.get("default", f"{{{name}}}")))
        urls.append(url)
    return urls


def _add(
    operation: Operation, name: str, parameter: Parameter, schema: Schema, required: bool
) -> None:
    operation.parameters[name] = parameter
    operation.schema["properties"][name] = schema
    operation.schema["required"] += [name] * required


def _styled(name: str, location: str, declared: Json) -> Parameter:
    styles = _STYLES["query" if location == "field" else location]
    style = declared.get("style") or styles[0]
    # Generators write these styles in any location, and mean that location's default.
    style = styles[0] if style in ("simple", "form", "cookie") else style
    if style not in styles:
        raise ValueError(
            f"'{name}' has `style: {style}`, and its location takes {' or '.join(styles)}"
        )
    explode = bool(declared.get("explode", style == "form" and declared.get("style") != "simple"))
    allow_reserved = bool(declared.get("allowReserved")) and location in ("query", "field")
    return Parameter(name, location, style, explode, allow_reserved)


def _encodings(declared: dict[str, Json], schema: Schema) -> dict[str, Parameter]:
    fields, encodings = _fields_of(schema), {}
    for name in (*fields, *declared):
        encoding = declared.get(name) or {}
        if encoding.keys() & {"style", "explode", "allowReserved"} and not _is_file(
            fields.get(name)
        ):
            encodings[name] = _styled(name, "field", encoding)
            continue
        first = encoding.get("contentType", "").partition(",")[0].strip()
        media_type = "" if "*" in first else first
        encodings[name] = Parameter(
            name, "field", media_type=media_type, is_file=_is_file(fields.get(name))
        )
    return encodings


def _fields_of(schema: Json) -> dict[str, Json]:
    if not isinstance(schema, dict):
        return {}
    parts = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
    inner = {name: each for part in parts for name, each in _fields_of(part).items()}
    return inner | dict(schema.get("properties", {}))


def _is_file(schema: Json) -> bool:
    return isinstance(schema, dict) and (
        schema.get("format") == "binary"
        or "contentMediaType" in schema
        or any(map(_is_file, [schema.get("items"), *schema.get("anyOf", ())]))
    )
