"""Turns production runs into regression cases."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from agents_stream.client.client import Client
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.evaluation.case_files import add_cases, check_addable, read_source
from agents_stream.evaluation.recording import Recording
from agents_stream.flow.flow import Flow
from agents_stream.rollouts.differences import RunComparison, without_echo


def node_of(data_set: Path, flow: Flow) -> str | None:
    """The node that a data set evaluates alone, if the file exists and names one."""
    return read_source(data_set, flow).content.get("node") if data_set.exists() else None


def case_of(
    run_id: str, recording: Recording, flow: Flow, node: str | None, correction: Json = None
) -> dict[str, Json]:
    """A case that expects the run's output, or a person's `correction`, and replays its tools."""
    if lacking := recording.lacking(flow, node):
        raise AgentsStreamError(
            f"A case needs {', '.join(lacking)}, which a trace doesn't give it. Write the case "
            "with `events`, `state` and `headers`, or add the run for a node that needs none."
        )
    case: dict[str, Json] = {"name": recording.run_id, "input": recording.event}
    nodes = [node, *flow.graph.within(node)] if node else list(flow.nodes)
    if node:
        upstream = flow.graph.before(node)
        case["vars"] = {n: {"output": out} for n, out in recording.outputs.items() if n in upstream}
    if keys := recording.keys(flow, node):
        case["vars"] = case.get("vars", {}) | keys
    result = recording.result
    if correction or node in recording.outputs:
        case["expected"] = correction or _without_echo(recording.outputs[node or ""], flow, node)
    elif result and result.status == "succeeded" and not node:
        case["expected"] = result.output
    elif result and result.status != "succeeded":
        # A failed run becomes a case that expects success.
        case["status"] = "blocked" if result.status == "blocked" else "succeeded"
    else:
        raise AgentsStreamError(
            f"Run {run_id} has no output{f' of {node}' if node else ''} to expect."
        )
    calls = [call for call in recording.calls if call.node in nodes]
    for call in calls:
        answer = {"error": call.error} if call.error else {"returns": call.result}
        tool = case.setdefault("tools", {}).setdefault(call.name, {"rules": []})
        tool["rules"].append({"args": call.arguments, **answer})
    for tool in case.get("tools", {}).values():
        # The last result also answers calls with any other arguments.
        tool |= {key: value for key, value in tool["rules"].pop().items() if key != "args"}
    if calls and not correction:
        case["tool_calls"] = [call.name for call in calls]
    decisions = {
        each.name: each.decision.model_dump(include={"outcome", "fields"}, exclude_defaults=True)
        for each in recording.decisions
        if each.decision and each.address.node in nodes and each.name not in case.get("tools", ())
    }
    if decisions and not correction:  # which the flow should reach with nobody's help
        case["decisions"] = decisions
    return case


def check_data_set(path: Path, flow: Flow) -> None:
    """Raise AgentsStreamError unless whole runs can be added to the file. It is not changed."""
    if node := node_of(path, flow):
        raise AgentsStreamError(
            f"{path} tests the node '{node}' alone, and a replay compares whole runs. Name another "
            "file, or add a run to this one with `evals add --run`."
        )
    check_addable(path, flow)


async def add_changed_runs(
    client: Client, flow: Flow, changed: Sequence[RunComparison], data_set: Path, *, new: bool
) -> tuple[int, list[str]]:
    """Add a case for each, which expects its old answer or its `new` one.

    Returns how many were added, and what should be known about them.
    """
    cases, notes = [], []
    histories = await asyncio.gather(*(client.history(each.run_id) for each in changed))
    for each, history in zip(changed, histories, strict=True):
        try:
            case = case_of(each.run_id, recording := Recording(history), flow, None)
        except AgentsStreamError as error:
            notes.append(f"Run {each.run_id} is left out: {error}")
            continue
        ending = each.new if new else each.old
        for key in ("expected", "status", *["tool_calls"] * new):
            case.pop(key, None)
        if ending.status == "succeeded":
            case["expected"] = without_echo(ending.output)
        else:  # a case that expected a failure would pass for any
            case["status"] = "succeeded" if ending.status == "failed" else ending.status
        if altered := recording.altered():
            notes.append(f"Run {each.run_id}: masking has altered {', '.join(altered)}.")
        cases.append(case)
    return len(list(add_cases(data_set, cases, flow))) if cases else 0, notes


def _without_echo(output: Json, flow: Flow, node: str | None) -> Json:
    """Drop an agent's `content`, which repeats its typed outputs in a spelling that may vary."""
    typed = getattr(flow.nodes[node or ""], "outputs", None)
    return (
        {k: v for k, v in output.items() if k in typed}
        if typed and isinstance(output, dict)
        else output
    )
