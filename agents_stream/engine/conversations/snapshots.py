"""A run's side of its conversation: `remember`, and joining what branches have remembered."""

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.conversations.messages import Remembered
from agents_stream.engine.messages import Output
from agents_stream.flow.conversation import MAX_STATE_BYTES
from agents_stream.guardrails.masks import present_in, without_numbers
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import Node
from agents_stream.steps.context import RunContext, Snapshot
from agents_stream.steps.outcomes import Done
from agents_stream.steps.step import Step, scope_of


async def remember(node: Node, step: Step, done: Done) -> list[Output]:
    """Change the step's snapshot, and return the message that tells the owner. Raises RunError."""
    snapshot = step.context.conversation
    # A retry repeats a node whose run failed just after it, and must not count twice.
    if not (snapshot and (node.remember or step.exchange)) or step.node in snapshot.remembered:
        return []
    fields = await _evaluate(node, step, done.output) if node.remembers_after(done) else {}
    # The state outlives the run, and in another run or branch the number means another value.
    fields = without_numbers(fields, step.masks)
    state = snapshot.state | fields
    if fields and (size := len(encode(state))) > MAX_STATE_BYTES:
        raise RunError(
            "state_too_large",
            f"`remember` would make the conversation's state {size:,} bytes, and the limit is "
            f"{MAX_STATE_BYTES:,}. Keep less, such as a list's last few items.",
        )
    changed = snapshot.replace(
        state=state,
        history={name: kept for name, kept in snapshot.history.items() if name != step.node},
        remembered=snapshot.remembered | {step.node: tuple(fields)},
    )
    step.context = step.context.replace(conversation=changed)
    message = Remembered(
        key=snapshot.key,
        node=step.node,
        fields=fields,
        exchange=step.exchange,
        history_length=node.history if isinstance(node, AgentNode) else 0,
        matched=present_in([fields, step.exchange], step.matched),
    )
    return [message.send(step.flow)]


async def _evaluate(node: Node, step: Step, output: Json) -> dict[str, Json]:
    context = step.context.replace(vars=step.context.vars | {step.node: {"output": output}})
    scope, fields = scope_of(step.flow, step.node, context), {}
    for name, template in node.remember.items():
        try:
            fields[name] = await template.defined_value(scope)
        except RunError as error:
            message = f"The node is done, but `remember.{name}` is not: {error.message}"
            raise RunError(error.code, message) from None
    return fields


def join_snapshots(branches: list[RunContext]) -> Snapshot | None:
    """Return a snapshot with all that a fork's branches have remembered and taken."""
    snapshots = [branch.conversation for branch in branches if branch.conversation]
    if not snapshots:
        return None
    before_fork = set.intersection(*(set(each.remembered) for each in snapshots))
    state = dict(snapshots[0].state)
    for each in snapshots:
        own = (fields for node, fields in each.remembered.items() if node not in before_fork)
        state |= {name: each.state[name] for fields in own for name in fields if name in each.state}
    remembered = {node: fields for each in snapshots for node, fields in each.remembered.items()}
    history = {node: kept for each in snapshots for node, kept in each.history.items()}
    return snapshots[0].replace(
        state=state,
        history={node: kept for node, kept in history.items() if node not in remembered},
        receipts=tuple({r.id: r for each in snapshots for r in each.receipts}.values()),
        remembered=remembered,
        has_decision=any(each.has_decision for each in snapshots),
    )
