"""Reads what the topics hold about one run: its traces, its result and its child runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agents_stream.engine.controls import Pause
from agents_stream.engine.packing import load_readable
from agents_stream.engine.records import Result, Trace
from agents_stream.flow.graph import START
from agents_stream.runtime.base import Runtime
from agents_stream.runtime.pending import PendingStep
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Receipt


@dataclass
class RunHistory:
    steps: list[Trace]
    """Every attempt at every step, in the order in which they began."""
    result: Result | None
    children: dict[str, "RunHistory"]
    """By run ID."""
    receipt: Receipt | None = None
    """Set for the ID of a merged or delivered event. The rest is of the run that took it."""
    status: str = field(init=False)
    """The result's status, or else `queued`, `running` or `waiting`."""

    def __post_init__(self) -> None:
        self.status = self._status()

    def _status(self) -> str:
        if self.result or not self.steps:
            return self.result.status if self.result else "queued"
        latest = {(step.node, *step.place): step.status for step in self.steps}
        ends = next((step.ends for step in self.steps if step.ends), None)
        return ends or ("waiting" if "waiting" in latest.values() else "running")


async def read_history(runtime: Runtime, flow: str, run_id: str) -> RunHistory:
    traces = load_readable(await runtime.read_key(Topics(flow).traces, run_id), Trace)
    if not traces and (receipt := await _read_receipt(runtime, flow, run_id)):
        return replace(await read_history(runtime, flow, receipt.run_id), receipt=receipt)
    # A producer's retry can write a trace twice.
    unique = {(trace.step_id, trace.attempt): trace for trace in traces}
    steps = sorted(unique.values(), key=lambda trace: trace.started_at)
    result = await read_result(runtime, flow, run_id)
    children = {
        child["run_id"]: await read_history(runtime, child["flow"], child["run_id"])
        for step in steps
        for child in step.children
    }
    return RunHistory(steps, result, children)


async def read_pending_steps(
    runtime: Runtime, flow: str, run_id: str, steps: Sequence[Trace]
) -> list[PendingStep]:
    """`steps` are the run's traces. A run that has none, and is at no node, is before `start`."""
    if any(step.ends for step in steps):
        return []
    found = await runtime.pending_steps(flow, run_id, steps[0].started_at if steps else None)
    pending = found if found or steps else [PendingStep(node=START)]
    controls = await runtime.controls(flow)
    served = {node: await runtime.is_served(flow, node) for node in {s.node for s in pending}}
    pauses = {str(each) for each in controls.given if isinstance(each, Pause)}
    for step in pending:
        pause, step.is_served = controls.pause_of(step.node), served[step.node]
        step.paused = str(pause) if pause else None
        # A checkpoint outlives a worker that was killed, and may tell of a pause that has ended.
        if not step.is_served or step.outage in pauses:
            step.outage = None
    return pending


async def read_result(runtime: Runtime, flow: str, run_id: str) -> Result | None:
    """For an event that started no run, it is the result of the run that its receipt names."""
    if results := load_readable(await runtime.read_key(Topics(flow).results, run_id), Result):
        return results[0]
    receipt = await _read_receipt(runtime, flow, run_id)
    return await read_result(runtime, flow, receipt.run_id) if receipt else None


async def _read_receipt(runtime: Runtime, flow: str, run_id: str) -> Receipt | None:
    if not await runtime.has_topic(topic := Topics(flow).receipts):
        return None
    return next(iter(load_readable(await runtime.read_key(topic, run_id), Receipt)), None)
