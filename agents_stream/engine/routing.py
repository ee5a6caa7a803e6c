"""Decides where a run goes after each node, and joins its branches again.

Every path leads to exactly one end: a result, or an answer to a loop or a parent run.
"""

from collections.abc import Iterable

from agents_stream.core import clock
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.tenants import unscoped
from agents_stream.engine.conversations.messages import RunEnded
from agents_stream.engine.conversations.snapshots import join_snapshots
from agents_stream.engine.messages import End, Output, Send, send_context, send_reply
from agents_stream.engine.records import Result
from agents_stream.engine.variables import Variables, join_trimming
from agents_stream.flow.flow import Flow
from agents_stream.guardrails.masks import adopt, data_of, present_in
from agents_stream.steps.context import (
    ENDED_FROM_OUTSIDE,
    Answer,
    Branch,
    Cause,
    Delivery,
    Halt,
    Iteration,
    RunContext,
    Snapshot,
    Status,
    Usage,
)
from agents_stream.steps.step import scope_of


class Router:
    """Turns a node's outcome into messages for the next nodes, or into the run's end."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.variables = Variables(flow)
        self.keeps_all = False
        """Turns trimming off, since a debugger shows variables that no later node reads."""

    def enter(self, context: RunContext, loop: str | None = None) -> Send:
        """Send the run to the first node of the flow, or of a loop."""
        return self._to(self._flow.graph.entries[loop], context)

    async def after_success(
        self, node: str, context: RunContext, output: Json, targets: tuple[str, ...]
    ) -> list[Output]:
        """Send the run on to its targets, or end it. Raises RunError if `output` can't be built."""
        context = _having_run(context, node, {"output": output})
        if targets:
            return self._onward(node, context, targets)
        template = self._flow.settings.output
        if template and not context.frames:
            output = await template.value(scope_of(self._flow.name, node, context))
        return self._end(context, "succeeded", output, None, [])

    def after_halt(
        self, node: str, context: RunContext, halt: Halt, *, catch: bool = True
    ) -> list[Output]:
        """End a blocked or failed run, unless `catch` lets the node's `on_error` take a failure."""
        declared = self._flow.nodes.get(node)
        if catch and halt.status == "failed" and declared and declared.on_error:
            context = _having_run(context, node, {"error": halt.cause.model_dump()})
            return self._onward(node, context, declared.on_error)
        context = context.replace(halt=halt, visit=None)
        return self._end(context, halt.status, None, halt.cause, halt.restart)

    def after_failure(
        self, node: str, context: RunContext, cause: Cause, *, catch: bool
    ) -> list[Output]:
        """Fail the run so that a retry starts at this node."""
        halt = Halt(status="failed", cause=cause, restart=[Delivery(node=node, context=context)])
        return self.after_halt(node, context, halt, catch=catch)

    def give_up(self, node: str, context: RunContext, cause: Cause) -> list[Output]:
        """Fail a run whose context is too large to keep. It can't be retried."""
        halt = Halt(status="failed", cause=cause, restart=[])
        return self.after_halt(node, emptied(context, halt), halt, catch=False)

    def _onward(self, node: str, context: RunContext, targets: tuple[str, ...]) -> list[Output]:
        if len(targets) == 1:
            return [self._to(targets[0], context)]
        merge = self._flow.graph.forks[node, targets].merge
        outputs: list[Output] = []
        for index, target in enumerate(targets):
            branch = Branch(fork=node, merge=merge, index=index, count=len(targets))
            # The merge adds the branches' usage up, so only one carries what came before.
            usage = Usage() if index else context.usage
            outputs.append(
                self._to(target, context.replace(frames=(*context.frames, branch), usage=usage))
            )
        return outputs

    def _to(self, node: str, context: RunContext) -> Send:
        return send_context(
            self._flow.name, node, context if self.keeps_all else self.variables.trim(context, node)
        )

    def _end(
        self,
        context: RunContext,
        status: Status,
        output: Json,
        cause: Cause | None,
        restart: list[Delivery],
    ) -> list[Output]:
        """End a branch at its merge, an item or child run with a reply, a run with a result."""
        frame = context.frames[-1] if context.frames else context.parent
        if isinstance(frame, Branch):
            return [send_context(self._flow.name, frame.merge, context)]
        if frame is not None:
            masks = present_in([output, cause], context.masks)
            answer = Answer(
                status=status,
                output=output,
                cause=cause,
                usage=context.usage,
                masks=masks if isinstance(frame, Iteration) else {name: name for name in masks},
                matched=present_in(output, context.matched),
            )
            return [send_reply(frame.reply_to, answer)]
        result = Result(
            run_id=context.run_id,
            event_id=context.event_id,
            flow_version=context.flow_version,
            continued_under=context.continued_under,
            status=status,
            output=output,
            error=cause,
            usage=context.usage,
            started_at=context.started_at,
            finished_at=clock.now(),
            retry_of=context.origin.retry_of,
            replay_of=context.origin.replay_of,
            origin=context.origin,
            tenant=context.origin.tenant,
        )
        if not (snapshot := context.conversation):
            return [End(result, restart)]
        _list_events(result, snapshot)
        ended = RunEnded(key=snapshot.key, run_id=context.run_id, status=status)
        return [End(result, restart), ended.send(self._flow.name)]


def _list_events(result: Result, snapshot: Snapshot) -> None:
    merged = [each.event_id for each in snapshot.receipts if each.status == "merged"]
    delivered = [each.event_id for each in snapshot.receipts if each.status == "delivered"]
    result.conversation_key = unscoped(result.tenant, snapshot.key)
    result.event_ids = [*merged, result.event_id, *delivered]
    # A retry has the failed run's events too, but their receipts name that run.
    result.receipts = [each for each in snapshot.receipts if each.run_id == result.run_id]


def emptied(context: RunContext, halt: Halt) -> RunContext:
    """Return the halted context without the run's data, for when that is too large to keep."""
    frames = tuple(
        frame.model_copy(update={"item": None}) if isinstance(frame, Iteration) else frame
        for frame in context.frames
    )
    snapshot = context.conversation
    return context.replace(
        vars={},
        dropped=(),
        kept={},
        masks={},
        matched={},
        frames=frames,
        visit=None,
        halt=halt,
        upstream=None,
        conversation=snapshot and snapshot.replace(state={}, events=None, history={}),
    )


def _having_run(context: RunContext, node: str, entry: dict[str, Json]) -> RunContext:
    return context.replace(vars=context.vars | {node: entry}, last=(node,), visit=None, halt=None)


def join_branches(merge: str, branches: list[RunContext]) -> RunContext:
    """Merge a fork's contexts into one. A failure outranks a block, and a block a success."""
    known: dict[str, Json] = {}
    masks: dict[str, str] = {}
    for branch in branches:
        for name, entry in adopt(branch.vars, branch.masks, masks, "").items():
            # Branches may have kept different fields of one large output.
            ours, theirs = known.get(name, {}).get("output"), entry.get("output")
            both = isinstance(ours, dict) and isinstance(theirs, dict)
            known[name] = entry | {"output": ours | theirs} if both else entry
    halts = [branch.halt for branch in branches if branch.halt]
    # A run that is superseded or cancelled must not go on by the merge's `on_error`.
    halts = [halt for halt in halts if halt.cause.code in ENDED_FROM_OUTSIDE] or halts
    halt = next((halt for halt in halts if halt.status == "failed"), halts[0] if halts else None)
    if halt and halt.status == "failed":
        restart = [delivery for branch in branches for delivery in _restart(merge, branch)]
        whole = all(halt.restart for halt in halts if halt.status == "failed")
        halt = halt.model_copy(update={"restart": restart if whole else []})
    dropped, kept = join_trimming(branches)
    # A branch that was too large to keep has lost its loops' items.
    first = max(branches, key=lambda branch: sum(i.item is not None for i in branch.iterations))
    return first.replace(
        continued_under=next(filter(None, (each.continued_under for each in branches)), None),
        vars=known,
        dropped=dropped,
        kept=kept,
        last=_unique(name for branch in branches for name in branch.last),
        usage=sum((branch.usage for branch in branches), Usage()),
        frames=first.frames[:-1],
        masks=masks,
        matched={value: kind for branch in branches for value, kind in branch.matched.items()},
        halt=halt,
        upstream=next(filter(None, (branch.upstream for branch in branches)), None),
        conversation=join_snapshots(branches),
    )


def join_answers(parked: RunContext, answers: dict[str, Answer]) -> RunContext:
    """Add the answers' usage and masks to the context. Their placeholders are renumbered."""
    masks, matched = dict(parked.masks), dict(parked.matched)
    has_masks = any(answer.masks for answer in answers.values())
    in_use = as_text([data_of(parked), parked.visit]) if has_masks else ""
    for answer in answers.values():
        answer.output = adopt(answer.output, answer.masks, masks, in_use)
        matched |= answer.matched
    spent = sum((answer.usage for answer in answers.values()), parked.usage)
    joined = parked.replace(usage=spent, masks=masks, matched=matched)
    receipts = [answer.receipt for answer in answers.values() if answer.receipt]
    if receipts and (snapshot := parked.conversation):
        joined.conversation = snapshot.replace(receipts=(*snapshot.receipts, *receipts))
    return joined


def _restart(merge: str, branch: RunContext) -> list[Delivery]:
    if branch.halt and branch.halt.status == "failed":
        return branch.halt.restart
    return [Delivery(node=merge, context=branch)]


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
