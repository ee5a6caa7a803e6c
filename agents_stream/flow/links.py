"""The topics and flows that a flow's file names, read without its credentials or packages."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agents_stream.core.errors import FlowError
from agents_stream.core.jsonio import Json
from agents_stream.core.source import Text
from agents_stream.flow.document import Document
from agents_stream.flow.outline import load_outline


def require_names(document: Document) -> None:
    """Raise FlowError if the name of the flow, or of a topic, has a variable that is not set."""
    root, events = document.root, document.root.get("input")
    upstream = events.get("topic") if isinstance(events, dict) else None
    names = [root.get("name"), root.get("version"), upstream, *published_topics(document)]
    unset = [each for name in names if isinstance(name, Text) for each in name.unset]
    if unset:
        fix = "is not set, so the flow's topics are not known. Export it"
        raise FlowError([document.problem(place, f"${{{name}}} {fix}") for name, place in unset])


def published_topics(document: Document) -> list[str]:
    return [tool["topic"] for tool in _tools(document.root) if isinstance(tool.get("topic"), str)]


def called_flows(document: Document) -> list[str]:
    """The names of the flows that it calls by `path`, or the path where that can't be read."""
    paths = [tool.get("path") for tool in _tools(document.root) if tool["type"] == "flow"]
    return [
        _name_at(document.path.parent / path, document) for path in paths if isinstance(path, str)
    ]


def _name_at(path: Path, caller: Document) -> str:
    with suppress(FlowError):
        return load_outline(path, caller.environment).name
    return str(path)


def _tools(value: Json) -> Iterator[dict[str, Json]]:
    """Yield each mapping that has a `type`, but none within a tool's data."""
    if isinstance(value, dict):
        if is_typed := isinstance(value.get("type"), str):
            yield value
        value = [item for key, item in value.items() if not (is_typed and key in ("args", "value"))]
    for item in value if isinstance(value, list) else ():
        yield from _tools(item)
