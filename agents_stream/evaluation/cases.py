"""The keys of a data set, and of its cases."""

from collections import Counter
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from agents_stream.core.component import Component
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.engine.records import Decision
from agents_stream.evaluation.evaluators.tool_calls import OPERATORS
from agents_stream.evaluation.scenario import InputEvent, Key, Plain, Scenario
from agents_stream.evaluation.simulation import SimulatedTool
from agents_stream.flow.flow import Flow


def _as_decision(given: Json) -> Json:
    if isinstance(given, str):
        return {"outcome": given}
    return decode(encode(given)) if isinstance(given, dict) else given


Decisions: TypeAlias = dict[str, Annotated[Decision, BeforeValidator(_as_decision)]]


class ExpectedCall(Component):
    name: str
    args: dict[str, Plain] = {}
    output: Plain = None


Ending: TypeAlias = Literal[
    "succeeded", "blocked", "failed", "waiting", "queued", "skipped", "duplicate"
]


class CaseEvent(InputEvent):
    """One event of a case's sequence, and what is expected of the run that takes it."""

    expected: Plain = None
    """That run's expected output."""
    status: Ending | Literal["merged", "delivered"] | None = None
    """How that run should end, or why the event should start none."""
    cause: str | None = None
    """The code that the run should fail or be blocked with, such as `superseded`."""
    decisions: Decisions | None = None
    """These replace all other decisions until the next event. With `{}`, nobody answers."""


class Case(Component):
    """One input or a sequence of events, and what is expected of it."""

    name: Annotated[
        str | None, BeforeValidator(lambda name: name if name is None else str(name))
    ] = None
    """Identifies the case when two evaluations are compared. By default, a hash of its input."""
    input: Plain = None
    """The event that starts the run."""
    events: Annotated[list[CaseEvent], Field(min_length=1)] | None = None
    """In place of `input`: a sequence. The case's output and status are those of the run that took
    the last event, and its tool calls those of all runs."""
    generate: str | None = None
    """In place of `input`: tells a model what event to write."""
    repeat: PositiveInt = 1
    """How many times it runs, each as a case of its own."""
    key: Key | None = None
    """The Kafka record's key, for each event that has none of its own."""
    headers: dict[str, Key] = {}
    """The Kafka record's headers, for each event."""
    state: dict[str, Plain] = {}
    """Fields that the conversation has remembered before the first event."""
    vars: dict[str, Plain] = {}
    """For a node alone: upstream nodes' outputs by name, `$item`, `$conversation`, `$metadata`."""
    expected: Plain = None
    """The expected output."""
    expected_state: dict[str, Plain] = {}
    """Fields that the conversation's state should have in the end. It is scored as `state`."""
    status: Ending | None = None
    """How the run should end. It is scored as `status`."""
    behaviour: str | None = None
    """What the run should do, in words, for a judge."""
    tool_calls: (
        list[
            Annotated[
                ExpectedCall, BeforeValidator(lambda c: {"name": c} if isinstance(c, str) else c)
            ]
        ]
        | None
    ) = None
    """The expected calls, each a name or `{name, args, output}`."""
    tool_counts: dict[str, tuple[str, int]] | None = None
    """How often each tool should be called, such as `{refund: ["<=", 1]}`. By default, the counts
    in `tool_calls`."""
    tools: dict[str, SimulatedTool] = {}
    """Simulated tools for this case. Each replaces the data set's of the same name."""
    decisions: Decisions = {}
    """Decisions for this case. Each replaces the data set's of the same name."""
    evaluators: dict[str, dict[str, Json] | Literal[False]] = {}
    """By name: other options or an `expected` of its own for this case, or `false` to skip."""

    @field_validator("tool_counts")
    @classmethod
    def _operators_exist(cls, counts: dict[str, tuple[str, int]] | None) -> Json:
        for sign, _ in (counts or {}).values():
            if sign not in OPERATORS:
                raise ValueError(f"'{sign}' is no operator. Use one of: {' '.join(OPERATORS)}")
        return counts

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if self.generate and self.input is not None:
            raise ValueError("a case has either `input` or `generate`. Remove one")
        if self.events and (self.generate or self.input is not None):
            raise ValueError("a case with `events` has no `input` or `generate`. Remove one")
        return self

    @property
    def own_grades(self) -> list[str]:
        """The names of the grades that it gets for its state and its events, with no evaluator."""
        events = self.events or ()
        of_events = any(each.status or each.cause or each.expected is not None for each in events)
        return ["state"] * bool(self.expected_state) + ["events"] * of_events

    @property
    def shown_input(self) -> Json:
        """The input, or the sequence without its expectations."""
        if not self.events:
            return self.input
        sent = set(InputEvent.model_fields)
        return [each.model_dump(include=sent, exclude_unset=True) for each in self.events]

    def scenario(self, flow: Flow, node: str | None, event: Json) -> Scenario:
        """`event` is its own input, or the one written for it. Raises AgentsStreamError."""
        given = dict(self.vars)
        for name, keys in (("$conversation", ["state"]), ("$metadata", ["key", "headers"])):
            own = {key: getattr(self, key) for key in keys if key in self.model_fields_set}
            if own and isinstance(earlier := given.get(name, {}), dict):
                given[name] = earlier | own
        return Scenario.of(flow, node, None if self.events else event, given, self.events or ())

    def expectation(self, need: str) -> Json:
        """What an evaluator with this need compares with, or None."""
        calls: Json = self.tool_calls and [
            call.model_dump(exclude_unset=True) for call in self.tool_calls
        ]
        if need == "tool_outputs":
            return [call for call in calls or () if "output" in call] or None
        if need == "tool_counts" and self.tool_counts is None and calls is not None:
            return {name: ("=", n) for name, n in Counter(call["name"] for call in calls).items()}
        return calls if need == "tool_calls" else getattr(self, need or "expected")


class Settings(Component):
    """The keys of a YAML data set. JSON Lines and CSV hold only cases."""

    node: str | None = None
    """The node to evaluate alone, unless `--node` names another."""
    evaluators: dict[str, dict[str, Json]] = {}
    """By name, each with a `type`. Without any, a case gets those that suit its expectations."""
    tools: dict[str, SimulatedTool] = {}
    """Simulated tools, by the name that a model calls them by, or by their node's."""
    decisions: Decisions = {}
    """For escalations, by name: an outcome, or `{outcome, fields}`. Others time out."""
    model: str = "default"
    """The model that writes the inputs of cases with `generate`."""
    cases: list[Json] | str = []
    """A list, or the path of a JSON Lines or CSV file."""
