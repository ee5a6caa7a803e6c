"""Serializes a value by OpenAPI's `style` and `explode`, for a URL, a header or a form."""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias
from urllib.parse import quote

from agents_stream.core.errors import ToolError
from agents_stream.core.jsonio import Json, as_text, encode
from agents_stream.tools.connections.openapi import Parameter
from agents_stream.tools.web import in_header, in_url

Escape: TypeAlias = Callable[[str], str]
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


def for_path(parameter: Parameter, value: Json) -> str:
    value = _content(parameter, value)
    if parameter.style == "matrix":
        found = pairs(parameter, value, in_url)
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in found)
    is_label = parameter.style == "label"
    separator = "." if is_label and parameter.explode else ","
    text = _joined(parameter, value, in_url, separator)
    return f".{text}" if is_label and text else text


def for_header(parameter: Parameter, value: Json) -> str:
    return _joined(parameter, _content(parameter, value), in_header, ",").strip()


def for_query(parameter: Parameter, value: Json) -> list[tuple[str, str]]:
    """Returns escaped names and values for a query, a cookie or a URL-encoded form."""
    escape = _keeping_reserved if parameter.allow_reserved else in_url
    found = pairs(parameter, _content(parameter, value), escape)
    # A name never keeps its reserved characters, or a key with `=` in it would move the value.
    return [(name.replace("=", "%3D"), text) for name, text in found]


def pairs(parameter: Parameter, value: Json, escape: Escape) -> list[tuple[str, str]]:
    """Returns the names and values that the parameter's style gives, both escaped."""
    name, in_form = parameter.name, parameter.location == "field"
    if parameter.style == "deepObject":
        return [(escape(k), escape(as_text(v))) for k, v in _leaves(name, value, in_form)]
    if parameter.explode and isinstance(value, dict):
        return [
            (escape(key), escape(as_text(item)))
            for key, field in value.items()
            if field is not None or in_form
            for item in (field if isinstance(field, list) else [field])
        ]
    if parameter.explode:
        return [(escape(name), item) for item in _items(value, escape, explode=False)]
    return [
        (escape(name), _joined(parameter, value, escape, _DELIMITERS.get(parameter.style, ",")))
    ]


def _joined(parameter: Parameter, value: Json, escape: Escape, delimiter: str) -> str:
    """Joins the items. Raises ToolError if one holds a delimiter that escaping can't hide."""
    written = delimiter if delimiter == "," else escape(delimiter)
    items = _items(value, str, explode=False) if isinstance(value, list | dict) else []
    if escape(delimiter) == written and any(delimiter in item for item in items):
        raise ToolError(
            f"The items of '{parameter.name}' are separated by '{delimiter}', so none can hold one."
        )
    return written.join(_items(value, escape, parameter.explode))


def _content(parameter: Parameter, value: Json) -> Json:
    """Serializes a parameter that declares `content` as one text, in that media type."""
    if not parameter.media_type:
        return value
    return encode(value).decode() if "json" in parameter.media_type else as_text(value)


def _items(value: Json, escape: Escape, explode: bool) -> list[str]:
    if not isinstance(value, dict):
        items = [item for item in value if item is not None] if isinstance(value, list) else [value]
        return [escape(as_text(item)) for item in items]
    fields = [(escape(k), escape(as_text(v))) for k, v in value.items() if v is not None]
    return ["=".join(field) for field in fields] if explode else [x for f in fields for x in f]


def _leaves(name: str, value: Json, in_form: bool) -> Iterator[tuple[str, Json]]:
    """Flattens a `deepObject` into pairs such as `a[b][0]` and its value.

    OpenAPI doesn't define nesting. This follows Stripe, where an empty value clears a form's field.
    """
    if value in (None, [], {}):
        yield from [(name, None)] * in_form
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if {"[", "]"} & set(str(key)):
                raise ToolError(f"A key within '{name}' holds a bracket. Nest objects instead.")
            yield from _leaves(f"{name}[{key}]", item, in_form)
    else:
        yield name, value


def _keeping_reserved(text: str) -> str:
    """Escapes for `allowReserved`, which still escapes `&`, `+`, `#` and brackets.

    Left as they are, those would change the query.
    """
    return re.sub(r"%25([0-9A-Fa-f]{2})", r"%\1", quote(text, safe=":/?@!$'()*,;="))
