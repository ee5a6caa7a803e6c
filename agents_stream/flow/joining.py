"""Makes one token of those that a fork's branches brought to their merge."""

from collections.abc import Iterable

from agents_stream.core.jsonio import Json
from agents_stream.core.token import Delivery, Token, Usage


def join_branches(merge: str, branches: list[Token]) -> Token:
    """Failed outranks blocked, which outranks succeeded."""
    known: dict[str, Json] = {}
    for branch in branches:
        for name, entry in branch.vars.items():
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
    return branches[0].replace(
        vars=known,
        dropped=_unique(
            name for branch in branches for name in branch.dropped if name not in known
        ),
        last=_unique(name for branch in branches for name in branch.last),
        usage=sum((branch.usage for branch in branches), Usage()),
        frames=branches[0].frames[:-1],
        halt=halt,
    )


def _restart(merge: str, branch: Token) -> list[Delivery]:
    if branch.halt and branch.halt.status == "failed":
        return branch.halt.restart
    return [Delivery(node=merge, token=branch)]


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
