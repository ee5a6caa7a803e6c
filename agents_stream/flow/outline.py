"""The part of a flow file that is enough to find the flow's topics.

An operator, a reviewer or an upstream service has neither the flow's keys nor its Python packages.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agents_stream.flow.conversation import KeySource
from agents_stream.flow.document import Document, read_flow_document
from agents_stream.flow.flow import Flow
from agents_stream.flow.input import Input
from agents_stream.flow.loader import load_flow
from agents_stream.flow.settings import FlowSettings
from agents_stream.flow.start_position import StartPosition


@dataclass(frozen=True)
class Outline:
    name: str
    upstream: str | None = None
    nodes: tuple[str, ...] = ()
    """The top-level ones, in the file's order."""
    key_source: KeySource | None = field(default=None, compare=False, repr=False)
    """For a flow with a `conversation`, so that a client sends each key's events in order."""
    start: StartPosition = "earliest"
    """`input.from`."""
    events: Input = field(default_factory=Input, compare=False, repr=False)
    """`input`, or as much of it as is valid here, to tell the events that no worker has read."""
    document: Document | None = field(default=None, compare=False, repr=False)
    """Its file, as it was read."""
    partitions: int | None = field(default=None, compare=False, repr=False)
    """None unless the file gives it."""

    @classmethod
    def of(cls, flow: Flow) -> "Outline":
        settings, events = flow.settings, flow.settings.input
        count = settings.partitions if "partitions" in settings.model_fields_set else None
        nodes, key = tuple(flow.nodes), flow.key_source
        return cls(flow.name, events.topic, nodes, key, events.from_, events, flow.document, count)

    @property
    def has_tenants(self) -> bool:
        return self.events.tenant is not None


def load_outline(path: str | Path, environment: Mapping[str, str] | None = None) -> Outline:
    """Read only a flow's name and topics, which needs none of its credentials. Raises FlowError."""
    environment = os.environ if environment is None else environment
    root = (document := read_flow_document(Path(path), environment)).root
    events, nodes = root.get("input"), root.get("nodes")
    wanted: dict[str, object] = {key: root[key] for key in ("name", "version") if key in root}
    needed = ["topic", "from"]
    if isinstance(conversation := root.get("conversation"), dict):
        wanted["conversation"] = {"key": conversation.get("key")}
        needed += ["id", "fields"]
    if isinstance(events, dict):
        needed += ["tenant", "id", "fields"] * bool(events.get("tenant"))
        wanted["input"] = {key: events[key] for key in needed if events.get(key)}
    try:
        settings = FlowSettings.model_validate(wanted)
    except ValueError:
        settings = load_flow(path, environment).settings  # raises, and says where
    names = tuple(map(str, nodes)) if isinstance(nodes, dict) else ()
    topic, start = settings.input.topic, settings.input.from_
    whole = settings.input
    with suppress(ValueError):  # such as for a registry whose variables are not set here
        whole = Input.model_validate(events or {})
    count = int(given) if (given := str(root.get("partitions"))).isdecimal() else None
    key = settings.key_source
    return Outline(settings.prefix, topic, names, key, start, whole, document, count)
