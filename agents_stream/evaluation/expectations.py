"""Finds the expectations that no run could meet. They would score 0, and blame the flow."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from agents_stream.core.errors import AgentsStreamError, Problem
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.resources import Resources
from agents_stream.core.wording import plural, suggest
from agents_stream.evaluation.dataset import DataSet, Prepared
from agents_stream.evaluation.evaluators.base import Evaluator, Unscorable
from agents_stream.evaluation.evaluators.judges import JudgeStrictJson
from agents_stream.evaluation.evaluators.outputs import (
    Contains,
    ExactMatch,
    JsonSimilarity,
    OfOutput,
    keys_of,
)
from agents_stream.evaluation.evaluators.tool_calls import OPERATORS, ToolCallArgs, name_of
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.evaluation.output_schemas import check_fit, choices_of, schema_at
from agents_stream.flow.flow import Flow
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.tools.mcp import McpTool, offered_name

Tools = Mapping[str, Sequence[Schema]]
"""By tool name, the argument schema of each tool that has that name."""


def unmeetable(data_set: DataSet, outputs: Sequence[Schema], tools: Tools | None) -> list[Problem]:
    """A problem for each expectation that no run can meet. Without `tools`, only outputs count."""
    cases: dict[tuple[KeyPath, str], set[int]] = defaultdict(set)
    for prepared in data_set.cases:
        for key, cause in _causes(prepared, outputs, tools):
            cases[(key,), cause.rstrip(".")].add(prepared.index)
        for number, event in prepared.of_events.items():
            for key, cause in _causes(event, outputs, None):
                cases[("events", number, key), cause.rstrip(".")].add(prepared.index)
    problems = []
    for (keys, cause), indexes in cases.items():
        others = f", here and in {plural(len(indexes) - 1, 'more case')}" * (len(indexes) > 1)
        at = ("cases", min(indexes), *keys)
        problems.append(data_set.source.problem(at, f"it can never match{others}: {cause}"))
    return sorted(problems)


def unplayable(data_set: DataSet, flow: Flow, node: str | None) -> list[Problem]:
    """A problem for each case that gives or expects what this flow or node has no place for."""
    settings, problems = flow.settings.conversation, []
    remembered = [name for each in flow.nodes.values() for name in each.remember]
    for index, case in {each.index: each.case for each in data_set.cases}.items():
        try:
            given = case.scenario(flow, node, case.input).conversation.state
        except AgentsStreamError as error:
            said = str(error)
            problems.append(data_set.source.problem(("cases", index), said[0].lower() + said[1:]))
            continue
        fields = list(dict.fromkeys([*settings.state, *remembered, *given])) if settings else []
        for name in case.expected_state.keys() - fields:
            cause = "the flow has no `conversation`. Remove it"
            if settings:
                cause = f"the state has no '{name}'. {suggest(name, fields)}"
            at = ("cases", index, "expected_state")
            problems.append(data_set.source.problem(at, f"it can never match: {cause}"))
    return sorted(set(problems))


async def tools_on(local: LocalFlow) -> Tools:
    """The tools that a run can call, those of its child flows included."""
    found: dict[str, list[Schema]] = defaultdict(list)
    for engine in local.engines.values():
        for name in engine.executors:
            async for tool, schema in _tools_of(engine.flow.nodes[name], name, engine.resources):
                found[tool].append(schema)
    return dict(found)


async def _tools_of(
    node: Node, name: str, resources: Resources
) -> AsyncIterator[tuple[str, Schema]]:
    for path, tool in node.all_tools():
        if isinstance(node, AgentNode) and path[0] == "context":
            yield node.context[int(path[1])].tool_name, tool.declared_arguments() or {}
        elif isinstance(tool, McpTool):  # opening it again would start a second server
            for each in tool.allow:
                yield offered_name(each), {}
        else:
            for action in await tool.open(str(path[1]) if path else name, resources):
                yield action.name, _arguments(action.schema, list(tool.args))


def _arguments(schema: Schema, fixed: list[str]) -> Schema:
    """The schema closed to other arguments, since a model is offered only those it lists."""
    if not (listed := schema.get("properties")):
        return schema
    fields = {name: {} for name in fixed} | listed
    return {"additionalProperties": False} | schema | {"properties": fields}


def _causes(
    prepared: Prepared, outputs: Sequence[Schema], tools: Tools | None
) -> Iterator[tuple[str, str]]:
    for evaluator, expected in prepared.evaluators.values():
        try:
            if isinstance(evaluator, OfOutput):
                if (status := prepared.case.status) not in (None, "succeeded"):
                    raise ValueError(f"a run that ends as {status} has no output. Remove one")
                _in_any(partial(_check_output, evaluator, expected), outputs)
            elif evaluator.needs.startswith("tool_") and tools is not None:
                _check_calls(evaluator, expected, tools)
        except Unscorable as error:
            yield "expected", f"t{str(error)[1:]} Add it, or change `target_output_key`"
        except ValueError as error:
            counts = evaluator.needs == "tool_counts" and prepared.case.tool_counts
            key = "tool_counts" if counts else "tool_calls"
            yield "expected" if isinstance(evaluator, OfOutput) else key, str(error)


def _in_any(check: partial[None], schemas: Sequence[Schema]) -> None:
    """Pass if the check does for any schema. Otherwise raise the last one's error."""
    for schema in schemas[:-1]:
        with suppress(ValueError):
            return check(schema)
    return check(schemas[-1])


def _check_output(evaluator: OfOutput, expected: Json, output: Schema) -> None:
    for path, value in evaluator.wanted(expected).items():
        where = "the output" if path == "*" else f"'{path}'"
        keys = [path] if path in output.get("properties", ()) else keys_of(path)
        schema = output if path == "*" else schema_at(output, keys)
        texts = [as_text(choice) for choice in choices_of(schema)]
        if isinstance(evaluator, JudgeStrictJson) and isinstance(value, dict):
            for key in value:
                schema_at(schema, [key], where)
        elif isinstance(evaluator, Contains) and texts and not evaluator.negated:
            if not any(evaluator.folded(as_text(value)) in evaluator.folded(t) for t in texts):
                raise ValueError(f"{where} never holds {value!r}. {suggest(as_text(value), texts)}")
        elif isinstance(evaluator, JsonSimilarity | ExactMatch):
            is_exact = isinstance(evaluator, ExactMatch)
            if isinstance(evaluator, ExactMatch) and evaluator.negated:
                continue
            if (fields := schema.get("properties")) and isinstance(value, str | int | float):
                raise ValueError(
                    f"{where} has the fields {', '.join(fields)}. Name the one that is meant, "
                    f"as in the column `expected.{list(fields)[-1]}`"
                )
            is_lone_text = isinstance(value, str) and evaluator.target_output_key == path
            if isinstance(evaluator, ExactMatch) and is_lone_text:
                same = (t for t in texts if evaluator.folded(t) == evaluator.folded(value))
                value = next(same, value)
            check_fit(value, schema, where, whole=is_exact, option="target_output_key")


def _check_calls(evaluator: Evaluator, expected: Json, tools: Tools) -> None:
    def arguments_of(call: Json) -> Sequence[Schema]:
        if (name := name_of(call)) not in tools:
            raise ValueError(f"there is no tool '{name}'. {suggest(name, tools)}")
        return tools[name]

    try:
        if evaluator.needs == "tool_counts":
            for name, (sign, times) in expected.items():
                if not any(
                    OPERATORS[sign](made, times) for made in (0, abs(times), abs(times) + 1)
                ):
                    raise ValueError(f"no count is {sign} {times}. Change that of '{name}'")
                if not OPERATORS[sign](0, times):
                    arguments_of(name)
            return
        for call in expected:
            schemas = arguments_of(call)
            if isinstance(evaluator, ToolCallArgs):
                where, whole = f"a call of '{name_of(call)}'", not evaluator.subset
                args = call.get("args") or {}
                fit = partial(check_fit, args, where=where, whole=whole, option="subset")
                _in_any(fit, schemas)
    except (AttributeError, LookupError, TypeError):  # an evaluator's own `expected` is any JSON
        key = "tool_counts" if evaluator.needs == "tool_counts" else "tool_calls"
        raise ValueError(f"write the `expected` of {evaluator.type} as a case's `{key}`") from None
