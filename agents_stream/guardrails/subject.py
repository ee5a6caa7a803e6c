"""The subject is the JSON object that a guardrail checks. This module walks and edits it."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, reduce
from typing import TypeAlias

from agents_stream.core.jsonio import Json
from agents_stream.guardrails.detectors.keys import cue_of, names_data

Subject: TypeAlias = dict[str, Json]
Path: TypeAlias = tuple[str | int, ...]

# The key for a value that is not an object. A path may leave it out.
WRAPPER = "_result"
# The key for the text of a tool's error.
ERROR = "_error"
_LONG_NUMBER = 10**8


def wrap(value: Json) -> Subject:
    return value if isinstance(value, dict) else {WRAPPER: value}


def unwrap(subject: Subject) -> Json:
    return subject[WRAPPER] if subject.keys() == {WRAPPER} else subject


def walk(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Yields the path and value of everything nested in `value`."""
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield (*path, key), child
        yield from walk(child, (*path, key))


def texts(subject: Subject) -> Iterator[tuple[Path, str]]:
    """Yields what detectors scan: strings, and the numbers and keys that could be personal data."""
    for path, value in walk(subject):
        if isinstance(value, str) or _is_data(value, cue_at(path)):
            yield path, str(value)
        if isinstance(key := path[-1], str) and not _is_name(key):
            yield path, key


def cue_at(path: Path) -> str:
    """Returns the cue that the keys on a path give its value. See detectors/keys.py."""
    return reduce(lambda outer, key: cue_of(key, outer), path, "")


def map_texts(value: Json, change: Callable[[str], str]) -> Json:
    """Returns a copy with `change` applied to each text that `texts` would yield."""
    return map_cued(value, lambda text, _: change(text))


def map_cued(value: Json, change: Callable[[str, str], str], cue: str = "") -> Json:
    """Like `map_texts`, but `change` is also given each text's cue."""
    # Every trace passes through here, so the loops spare a call for each string.
    if type(value) is str:
        return change(value, cue)
    if isinstance(value, dict):
        fields = {}
        for key, item in value.items():
            inner = cue_of(key, cue)
            name = key if _is_name(key) else change(key, "")
            fields[name] = (
                change(item, inner) if type(item) is str else map_cued(item, change, inner)
            )
        return fields
    if isinstance(value, (list, tuple)):
        items = []
        for item in value:
            items.append(map_cued(item, change, cue))
        return items
    if not (isinstance(value, str) or _is_data(value, cue)):
        return value
    changed = change(text := str(value), cue)
    return value if changed == text else changed


def keys_of(pattern: str) -> list[str]:
    """Splits a path into keys. `lines.amount`, `lines[*].amount` and `$.lines.*.amount` agree."""
    return [key for key in re.split(r"[.\[\]]+", pattern) if key not in ("", "*", "$")]


def is_within(path: Path, pattern: str, *, exactly: bool = False) -> bool:
    """Whether `path` is at or under `pattern`. A pattern with no index covers every item."""
    wanted = keys_of(pattern)
    for key in path:
        if wanted and str(key) == wanted[0]:
            del wanted[0]
        elif isinstance(key, str) and key != WRAPPER and (wanted or exactly):
            return False
    return not wanted


def without(value: Json, paths: Collection[Path], path: Path = ()) -> Json:
    """Returns a copy that lacks the fields and items at `paths`."""
    if isinstance(value, dict):
        return {
            k: without(v, paths, (*path, k)) for k, v in value.items() if (*path, k) not in paths
        }
    if isinstance(value, list):
        return [
            without(v, paths, (*path, i)) for i, v in enumerate(value) if (*path, i) not in paths
        ]
    return value


def dotted(path: Path) -> str:
    return ".".join(str(key) for key in path if key != WRAPPER)


@lru_cache(maxsize=1024)
def _is_name(key: str) -> bool:
    """Whether a key is a field name and not data. Unspaced text with digits may be data."""
    return key.isidentifier() and (key.isascii() or not any(map(str.isdigit, key)))


def _is_data(number: Json, cue: str) -> bool:
    if type(number) is int:
        return number >= _LONG_NUMBER or names_data(cue)
    return type(number) is float and cue == "latitude"
