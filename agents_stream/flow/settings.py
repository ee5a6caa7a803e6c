"""The top-level keys of a flow file."""

from typing import Annotated

from pydantic import Field as Constraint
from pydantic import PositiveInt

from agents_stream.core.component import Component, Name
from agents_stream.core.jsonio import Json
from agents_stream.expressions.templates import JsonTemplate
from agents_stream.files.access import FileAccess
from agents_stream.flow.conversation import ConversationSettings, KeySource
from agents_stream.flow.input import Input
from agents_stream.flow.monitoring import Monitoring
from agents_stream.flow.retention import Retention
from agents_stream.guardrails.redaction import Content
from agents_stream.models.plugin import AnyModel
from agents_stream.tools.connections.settings import ConnectionSettings


class Traces(Component):
    """What traces and error messages may show."""

    content: Content = "masked"
    """`masked` hides personal data, secrets and guardrails' matches; `none` leaves content out of
    traces; `full` hides only the flow's own credentials."""


class FlowSettings(Component):
    """The keys at the top of a flow file."""

    name: Name
    """The prefix of the flow's topics and consumer groups."""
    description: str = ""
    """What a calling agent is told about this flow."""
    version: PositiveInt | None = None
    """Makes the file a standalone agent, for `publish`. Its topics start with `<name>.v<N>`."""
    partitions: Annotated[int, Constraint(ge=1, le=1000)] = 4
    """The partition count of new topics, and the most workers that can share one node.
    `agents-stream grow` raises it for a flow that has topics."""
    models: dict[str, AnyModel] = {}
    """The models, by name. An agent uses `default` unless it names another."""
    connections: dict[str, ConnectionSettings] = {}
    """The connections that `connector` tools use, by name."""
    input: Input = Constraint(default_factory=Input)
    """What an event looks like."""
    conversation: ConversationSettings | None = None
    """Order and state for each key."""
    traces: Traces = Constraint(default_factory=Traces)
    """How much content leaves the flow for monitoring."""
    retention: Retention = Constraint(default_factory=Retention)
    """How long Kafka keeps results, traces and dead letters."""
    files: FileAccess = Constraint(default_factory=FileAccess)
    """What the file tools may read and write."""
    monitor: Monitoring = Constraint(default_factory=Monitoring)
    """Alerts, webhooks, retention and export, for the `monitor` command."""
    nodes: dict[str, Json] = {}
    """The nodes, by name. A run begins at the first."""
    agent: dict[str, Json] | None = None
    """In place of `nodes`: one agent, whose `inputs` are typed fields that the caller fills."""
    output: JsonTemplate | None = None
    """The result's `output`. By default, the output of the node that ran last."""

    @property
    def key_source(self) -> KeySource | None:
        return KeySource(self.conversation.key, self.input) if self.conversation else None

    @property
    def prefix(self) -> str:
        return f"{self.name}.v{self.version}" if self.version else self.name
