"""The `monitor` section of a flow file."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    NonNegativeInt,
    PlainValidator,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic import Field as Constraint

from agents_stream.core.component import Component, Duration, Name, choose_type
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url
from agents_stream.core.wording import suggest
from agents_stream.flow.graph import START
from agents_stream.flow.webhooks import Webhook, check_studio_url
from agents_stream.nodes.base import KeyPath

LONGEST_WINDOW = 31 * 86400

Choices: TypeAlias = dict[str, dict[str, frozenset[str]]]
"""For every node, the values that each of its enum and boolean outputs may take."""


def _check_window(seconds: float) -> float:
    if not 5 <= seconds <= LONGEST_WINDOW:
        raise ValueError("a window must be from 5s to 31d long")
    return seconds


def _check_share(share: float) -> float:
    if not 0 <= share < 1:
        raise ValueError(f"expected a share from 0 to under 1, got {share:g}. Write 5% as 0.05")
    return share


Window: TypeAlias = Annotated[Duration, AfterValidator(_check_window)]
Share: TypeAlias = Annotated[float, AfterValidator(_check_share)]


class Rule(Component):
    """Keys that all alert rules share."""

    type: str
    node: str | None = None
    """The node to watch. By default, the whole flow and its runs."""
    clear_after: Duration = 30
    """How long the value must stay within the limit, so that an alert doesn't flicker."""


class ErrorRate(Rule):
    """Too many runs, or too many of a node's steps, fail. A block is no failure."""

    above: Share
    """The share that may fail, such as 0.05."""
    window: Window = 300
    """How far back to look."""
    min_count: PositiveInt = 10
    """With fewer runs or steps in the window, there is no alert."""


class Latency(Rule):
    """Runs, or a node's steps, take too long. A run's time includes its waits."""

    above: Duration
    """The longest time that is allowed at that percentile."""
    percentile: Annotated[float, Constraint(gt=0, le=100)] = 95
    """The percentile to watch. 50 is the median."""
    window: Window = 300
    """How far back to look."""
    min_count: PositiveInt = 10
    """With fewer runs or steps in the window, there is no alert."""


class Spending(Rule):
    """Model calls cost too much."""

    above: Annotated[float, Constraint(ge=0, allow_inf_nan=False)]
    """The most that one window may use."""
    unit: Literal["cost", "tokens"] = "cost"
    """`cost` goes by the models' `price`. `tokens` adds input and output."""
    window: Window = 3600
    """How far back to look."""


class OverdueEscalation(Rule):
    """An escalation has been open for too long."""

    above: Duration
    """How long an escalation may wait for a decision."""


class EscalationDeadline(Rule):
    """An open escalation is near its deadline, or past it."""

    within: Duration
    """How long before its `timeout` passes the alert is raised."""


class Stalled(Rule):
    """Work waits for a node, and doesn't move: in an outage, or while no worker runs."""

    above: Duration = 60
    """How long it may stand still. Make it longer than the slowest step."""


class BacklogAge(Rule):
    """An event or a run has waited too long for a node, for whatever reason."""

    above: Duration
    """How long a record may be unread or under way."""


class DeadLetters(Rule):
    """Too many failed runs have not been retried."""

    above: NonNegativeInt = 0
    """How many dead letters may be open."""


class LabelShift(Rule):
    """The mix of an output's values has moved away from what it was."""

    node: str
    output: str
    """One of the node's `outputs` that is an `enum` or a boolean."""
    above: Share = 0.2
    """The share of answers that would have to change to restore the earlier mix."""
    window: Window = 3600
    """How far back to look."""
    baseline: Window = 86400
    """The time before the window that it is compared with."""
    min_count: PositiveInt = 100
    """With fewer answers in the window or in the baseline, there is no alert."""


RULE_TYPES: dict[str, type[Rule]] = {
    "error_rate": ErrorRate,
    "latency": Latency,
    "spending": Spending,
    "overdue_escalation": OverdueEscalation,
    "label_shift": LabelShift,
    "stalled": Stalled,
    "backlog_age": BacklogAge,
    "dead_letters": DeadLetters,
    "escalation_deadline": EscalationDeadline,
}


def read_rule(given: Json, info: ValidationInfo) -> Rule:
    return choose_type(RULE_TYPES, given, "rule").model_validate(given, context=info.context)


class Otlp(Component):
    """A receiver of OpenTelemetry spans, by OTLP over HTTP."""

    url: Annotated[str, AfterValidator(lambda url: url and check_url(url))]
    """Such as `http://collector:4318`; with no path, `/v1/traces` is added. Empty: no export."""
    headers: dict[str, SecretStr] = {}
    """Sent with each request. Write a key as `${VAR}`."""

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            secrets.add_named(name, value.get_secret_value())
            if not ((line := name + value.get_secret_value()).isascii() and line.isprintable()):
                raise ValueError(f"the header '{name}' must be one line of ASCII")
        return headers


class Monitoring(Component):
    """What `monitor` keeps, exports and raises alerts for."""

    retention: Duration = 7 * 86400
    """How long a run stays in the store after its last step, unless it is waiting."""
    alerts: dict[Name, Annotated[Rule, PlainValidator(read_rule)]] = {}
    """Rules, by name."""
    webhooks: dict[Name, Webhook] = {}
    """Where to send alerts and new escalations, by name."""
    studio_url: Annotated[str, AfterValidator(check_studio_url)] = ""
    """Where people reach the studio, for the links in webhooks' messages. Empty: no links."""
    otlp: Otlp | None = None
    """Where to export spans."""

    def has_rule(self, *kinds: type[Rule]) -> bool:
        return any(isinstance(rule, kinds) for rule in self.alerts.values())

    @property
    def backlog_limit(self) -> float:
        """The shortest `above` of the rules that watch the backlog. Infinite if none does."""
        limits = (r.above for r in self.alerts.values() if isinstance(r, Stalled | BacklogAge))
        return min(limits, default=math.inf)

    def misfits(self, choices: Choices) -> Iterator[tuple[KeyPath, str]]:
        """A problem for each node or output that a rule names and the flow doesn't have."""
        for name, rule in self.alerts.items():
            path = ("monitor", "alerts", name)
            if rule.node is None:
                continue
            if rule.node not in choices:
                yield (*path, "node"), f"unknown node '{rule.node}'. {suggest(rule.node, choices)}"
            elif isinstance(rule, LabelShift) and rule.output not in (known := choices[rule.node]):
                fix = suggest(rule.output, known) if known else "Declare one under its `outputs`"
                problem = f"'{rule.node}' has no enum or boolean output '{rule.output}'. {fix}"
                yield (*path, "output"), problem


def choices_of(root: Mapping[str, Json]) -> Choices:
    """Read from the raw file, since the monitor lacks the flow's credentials and packages."""
    choices: Choices = {START: {}}
    groups = [{"agent": root["agent"]} if root.get("agent") else root.get("nodes")]
    for group in groups:
        for name, node in _mapping(group).items():
            outputs = _mapping(_mapping(node).get("outputs")).items()
            choices[str(name)] = {str(key): v for key, field in outputs if (v := _values(field))}
            groups.append(_mapping(node).get("nodes"))
    return choices


def _values(field: Json) -> frozenset[str]:
    if isinstance(values := _mapping(field).get("enum"), list):
        return frozenset(as_text(value) for value in values)
    is_flag = "boolean" in (field, _mapping(field).get("type"))
    return frozenset(("true", "false") if is_flag else ())


def _mapping(value: Json) -> Mapping[str, Json]:
    return value if isinstance(value, dict) else {}
