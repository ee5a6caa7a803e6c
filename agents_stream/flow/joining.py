"""Makes one token of a fork's branches, or of a parked token and its answers."""

from collections.abc import Iterable

from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.token import Answer, Delivery, Token, Usage
from agents_stream.flow.trimmed import join_trimming
from agents_stream.guardrails.masks import adopt


def join_branches(merge: str, branches: list[Token]) -> Token:
    """Failed outranks blocked, which outranks succeeded."""
    known: dict[str, Json] = {}
    masks: dict[str, str] = {}
    for branch in branches:
        for name, entry in adopt(branch.vars, branch.masks, masks, "").items():
            # Branches may have kept different fields of one large output.
            ours, theirs = known.get(name, {}).get("output"), entry.get("output")
            both = isinstance(ours, dict) and isinstance(theirs, dict)
            known[name] = entry | {"output": ours | theirs} if both else entry
    halts = [branch.halt for branch in branches if branch.halt]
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
    )


def join_answers(parked: Token, answers: dict[str, Answer]) -> Token:
    """The token with what its answers spent and masked. Their outputs are renumbered in place."""
    masks, matched = dict(parked.masks), dict(parked.matched)
    in_use = as_text([parked.vars, parked.visit]) if any(a.masks for a in answers.values()) else ""
    for answer in answers.values():
        answer.output = adopt(answer.output, answer.masks, masks, in_use)
        matched |= answer.matched
    spent = sum((answer.usage for answer in answers.values()), parked.usage)
    return parked.replace(usage=spent, masks=masks, matched=matched)


def _restart(merge: str, branch: Token) -> list[Delivery]:
    if branch.halt and branch.halt.status == "failed":
        return branch.halt.restart
    return [Delivery(node=merge, token=branch)]


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
