"""Checks and gives an operator's controls: pause, resume and cancel."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any

from agents_stream.client.history import read_history
from agents_stream.client.unfinished import unfinished_runs
from agents_stream.core import clock
from agents_stream.core.data import Data
from agents_stream.core.errors import ControlError, UnknownTarget
from agents_stream.core.settings import operator_name
from agents_stream.core.wording import clip, suggest
from agents_stream.engine.controls import CLOCK_SLACK_SECONDS, AnyControl, Cancel, Pause, Resume
from agents_stream.engine.identity import (
    ALL,
    BATCH,
    RUN,
    any_tenants_key_label,
    key_label,
    tenant_label,
)
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Runtime
from agents_stream.runtime.events import RUN_ID

MAX_NAME_CHARS = 200
MAX_REASON_CHARS = 500
# Runs go on while they are counted, so a cancel counts for only this long once it has found one.
COUNTING_SECONDS = 1


class Applied(Data):
    """What came of giving a control."""

    control: AnyControl | None = None
    """None if nothing was stored: in a dry run, or if the flow was in that state already."""
    workers: int = 0
    """How many were running. One that starts later obeys from its start."""
    confirmed: int = 0
    """How many of those said within 5 s that they obey."""


class Cancellation(Applied):
    runs: int
    """The unfinished runs that were found, with the events that have begun none yet."""
    batches: dict[str, int] = {}
    """How many of those each batch has."""
    is_complete: bool = True
    """If not, there were more than `runs`, and all are cancelled. A dry run counts them all."""


def signed(by: str | None, reason: str | None) -> dict[str, Any]:
    """Return the fields that every control has. Raises ControlError."""
    for name, text, most in (("by", by, MAX_NAME_CHARS), ("reason", reason, MAX_REASON_CHARS)):
        if text is not None and not (isinstance(text, str) and len(text) <= most):
            raise ControlError(f"`{name}` must be text of up to {most} characters.")
    who, why = (" ".join((text or "").split()) for text in (by, reason))
    fields = {"by": who or operator_name(), "reason": why or None}
    return {"id": uuid.uuid4().hex, "at": clock.now(), **fields}


async def pause(runtime: Runtime, flow: str, control: Pause) -> Applied:
    await check_node(runtime, flow, control.node)
    if control.node in (await runtime.controls(flow)).pauses:
        return Applied()
    return await give(runtime, flow, control)


async def resume(runtime: Runtime, flow: str, control: Resume) -> Applied:
    await check_node(runtime, flow, control.node)
    pauses = (await runtime.controls(flow)).pauses
    if control.node and None in pauses:
        raise ControlError(
            f"All of '{flow}' is paused, so one node can't be resumed. Resume the flow, and "
            "pause the nodes that must go on waiting."
        )
    if not (control.node in pauses if control.node else pauses):
        return Applied()
    return await give(runtime, flow, control)


async def check_node(runtime: Runtime, flow: str, node: str | None = None) -> None:
    """Raise UnknownTarget if the flow has no topics, or none for this node."""
    if not (nodes := await runtime.nodes_of(flow)):
        raise UnknownTarget(
            f"'{flow}' has no topics on this broker. Check the flow's `name` and the broker's "
            "address, or start a worker first."
        )
    if node == DECISIONS:
        raise ControlError(
            "`decisions` can't be paused, since people's answers are always taken in. Pause the "
            "node that acts on them."
        )
    known = [name for name in nodes if name not in (CONVERSATIONS, DECISIONS)]
    if node is not None and node not in known:
        raise UnknownTarget(
            f"'{flow}' has no node '{clip(str(node), 100)}'. {suggest(str(node), known)}"
        )


async def cancel(
    runtime: Runtime, flow: Outline, label: str, what: str, fields: dict[str, Any] | None
) -> Cancellation:
    """With no `fields` it is a dry run. `what` names the runs in an error."""
    await check_node(runtime, flow.name)
    if label.startswith(RUN):
        found = await _find_run(runtime, flow, label.removeprefix(RUN))
    else:
        found = await _count(runtime, flow, label, COUNTING_SECONDS if fields else None)
    if not (found.runs or label == ALL):
        raise UnknownTarget(
            f"'{flow.name}' has no unfinished run with {what}, so nothing was cancelled. Check the "
            "spelling. A dry run of cancelling all lists the batches that have some."
        )
    if not fields:
        return found
    return found.replace(**vars(await give_cancel(runtime, flow, [label], fields)))


def target_of(
    flow: Outline,
    run: str | None,
    batch: str | None,
    key: str | int | None,
    everything: bool,
    tenant: str | None,
) -> tuple[str, str]:
    """Return the label of the runs to cancel, and words for them. Raises ControlError."""
    if [run, batch, key, everything or None].count(None) != 3:
        raise ControlError("Say what to cancel with just one of `run`, `batch`, `key` and `all`.")
    whose = f"tenant '{clip(tenant, 100)}'" if tenant else ""
    if key is not None:
        name, what = as_name("key", key), f"the key '{clip(str(key), 100)}'"
        if flow.has_tenants and not tenant:
            return any_tenants_key_label(flow.name, name), what
        return key_label(flow.name, name, tenant), f"{what} of {whose}" if tenant else what
    if everything:
        lacks = "" if flow.has_tenants else " (the file has no `input.tenant`)"
        return (
            (tenant_label(flow.name, tenant), f"the {whose}{lacks}") if tenant else (ALL, "any ID")
        )
    if tenant:
        raise ControlError("`tenant` goes with `key` or `all`. A run or a batch needs none.")
    prefix, kind, given = (RUN, "run", run) if batch is None else (BATCH, "batch", batch)
    if not (isinstance(given, str) and RUN_ID.fullmatch(name := given.strip().lower())):
        source = "Copy a `run_id`" if batch is None else "`run` and `send` print it"
        raise ControlError(
            f"{clip(repr(given), 100)} is not a {kind} ID, which has 32 hex digits. {source}."
        )
    return prefix + name, f"the {kind} ID {name}"


def as_name(kind: str, given: str | int | None) -> str:
    """Return a key or an event's ID as text. Raises ControlError."""
    if type(given) not in (str, int) or not str(given).strip():
        raise ControlError(f"The {kind} must be text or a whole number, not {given!r}.")
    return str(given)


async def give(runtime: Runtime, flow: str, control: AnyControl) -> Applied:
    workers, confirmed = await runtime.give(flow, control)
    return Applied(control=control, workers=workers, confirmed=confirmed)


async def give_cancel(
    runtime: Runtime, flow: Outline, labels: Sequence[str], fields: dict[str, Any]
) -> Applied:
    sources = await runtime.start_topics(flow)
    ends: dict[str, dict[int, int]] = {}
    for (topic, partition), end in (await runtime.end_offsets(*sources)).items():
        ends.setdefault(topic, {})[partition] = end
    has_later_dates = await runtime.has_records_from(sources, clock.time() + CLOCK_SLACK_SECONDS)
    fields = fields | {"at": clock.now(), "ends": ends, "has_later_dates": has_later_dates}
    control = Cancel(**fields, labels=tuple(labels))
    return await give(runtime, flow.name, control)


async def _find_run(runtime: Runtime, flow: Outline, run_id: str) -> Cancellation:
    history = await read_history(runtime, flow.name, run_id)
    if history.result:
        raise ControlError(f"Run {run_id} has ended already, as {history.result.status}.")
    if history.steps and (parent := history.steps[0].parent):
        raise ControlError(
            f"Run {run_id} is a child run. Cancel the run that called it: {parent.run_id}, "
            f"of '{parent.flow}'."
        )
    if history.steps:
        return Cancellation(runs=1)
    return (await _count(runtime, flow, RUN + run_id, 0)).replace(is_complete=True)


async def _count(
    runtime: Runtime, flow: Outline, label: str, seconds: float | None
) -> Cancellation:
    """`seconds` is how long to go on after the first is found."""
    runs, batches = 0, Counter[str]()
    with suppress(TimeoutError):
        async with (
            aclosing(unfinished_runs(runtime, flow, label)) as found,
            asyncio.timeout(None) as limit,
        ):
            async for run in found:
                if not runs and seconds is not None:
                    limit.reschedule(asyncio.get_running_loop().time() + seconds)
                runs += 1
                batches.update(filter(None, [run.batch]))
    return Cancellation(runs=runs, batches=dict(batches), is_complete=not limit.expired())
