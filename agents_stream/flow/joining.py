"""Makes one token of those that a fork's branches brought to their merge."""

from collections.abc import Iterable
from itertools import count

from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.token import Delivery, Token, Usage
from agents_stream.guardrails.masks import unmask


def join_branches(merge: str, branches: list[Token]) -> Token:
    """Failed outranks blocked, which outranks succeeded."""
    known: dict[str, Json] = {}
    masks: dict[str, str] = {}
    for branch in branches:
        for name, entry in _adopt_masks(branch, masks, branches).items():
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
        masks=masks,
        matched={value: kind for branch in branches for value, kind in branch.matched.items()},
        halt=halt,
    )


def _adopt_masks(branch: Token, masks: dict[str, str], branches: list[Token]) -> dict[str, Json]:
    """The branch's variables, with placeholders renumbered where another branch's clash."""
    renamed: dict[str, str] = {}
    for placeholder, value in branch.masks.items():
        if masks.setdefault(placeholder, value) != value:
            in_use = as_text([list(masks), *([list(b.masks), b.vars] for b in branches)])
            names = (f"{placeholder.rpartition('_')[0]}_{number}>" for number in count(1))
            renamed[placeholder] = next(name for name in names if name not in in_use)
            masks[renamed[placeholder]] = value
    return unmask(branch.vars, renamed, True)  # type: ignore[no-any-return]


def _restart(merge: str, branch: Token) -> list[Delivery]:
    if branch.halt and branch.halt.status == "failed":
        return branch.halt.restart
    return [Delivery(node=merge, token=branch)]


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
