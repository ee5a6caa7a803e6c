"""Writes reference.md from the components' own declarations. Run `make generate`."""

import inspect
from collections.abc import Iterator
from pathlib import Path

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from agents_stream.core.component import Component
from agents_stream.evaluation.cases import Case as EvaluationCase
from agents_stream.evaluation.cases import CaseEvent, Settings
from agents_stream.evaluation.evaluators.types import EVALUATORS
from agents_stream.evaluation.simulation import SimulatedTool, ToolRule
from agents_stream.files.access import FileAccess
from agents_stream.flow.conversation import ConversationSettings
from agents_stream.flow.input import Input
from agents_stream.flow.monitoring import RULE_TYPES, Monitoring, Otlp, Rule
from agents_stream.flow.retention import Retention
from agents_stream.flow.settings import FlowSettings, Traces
from agents_stream.flow.webhooks import Webhook
from agents_stream.grounding.memory.settings import MemorySettings
from agents_stream.guardrails.guardrail import CHECKS, Guardrail
from agents_stream.models.settings import ModelSettings, Price
from agents_stream.nodes.agent import AgentInput
from agents_stream.nodes.agent_context import ContextSource
from agents_stream.nodes.base import Node, Retry
from agents_stream.nodes.switch import Case
from agents_stream.nodes.types import NODE_TYPES
from agents_stream.serdes.settings import SchemaRegistry
from agents_stream.tools.base import Tool
from agents_stream.tools.connections.settings import Auth, ConnectionSettings
from agents_stream.tools.types import TOOL_TYPES

HEAD = """# Reference

Every key of flows and data sets, generated from the code by `make generate`.
[Flows](flows.md) explains expressions, types and routing.
A duration is written like `500ms`, `30s`, `1h30m` or `2d`; a bare number
is seconds.
"""
NODE_PARTS = {
    "agent": {"inputs.<name>": AgentInput, "context": ContextSource, "memory": MemorySettings},
    "switch": {"cases": Case},
}


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.default if field.default_factory is None else None
    if isinstance(value, SecretStr) or value in (None, "", (), [], {}):
        return ""
    if isinstance(value, dict):
        value = "{" + ", ".join(f"{key}: {item}" for key, item in value.items()) + "}"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def section(
    title: str, kind: type[Component], shared: type[Component] = Component
) -> Iterator[str]:
    yield f"\n{title}\n\n{inspect.cleandoc(kind.__doc__ or '')}\n"
    own = {
        field.alias or name: field
        for name, field in kind.model_fields.items()
        if field.description and field.description != _description_in(shared, name)
    }
    if own:
        yield "\n| Key | Default | Meaning |\n|---|---|---|\n"
    for key, field in own.items():
        yield f"| `{key}` | {default_of(field)} | {' '.join(str(field.description).split())} |\n"


def _description_in(shared: type[Component], name: str) -> str | None:
    return shared.model_fields[name].description if name in shared.model_fields else None


def reference() -> Iterator[str]:
    yield HEAD
    yield from section("## The flow", FlowSettings)
    yield from section("### `input`", Input)
    yield from section("### `input.schema_registry`", SchemaRegistry)
    yield from section("### `conversation`", ConversationSettings)
    yield from section("### `traces`", Traces)
    yield from section("### `retention`", Retention)
    yield from section("### `files`", FileAccess)
    yield from section("### `monitor`", Monitoring)
    yield from section("### `monitor.otlp`", Otlp)
    yield from section("### `monitor.webhooks.<name>`", Webhook)
    yield from section("### `monitor.alerts.<name>`", Rule)
    for name, rule in RULE_TYPES.items():
        yield from section(f"#### Alert `type: {name}`", rule, Rule)
    yield from section("### `models.<name>`", ModelSettings)
    yield from section("### `models.<name>.price`", Price)
    yield from section("### `connections.<name>`", ConnectionSettings)
    yield from section("### `connections.<name>.auth`", Auth)
    yield from section("## Nodes", Node)
    yield from section("### `retry`", Retry)
    for name, node in NODE_TYPES.items():
        yield from section(f"### `type: {name}`", node, Node)
        for key, part in NODE_PARTS.get(name, {}).items():
            yield from section(f"#### `{key}`", part)
    yield from section("## Tools", Tool)
    for name, tool in TOOL_TYPES.items():
        yield from section(f"### Tool `type: {name}`", tool, Tool)
    yield from section("## Guardrails", Guardrail)
    for name, check in CHECKS.items():
        yield from section(f"### `check: {name}`", check)
    yield from section("## Data sets", Settings)
    yield from section("### `cases`", EvaluationCase)
    yield from section("### `cases.events`", CaseEvent)
    yield from section("### `tools.<name>`", SimulatedTool)
    yield from section("### `tools.<name>.rules`", ToolRule)
    for name, evaluator in EVALUATORS.items():
        yield from section(f"### Evaluator `type: {name}`", evaluator)


def files() -> dict[Path, str]:
    return {Path(__file__).with_name("reference.md"): "".join(reference())}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8")
