"""A flow's version: twelve hex digits that change with whatever changes its behaviour.

The first six are a hash of its content, the files and plugins it names, and the flows it calls.
The last six are a hash of its structure alone: its nodes, their edges, and what they read and give.
If those equal a run's, no edit since it began can have removed a node or value that it needs.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import HIDDEN, is_secret_name
from agents_stream.core.source import Text, fill_variables, split_code
from agents_stream.files.access import may_be_secret
from agents_stream.flow.flow import Flow

Keys = tuple[str, ...]

_LOGIN = ("key", "token", "username", "password", "client_id", "client_secret")
# Under these keys a variable is a setting, even one called FIRST_PASS_MODEL or TOKEN_LIMIT.
_SETTING = re.compile(r"model|provider|fallback|temperature|threshold|precision|timeout|max_\w+")
_OPTION = re.compile(r"--?[a-zA-Z][\w-]*")
_SCHEME = re.compile(r"(?:Bearer|Basic|Token) ")
_URL_LOGIN = re.compile(r"(?<=://)[^/?#\s]*@")
# A database's URL may have `/`, `?` and `#` in its password.
_DATABASE_LOGIN = re.compile(r"(?<=://)[^/@\s:]*:(?!\d+[/?#])\S*@")
# As in a URL's query, an ODBC string or a command, and as in curl's `-H`.
_ASSIGNMENT = re.compile(r"(?<![^?&;\s])([\w-]+)=(?:\$\{[^{}]*\}|[^?&#;\s}])+")
_HEADER = re.compile(r"^([\w-]+): .+\Z")


class Content:
    """Reduces a flow file to what is hashed: variables filled in, credentials left out."""

    def __init__(self, environment: Mapping[str, str], file_names: Collection[str]) -> None:
        """`file_names` are hashed as written, since a file's content counts, not its path."""
        self._environment = environment
        self._file_names = file_names

    def of(self, value: Json, keys: Keys = ()) -> Json:
        """The value as it is hashed. A list item's key is the option before it, as in `--token`."""
        if isinstance(value, dict):
            record_key = "key" if "topic" in value else None  # a Kafka record's is no credential
            return [
                [key, self.of(item, (*keys, "" if key == record_key else key))]
                for key, item in value.items()
            ]
        if isinstance(value, list):
            options = [each if _OPTION.fullmatch(str(each)) else "" for each in ["", *value]]
            return [self.of(item, (*keys, options[index])) for index, item in enumerate(value)]
        if not isinstance(value, Text):
            return HIDDEN if _holds_credential(keys, value) else value
        if value.is_script:
            return value.written
        literal, code = split_code(value.written)
        if _holds_credential(keys, value):
            return [HIDDEN, *code]
        # Before filling in too, since a password may hold any character that would end it.
        literal = _without_credentials(literal)
        if value not in self._file_names and keys[0] != "monitor":  # no run depends on that
            literal = fill_variables(literal, partial(self._value, keys[-1]))
        return [_without_credentials(_DATABASE_LOGIN.sub("", literal)), *code]

    def _value(self, key: str, name: str, fallback: str | None) -> str:
        if not _SETTING.fullmatch(key) and (_sounds_secret(name) or _sounds_secret(key)):
            return HIDDEN
        return self._environment.get(name) or fallback or ""


def _holds_credential(keys: Keys, value: Json) -> bool:
    match keys:
        case ("models", _, "api_key"):
            return True
        case ("connections", _, "auth", key) | (*_, "schema_registry", key):
            return key in _LOGIN
        case ("files", "storage", _, *_, key):
            return isinstance(value, str) and may_be_secret(key)
        case (*_, "headers", key):
            return _sounds_secret(key) or bool(_SCHEME.match(str(value)))
        case (*_, "env" | "query" | "command", key):
            return _sounds_secret(key)
    return False


def _without_credentials(text: str) -> str:
    def hide(found: re.Match[str]) -> str:
        return f"{found[1]}={HIDDEN}" if _sounds_secret(found[1]) else found[0]

    return _ASSIGNMENT.sub(hide, _HEADER.sub(hide, _URL_LOGIN.sub("", text)))


def _sounds_secret(name: str) -> bool:
    return is_secret_name(name) or is_secret_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


_DIGITS = 6


def version_of(flow: Flow, content_hashes: Sequence[str]) -> str:
    """The flow's version. `content_hashes` are its own, then those of all flows that it calls."""
    nodes = [
        (name, flow.nodes[name].type, vertex.loop, vertex.exits, flow.promised_fields(name))
        for name, vertex in flow.graph.vertices.items()
    ]
    reads = {
        reader or "": sorted({(read.text, read.quoted, read.has_fallback) for read in found})
        for reader, found in flow.reads.items()
        if found
    }
    structure = stable_id(nodes, list(flow.input_shape.fields), reads)
    return stable_id(content_hashes)[:_DIGITS] + structure[:_DIGITS]


def have_same_structure(version: str, other: str) -> bool:
    return version[_DIGITS:] == other[_DIGITS:]
