"""Writes JSON values as Protobuf. It takes them in the forms that protobuf.py gives.

Protobuf's own parser would take "5" for 5, and null for 0.
"""

import re
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass

from agents_stream.core.jsonio import Json
from agents_stream.serdes import fitting
from agents_stream.serdes.fitting import FieldPath, Misfit, WrongType, of_type
from agents_stream.serdes.protobuf import (
    ANY,
    AS_TEXT,
    DECIMAL,
    STRUCT_FILE,
    WRAPPERS_FILE,
    is_map,
    packed_type,
)

_INTEGERS = {
    Field.CPPTYPE_INT32: (32, True),
    Field.CPPTYPE_INT64: (64, True),
    Field.CPPTYPE_UINT32: (32, False),
    Field.CPPTYPE_UINT64: (64, False),
}
_FLOATS = {Field.CPPTYPE_FLOAT: 32, Field.CPPTYPE_DOUBLE: 64}
_VALUE = "google.protobuf.Value"
_KINDS = {dict: "struct_value", list: "list_value", str: "string_value", bool: "bool_value"}


def write_message(descriptor: Any, value: Json, path: FieldPath = ()) -> bytes:
    """Raises Misfit."""
    _fill(message := GetMessageClass(descriptor)(), value, path)
    return bytes(message.SerializeToString(deterministic=True))


def _fill(message: Any, value: Json, path: FieldPath) -> None:
    kind = message.DESCRIPTOR
    message.SetInParent()
    if kind.full_name == _VALUE:
        name = "null_value" if value is None else _KINDS.get(type(value), "number_value")
        _set(message, kind.fields_by_name[name], value, path)
    elif kind.file.name in (WRAPPERS_FILE, STRUCT_FILE):
        _set(message, kind.fields[0], value, path)
    elif kind.full_name == ANY:
        _pack(message, of_type(value, dict, path), path)
    elif kind.full_name == DECIMAL:
        digits, message.scale = fitting.decimal(value, path)
        message.value, message.precision = fitting.twos_complement(digits), len(str(abs(digits)))
    elif kind.full_name in AS_TEXT and not isinstance(value, dict):
        _parse(message, value, path)
    else:
        _fill_fields(message, value, path)


def _fill_fields(message: Any, value: Json, path: FieldPath) -> None:
    kind = message.DESCRIPTOR
    fitting.check_fields(value, list(kind.fields_by_name), kind.full_name, path)
    for name, item in value.items():
        field = kind.fields_by_name[name]
        if item is None and field.has_presence:
            continue
        if (oneof := field.containing_oneof) and (other := message.WhichOneof(oneof.name)):
            raise Misfit((*path, name), f"and `{other}` are in one `oneof`, so only one can be set")
        _set(message, field, item, (*path, name))
    for field in kind.fields:
        if field.is_required and not message.HasField(field.name):
            raise Misfit((*path, field.name), "is missing, and is required")


def _set(message: Any, field: Any, value: Json, path: FieldPath) -> None:
    target = getattr(message, field.name)
    if is_map(field):
        keys, items = (field.message_type.fields_by_name[name] for name in ("key", "value"))
        for text, item in of_type(value, dict, path).items():
            key = _map_key(keys, text, (*path, text))
            if items.message_type:
                _fill(target[key], item, (*path, text))
            else:
                target[key] = _scalar(items, item, (*path, text))
    elif field.is_repeated:
        for index, item in enumerate(of_type(value, list, path)):
            if field.message_type:
                _fill(target.add(), item, (*path, index))
            else:
                target.append(_scalar(field, item, (*path, index)))
    elif field.message_type:
        _fill(target, value, path)
    else:
        setattr(message, field.name, _scalar(field, value, path))


def _scalar(field: Any, value: Json, path: FieldPath) -> Any:
    if field.cpp_type in _INTEGERS:
        bits, signed = _INTEGERS[field.cpp_type]
        return fitting.integer(value, bits, path, signed=signed)
    if field.cpp_type in _FLOATS:
        return fitting.floating(value, _FLOATS[field.cpp_type], path)
    if enum := field.enum_type:
        if value is None and enum.file.name == STRUCT_FILE:
            return 0
        return enum.values_by_name[fitting.symbol(value, enum.values_by_name, path)].number
    if field.type == Field.TYPE_BYTES:
        return fitting.binary(value, path)
    return of_type(value, bool if field.type == Field.TYPE_BOOL else str, path)


def _map_key(field: Any, text: str, path: FieldPath) -> Any:
    """JSON's keys are text, whatever the map's are."""
    key: Json = text
    if field.type == Field.TYPE_BOOL:
        key = {"true": True, "false": False}.get(text, text)
    elif field.type != Field.TYPE_STRING and re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text):
        key = int(text)
    try:
        return _scalar(field, key, path)
    except WrongType as error:
        raise Misfit(path, f"has a key that is not {error.wanted}") from None


def _parse(message: Any, value: Json, path: FieldPath) -> None:
    wanted = AS_TEXT[message.DESCRIPTOR.full_name]
    if not isinstance(value, str):
        raise WrongType(path, value, wanted)
    try:
        json_format.ParseDict(value, message)
    except (json_format.Error, ValueError):
        raise Misfit(path, f"is not {wanted}") from None


def _pack(message: Any, value: dict[str, Json], path: FieldPath) -> None:
    message.type_url = of_type(value.get("@type"), str, (*path, "@type"))
    rest = {name: item for name, item in value.items() if name != "@type"}
    if rest.keys() == {"@bytes"}:
        message.value = fitting.binary(rest["@bytes"], (*path, "@bytes"))
        return
    try:
        kind = packed_type(message, message.type_url)
    except KeyError:
        raise Misfit((*path, "@type"), "names a message that the schema lacks") from None
    is_scalar = kind.file.name == WRAPPERS_FILE or kind.full_name in (*AS_TEXT, DECIMAL)
    held = rest["value"] if is_scalar and rest.keys() == {"value"} else rest
    message.value = write_message(kind, held, path)
