"""Warns of a credential that is written in a flow file, without repeating it."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem

from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import SHORTEST
from agents_stream.core.source import Text, fill_variables
from agents_stream.flow.credentials import written_credentials
from agents_stream.nodes.base import KeyPath

WRITTEN = "a credential is written here, for anyone who can read the file"
_STAND_IN = re.compile(r"(?i)(?:\w+ )?(?:sk-)?(?:example|dummy|fake|test|your|no)(?:[-_][a-z]+)*")
# Keys that would add nothing to the name of a variable.
_CONTAINERS = ("nodes", "tools", "headers", "env", "query", "auth", "args", "body", "storage")


def credential_warnings(root: Json) -> Iterator[tuple[KeyPath, str]]:
    for path in written_credentials(root):
        value = reduce(getitem, path, root)
        if isinstance(value, Text) and value.is_script:
            yield path, f"{WRITTEN}. Move it to the tool that needs it, as ${{A_VARIABLE}}"
        elif not _is_stand_in(path, value):
            words = [key for key in path[1:] if isinstance(key, str) and key not in _CONTAINERS]
            name = re.sub(r"[^A-Z0-9]+", "_", "_".join(words[-2:] or ["secret"]).upper())
            yield path, f"{WRITTEN}. Write ${{{name}}} in its place, and set that variable"


def _is_stand_in(path: KeyPath, value: Json) -> bool:
    """Such as `example-token`, or a letter for a model server that takes any key."""
    written = value.written if isinstance(value, Text) else str(value)
    literal = fill_variables(written, lambda _, fallback: fallback or "")
    return bool(_STAND_IN.fullmatch(literal)) or (path[-1] == "api_key" and len(literal) < SHORTEST)
