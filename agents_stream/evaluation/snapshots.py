"""What an evaluation records of its flow, without credentials, and how two records differ."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from os.path import relpath
from typing import Literal

from agents_stream.core.data import Data
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import HIDDEN, Secrets, secrets
from agents_stream.core.source import Text, variables_in
from agents_stream.evaluation.evaluators.base import same
from agents_stream.flow.credentials import (
    Keys,
    holds_credential,
    items_of,
    variables_of,
    written_credentials,
)
from agents_stream.flow.document import Document
from agents_stream.flow.flow import Flow
from agents_stream.guardrails.detectors.patterns import find_patterns


class Snapshot(Data):
    """What decides a flow's behaviour."""

    flow: dict[str, Json]
    """The flow's file as written, with `[secret]` for each credential."""
    called_flows: dict[str, Json] = {}
    """Likewise for the flows that it calls, by path."""
    variables: dict[str, str] = {}
    """The values of the variables that are no credentials."""
    named_files: dict[str, str] = {}
    """A hash of each other file that they name."""


class Change(Data):
    """One setting that differs. A list is one setting."""

    path: list[str]
    kind: Literal["added", "removed", "changed"]
    before: Json = None
    after: Json = None


def snapshot_of(flow: Flow, credentials: Secrets) -> Snapshot:
    """Also adds the flow's credentials to `credentials`, so that they can be hidden in traces."""
    contents, variables, secret = {}, {}, set()
    files: dict[str, str] = {}
    for member in flow.family():
        document = member.document
        assert document
        contents[relpath(member.path, flow.path.parent)] = _as_written(document, credentials)
        files |= {relpath(path, flow.path.parent): held for path, held in member.files.items()}
        for name, is_secret in variables_of(document.root, document.environment):
            variables[name] = document.environment.get(name, "")
            if is_secret:
                secret.add(name)
                credentials.add(variables[name])
    parts = {
        "named_files": {path: held[:12] for path, held in files.items() if path not in contents},
        "variables": {name: value for name, value in variables.items() if name not in secret},
        "flow": contents.pop(flow.path.name),
        "called_flows": contents,
    }
    return Snapshot(**secrets.hide_within(credentials.hide_within(parts)))


def changes_between(old: Json, new: Json, path: tuple[str, ...] = ()) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict) and not _starts_elsewhere(old, new, path):
        for key in old | new:
            if key not in new:
                yield Change(path=[*path, key], kind="removed", before=old[key])
            elif key not in old:
                yield Change(path=[*path, key], kind="added", after=new[key])
            else:
                yield from changes_between(old[key], new[key], (*path, key))
    elif not same(old, new) or _starts_elsewhere(old, new, path):
        yield Change(path=list(path), kind="changed", before=old, after=new)


def with_changes(content: Json, changes: Iterable[Change]) -> Json:
    """A copy of a flow's content, changed. Raises AgentsStreamError if a change has no place."""
    content = deepcopy(content)
    for change in changes:
        *keys, last = change.path
        parent = content
        for key in keys:
            if not isinstance(parent := parent.get(key), dict):
                raise AgentsStreamError(f"The flow no longer has `{'.'.join(keys)}`.")
        if change.kind == "removed":
            parent.pop(last, None)
        else:
            parent[last] = change.after
    return content


def _starts_elsewhere(old: Json, new: Json, path: tuple[str, ...]) -> bool:
    """Runs begin at the first of the `nodes`, which no change of one key would show."""
    are_nodes = path[-1:] == ("nodes",) and isinstance(old, dict) and isinstance(new, dict)
    return are_nodes and list(old)[:1] != list(new)[:1]


def _as_written(document: Document, credentials: Secrets) -> Json:
    with_credential = set(written_credentials(document.root))

    def read(value: Json, path: tuple[str | int, ...], keys: Keys) -> Json:
        if isinstance(value, dict | list):
            items = {k: read(item, (*path, k), inner) for k, inner, item in items_of(value, keys)}
            return (
                {str(k): v for k, v in items.items()}
                if isinstance(value, dict)
                else [*items.values()]
            )
        written = value.written if isinstance(value, Text) else value
        if path not in with_credential:
            is_literal = holds_credential(keys, value) and not variables_in(str(written))
            return HIDDEN if is_literal else written
        text = str(written)
        found = [text[m.start : m.end] for m in find_patterns(text) if m.type == "SECRET"]
        for credential in found or [text]:
            credentials.add(credential)
        # Of a prompt with a key in it, the rest is worth keeping. The caller hides the key.
        return written if found and keys[-1] in ("prompt", "system") else HIDDEN

    return read(document.root, (), ())
