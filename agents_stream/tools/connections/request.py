"""Builds the HTTP request for an operation and its arguments."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias
from urllib.parse import unquote

import httpx

from agents_stream.core.errors import ToolError
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text, encode
from agents_stream.tools.connections import styles
from agents_stream.tools.connections.openapi import FORM, MULTIPART, Operation, Parameter
from agents_stream.tools.web import build_url

_Values: TypeAlias = list[tuple[Parameter, Json]]
_Part: TypeAlias = tuple[str, tuple[str | None, bytes, str | None]]
_NOTHING = object()


def build_request(
    server: str, operation: Operation, arguments: dict[str, Json], headers: dict[str, str]
) -> httpx.Request:
    """Returns the request. Raises ToolError if an argument can't be written in its style."""
    given = [(operation.parameters[name], value) for name, value in arguments.items()]

    def at(location: str) -> _Values:
        # Outside a body, only JSON has a way to write a null.
        return [
            (parameter, value)
            for parameter, value in given
            if parameter.location == location
            and (value is not None or "json" in parameter.media_type)
        ]

    url = server + _path(operation.path, at("path"))
    if query := _encoded(operation, at("query"), "&"):
        url += ("&" if "?" in url else "?") + query
    own = {p.name.lower(): styles.for_header(p, value) for p, value in at("header")}
    if cookies := _encoded(operation, at("cookie"), "; "):
        own["cookie"] = cookies
    content = None
    if (body := _body(operation, given)) is not _NOTHING:
        own["content-type"], content = _content(operation, body)
    return httpx.Request(
        operation.method, build_url(url, {}), headers=headers | own, content=content
    )


def _path(template: str, values: _Values) -> str:
    texts = {parameter.name: styles.for_path(parameter, value) for parameter, value in values}

    def fill(found: re.Match[str]) -> str:
        if not (text := texts.get(found[1])):
            raise ToolError(f"The argument '{found[1]}' is part of the path, and can't be empty.")
        return text

    return re.sub(r"\{([^{}]+)\}", fill, template)


def _encoded(operation: Operation, values: _Values, separator: str) -> str:
    written = []
    for parameter, value in values:
        for name, text in styles.for_query(parameter, value):
            _check_name(operation, parameter, unquote(name))
            written.append(f"{name}={text}")
    return separator.join(written)


def _check_name(operation: Operation, parameter: Parameter, name: str) -> None:
    """Raises ToolError if an exploded object's key would set another parameter.

    The flow's `args` may have fixed that parameter, and the model must not override it.
    """
    if name != parameter.name and any(
        (other.location, other.name) == (parameter.location, name)
        for other in (*operation.parameters.values(), *operation.encodings.values())
    ):
        raise ToolError(f"'{parameter.name}' can't hold '{name}', which is an argument of its own.")


def _body(operation: Operation, given: _Values) -> Json:
    """Returns the body's value, or _NOTHING if the request has no body."""
    for parameter, value in given:
        if parameter.location == "body" and (value is not None or "json" in operation.media_type):
            return value
    fields = {parameter.name: value for parameter, value in given if parameter.location == "field"}
    return fields if fields or operation.takes_empty_body else _NOTHING


def _content(operation: Operation, body: Json) -> tuple[str, bytes]:
    """Returns the content type and the encoded body."""
    media_type = operation.media_type
    if not media_type.startswith((FORM, MULTIPART)):
        return media_type, encode(body)
    if not isinstance(body, dict):
        raise ToolError("The argument 'body' is sent as a form, so it must be an object.")
    fields = [
        (operation.encodings.get(name) or Parameter(name, "field"), value)
        for name, value in body.items()
    ]
    if media_type.startswith(FORM):
        return media_type, _encoded(operation, [_in_form(*each) for each in fields], "&").encode()
    # The same boundary each time, since a server may compare a repeat with the first request.
    boundary = stable_id(body)
    headers = {"content-type": f"{MULTIPART}; boundary={boundary}"}
    parts = [part for field, value in fields for part in _parts(operation, field, value)]
    content = httpx.Request("POST", "/", headers=headers, files=parts).read()
    return headers["content-type"], content or f"--{boundary}--\r\n".encode()


def _in_form(field: Parameter, value: Json) -> tuple[Parameter, Json]:
    """Applies a form's defaults: a list repeats the field's name, and an object is JSON."""
    if field.style or "json" in field.media_type:
        return field, value
    return replace(field, explode=True, media_type=""), value if isinstance(value, list) else [
        as_text(value)
    ]


def _parts(operation: Operation, field: Parameter, value: Json) -> Iterator[_Part]:
    if field.style:
        for name, text in styles.pairs(field, value, str):
            _check_name(operation, field, name)
            yield name, (None, text.encode(), None)
        return
    for item in value if isinstance(value, list) else [value]:
        usual = "application/json" if isinstance(item, dict | list) else None
        media_type = field.media_type or ("application/octet-stream" if field.is_file else usual)
        is_json = "json" in (media_type or "") and not field.is_file
        if item is not None or not field.is_file:
            content = encode(item) if is_json else as_text(item).encode()
            yield field.name, (field.name if field.is_file else None, content, media_type)
