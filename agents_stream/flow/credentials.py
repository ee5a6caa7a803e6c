"""Tells which values of a flow file are credentials, so that no version covers or stores them."""

import re
from collections.abc import Iterator, Mapping

from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import HIDDEN, SHORTEST, is_secret_name
from agents_stream.core.source import Text, fill_variables, split_code, variables_in
from agents_stream.files.access import may_be_secret

Keys = tuple[str, ...]

_IDENTITY = ("username", "client_id")
_LOGIN = ("key", "token", "password", "client_secret", *_IDENTITY)
# Under these keys a variable is a setting, even one called FIRST_PASS_MODEL or TOKEN_LIMIT.
_SETTING = re.compile(r"model|provider|fallback|temperature|threshold|precision|timeout|max_\w+")
_USER = ("-u", "--user")  # as curl takes a login
_OPTION = re.compile(r"--?[a-zA-Z][\w-]*")
_SCHEME = re.compile(r"(?:Bearer|Basic|Token) ")
_URL_LOGIN = re.compile(r"(?<=://)[^/?#\s]*@")
# A database's URL may have `/`, `?` and `#` in its password.
DATABASE_LOGIN = re.compile(r"(?<=://)[^/@\s:]*:(?!\d+[/?#])\S*@")
# As in a URL's query, an ODBC string or a command, and as in curl's `-H`.
_ASSIGNMENT = re.compile(r"(?<![^?&;\s])([\w-]+)=(?:\$\{[^{}]*\}|[^?&#;\s}])+")
_HEADER = re.compile(r"^([\w-]+): .+\Z")
_ASSIGNED_IN_CODE = re.compile(r"""([\w-]{3,64})["']?\]?(?:: ?str)? ?[:=] ?["']([^"'\s]{8,})["']""")
# Names that `is_secret_name` leaves alone, since hiding their values could change tools' results.
_ALSO_SECRET = re.compile(r"(?i)(?:password|passwd|secret|token|apikey|(?:^|_)pat|(?:^|_)dsn)$")
_PASSWORD = re.compile(r"(?i)(?:password|passwd|pwd)$")
# As in a key of no known issuer, or in a webhook's URL.
_RANDOM = re.compile(r"(?<![a-zA-Z0-9])(?=[a-zA-Z]*+\d)(?=\d*+[a-zA-Z])[a-zA-Z0-9]{20,}")
# What people give a model server that takes any key.
_NO_KEY = ("empty", "none", "ollama", "lm-studio", "dummy", "unused", "not-needed")
_PATH = re.compile(r"[~.]{0,2}/[\w./-]+$")
_SUPPLIED = "\0"  # stands for a variable or an expression


def items_of(value: Json, keys: Keys) -> Iterator[tuple[Json, Keys, Json]]:
    """Yield the name, keys and value of each item of a mapping or a list.

    A list item's key is the option before it, as in `--token`.
    """
    if isinstance(value, dict):
        record_key = "key" if "topic" in value else None  # a Kafka record's is no credential
        for key, item in value.items():
            yield key, (*keys, "" if key == record_key else key), item
    elif isinstance(value, list):
        options = [each if _OPTION.fullmatch(str(each)) else "" for each in ["", *value]]
        for index, item in enumerate(value):
            yield index, (*keys, options[index]), item


def holds_credential(keys: Keys, value: Json) -> bool:
    """Whether the whole value is a credential, by where it stands."""
    match keys:
        case ("models", _, "api_key") | ("monitor", "webhooks", _, "url" | "secret"):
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


def without_credentials(text: str) -> str:
    def hide(found: re.Match[str]) -> str:
        return f"{found[1]}={HIDDEN}" if _sounds_secret(found[1]) else found[0]

    return _ASSIGNMENT.sub(hide, _HEADER.sub(hide, _URL_LOGIN.sub("", text)))


def is_credential_variable(key: str, name: str) -> bool:
    """Whether a variable that stands under this key is a credential, by the two names."""
    return not _SETTING.fullmatch(key) and (_sounds_secret(name) or _sounds_secret(key))


def variables_of(root: Json, environment: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
    """Yield each use of a variable in a flow: its name, and whether it gives a credential."""
    for _, keys, value in _leaves(root):
        if not isinstance(value, Text) or value.is_script:
            continue
        literal, _ = split_code(value.written)
        beside = variables_in(without_credentials(literal))
        is_login = keys[-1] in _USER and ":" in value
        for name in variables_in(literal):
            is_placed = holds_credential(keys, value) or name not in beside or is_login
            is_named = is_credential_variable(keys[-1], name)
            yield (
                name,
                is_placed or is_named or _may_be_secret(keys, name, environment.get(name, "")),
            )


def written_credentials(root: Json) -> Iterator[tuple[str | int, ...]]:
    """Yield the path of each value that has a credential written in it, not given by a variable."""
    for path, keys, value in _leaves(root):
        if value is None or isinstance(value, bool):
            continue
        written = value.written if isinstance(value, Text) else str(value)
        literal = fill_variables(split_code(written)[0], lambda _, other: other or _SUPPLIED)
        if holds_credential(keys, value):
            is_certain = keys[-2:-1] not in [("headers",), ("env",), ("query",), ("command",)]
            is_written = _is_given(keys[-1], literal, is_certain=is_certain)
        else:
            is_written = _in_address(keys, literal) or _is_named_secret(keys[-1], literal)
        if is_written or find_in_source(fill_variables(written, lambda _, other: other or "")):
            yield path


def find_in_source(text: str) -> int | None:
    """Return the line of a key, a token or a password in a prompt or in code, if there is one."""
    from agents_stream.guardrails.detectors.credentials import LONG_KEYS, PRIVATE_KEY, URL_PASSWORD

    starts = [found.start for each in (*LONG_KEYS, PRIVATE_KEY) for found in each.find(text)]
    starts += [
        found.start
        for found in URL_PASSWORD.find(text)
        if not re.search(r"[{<%$*]|^pass(?:word)?$", text[found.start : found.end])  # a placeholder
    ]
    starts += [
        found.start()
        for found in _ASSIGNED_IN_CODE.finditer(text)
        if _is_named_secret(*found.groups())
    ]
    return text.count("\n", 0, min(starts)) + 1 if starts else None


def _leaves(
    value: Json, path: tuple[str | int, ...] = (), keys: Keys = ()
) -> Iterator[tuple[tuple[str | int, ...], Keys, Json]]:
    if not isinstance(value, dict | list):
        yield path, keys, value
    for name, inner, item in items_of(value, keys):
        yield from _leaves(item, (*path, name), inner)


def _may_be_secret(keys: Keys, name: str, value: str) -> bool:
    """A variable that is wrongly left out only has to be set for the workers, so this errs so."""
    if _in_address(keys, value) or find_in_source(value):
        return True
    is_named = _ALSO_SECRET.search(name) or _ALSO_SECRET.search(keys[-1])
    return not _SETTING.fullmatch(keys[-1]) and bool(is_named or _RANDOM.search(value))


def _is_given(name: str, value: str, *, is_certain: bool = False) -> bool:
    """Whether a value under a credential's name is one. `sort --key 2` has none."""
    if not value or _SUPPLIED in value or name in _IDENTITY or value.lower() in _NO_KEY:
        return False
    is_field = name.lstrip("-") == "key" and re.fullmatch(r"[a-z_]{1,24}", value)
    is_harmless = len(value) < SHORTEST or is_field or _PATH.match(value)
    return is_certain or bool(_PASSWORD.search(name)) or not is_harmless


def _in_address(keys: Keys, text: str) -> bool:
    """Whether a URL, a connection string or a command's argument has a credential in it."""
    is_command, is_database = "command" in keys[-2:], keys[-1] == "database"
    if is_command and keys[-1] in _USER:
        return _is_given("password", text.partition(":")[2])
    if not (is_command or is_database or re.match(r"[\w+]+://|[\w ]+=[^;\n]*;\S", text)):
        return False
    logins = (DATABASE_LOGIN if is_database else _URL_LOGIN).findall(text)
    pairs = [
        ("password", password) if colon else ("token", user)
        for user, colon, password in (login.removesuffix("@").partition(":") for login in logins)
    ]
    found = (m for each in (_ASSIGNMENT, *[_HEADER] * is_command) for m in each.finditer(text))
    pairs += [(m[1], m[0][len(m[1]) + 1 :]) for m in found if _sounds_secret(m[1])]
    return any(_is_given(name, value) for name, value in pairs)


def _is_named_secret(name: str, value: str) -> bool:
    from agents_stream.guardrails.detectors.credentials import is_secret
    from agents_stream.guardrails.detectors.keys import PASSWORD, TOKEN, cue_of

    is_literal = not (re.search(r"[\0{}]", value) or _PATH.match(value))
    return is_literal and cue_of(name) in (PASSWORD, TOKEN) and is_secret(value, is_password=False)


def _sounds_secret(name: str) -> bool:
    return is_secret_name(name) or is_secret_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
